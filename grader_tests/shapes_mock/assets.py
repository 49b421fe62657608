"""The exam's pictures: the handout's from a fixed seed, and fresh ones for grading."""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
from numpy.random import MT19937, RandomState
from PIL import Image

from cnnlab.kit.data.images import ImageSet

from .drawing import CLASSES, draw, shuffled_labels

TRAIN_IMAGES, TEST_IMAGES, FRESH_IMAGES = 4000, 1000, 2000
TRAIN_LABEL_SEED, TRAIN_DRAWING_SEED, TEST_LABEL_SEED, TEST_DRAWING_SEED = 1, 2, 3, 4


def _picture_id(number: int) -> str:
    return f"{number:05}"


def _image_set(labels: npt.NDArray[np.int64], rng: RandomState) -> ImageSet:
    images = torch.from_numpy(draw(labels, rng)).unsqueeze(1)
    return ImageSet(images, torch.from_numpy(labels), CLASSES)


def training_set(count: int = TRAIN_IMAGES) -> ImageSet:
    """The first `count` pictures of train.csv."""
    labels = shuffled_labels(TRAIN_IMAGES, RandomState(TRAIN_LABEL_SEED))
    return _image_set(labels[:count], RandomState(TRAIN_DRAWING_SEED))


def _test_labels() -> npt.NDArray[np.int64]:
    return shuffled_labels(TEST_IMAGES, RandomState(TEST_LABEL_SEED))


def answer_key() -> dict[str, str]:
    """The class of each id in test.csv."""
    return {_picture_id(n): CLASSES[k] for n, k in enumerate(_test_labels(), TRAIN_IMAGES)}


def held_out(seed: int, count: int = FRESH_IMAGES) -> ImageSet:
    """Pictures that no student has."""
    rng = RandomState(MT19937(seed))  # takes a seed of any size, and shares no handout stream
    return _image_set(shuffled_labels(count, rng), rng)


def make_assets(folder: Path) -> None:
    """Write shapes/00000.png and on, train.csv and test.csv."""
    training = training_set()
    pictures = [
        *training.images[:, 0].numpy(),
        *draw(_test_labels(), RandomState(TEST_DRAWING_SEED)),
    ]
    (folder / "shapes").mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures):
        # Uncompressed, all files have one size. Compressed, a star's would be the largest.
        path = folder / "shapes" / f"{_picture_id(number)}.png"
        Image.fromarray(picture).save(path, compress_level=0)
    rows = [f"{_picture_id(n)},{CLASSES[k]}" for n, k in enumerate(training.labels.tolist())]
    for name, lines in [("train.csv", ["id,label", *rows]), ("test.csv", ["id", *answer_key()])]:
        (folder / name).write_text("\n".join(lines) + "\n", encoding="ascii", newline="")
