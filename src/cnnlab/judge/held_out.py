"""The images that a trained model is scored on."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from cnnlab.kit.data.images import ImageSet, load

NUDGED_PIXELS = 12  # of each image, by one grey level


@dataclass(frozen=True)
class TrainedModel:
    held_out: Callable[[int], ImageSet]
    familiar: Callable[[], ImageSet] | None = None
    free_design: bool = False
    max_parameters: int | None = None
    max_flops: float | None = None
    reported_tolerance: float = 0.01


def official_test(dataset: str) -> Callable[[int], ImageSet]:
    return lambda seed: load(dataset, "test")


def validation(dataset: str, size: int) -> Callable[[], ImageSet]:
    """The validation images of the kit's `split(size)`."""
    return lambda: load(dataset, "train").split(size)[1]


@dataclass(frozen=True)
class Exam:
    images: npt.NDArray[np.uint8]
    labels: npt.NDArray[np.int64]
    classes: tuple[str, ...]


@functools.lru_cache(maxsize=2)
def exam(model: TrainedModel, seed: int, familiar: bool = False) -> Exam:
    """The images, changed too faintly to move an accuracy, but enough to defeat a hash.

    The change is the same for a whole class, so that equal weights get equal scores.
    """
    data = model.familiar() if familiar and model.familiar else model.held_out(seed)
    pixels = data.images.numpy().reshape(len(data), -1).copy()
    rows = np.arange(len(data))[:, None]
    columns = np.random.default_rng(seed).integers(pixels.shape[1], size=(len(data), NUDGED_PIXELS))
    pixels[rows, columns] ^= 1
    return Exam(pixels.reshape(data.images.shape), data.labels.numpy(), data.classes)
