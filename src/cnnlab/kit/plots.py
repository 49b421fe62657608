"""The course's figures. Each function shows one, and also saves it if given `save_to`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cnnlab.kit.errors import UserError
from cnnlab.kit.files import replacing
from cnnlab.kit.history import HISTORY_KEYS, History

SaveTo = str | Path | None


def show_figure(figure: Figure, save_to: SaveTo = None) -> None:
    if save_to is not None:
        path = Path(save_to)
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:] or "png", dpi=120, bbox_inches="tight")
    plt.show()
    plt.close(figure)


def show_images(
    images: Any, titles: Sequence[Any] | None = None, columns: int = 8, save_to: SaveTo = None
) -> None:
    """A grid of C×H×W or H×W images. Floats outside [0, 1] are stretched to fit, image by image."""
    if len(images) == 0:
        print("There are no images to show.")
        return
    if titles is not None and len(titles) != len(images):
        raise UserError(f"{len(images)} images need as many titles, not {len(titles)}.")
    captions = [str(_array(title)) for title in titles] if titles is not None else []
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    columns = min(columns, len(images))
    rows = math.ceil(len(images) / columns)
    width = min(1.4, 11 / columns)
    size = (width * columns, (width + 0.17 * lines) * rows)
    figure, grid = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")
    for axes in grid.flat[len(images) :]:
        axes.axis("off")
    for axes, image in zip(grid.flat, images, strict=False):
        axes.imshow(_displayable(image), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_color("0.8")  # shows where a picture on white paper ends
    for axes, caption in zip(grid.flat, captions, strict=False):
        axes.set_title(caption, fontsize=9, parse_math=False)
    show_figure(figure, save_to)


def plot_history(history: History | Mapping[str, History], save_to: SaveTo = None) -> None:
    """Loss and accuracy (a fraction) by epoch, for one history or for {label: history}."""
    several = any(isinstance(value, Mapping) for value in history.values())
    runs: Mapping[str, Any] = history if several else {"": history}
    if not all(any(key in run for key in HISTORY_KEYS) for run in runs.values()):
        raise UserError(f"A history is a dict of lists, with the keys {', '.join(HISTORY_KEYS)}.")
    figure, (loss, accuracy) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for axes, metric, name in [(loss, "loss", "Loss"), (accuracy, "acc", "Accuracy")]:
        for number, (label, run) in enumerate(runs.items()):
            for side, (key, part) in enumerate([("train", "training"), ("val", "validation")]):
                values = _array(run.get(f"{key}_{metric}", []))
                if len(values):
                    axes.plot(
                        range(1, len(values) + 1),
                        values,
                        ".-" if side else ".--",
                        color=f"C{number if several else side}",
                        label=f"{label}, {part}" if several else part,
                    )
        axes.set(xlabel="Epoch", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(fontsize=9)
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    show_figure(figure, save_to)


def plot_confusion(matrix: Any, classes: Sequence[str], save_to: SaveTo = None) -> None:
    """An annotated confusion matrix, with true classes as rows."""
    counts = _array(matrix)
    if counts.shape != (len(classes), len(classes)):
        raise UserError(
            f"{len(classes)} classes need a {len(classes)}×{len(classes)} matrix, "
            f"not one of shape {counts.shape}."
        )
    side = 2.4 + 0.42 * len(classes)
    figure, axes = plt.subplots(figsize=(side, side * 0.9), layout="constrained")
    shades = np.sqrt(counts / (counts.max() or 1))  # the root keeps rare mistakes visible
    axes.imshow(shades, cmap="Blues", vmin=0, vmax=1)
    whole = np.all(counts == counts.round())
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shades[row, column] > 0.6 else "black"
        text = f"{count:.0f}" if whole else f"{count:.2f}"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=9)
    slanted = any(len(str(name)) > 3 for name in classes)
    style: dict[str, Any] = {"rotation": 45, "ha": "right"} if slanted else {}
    axes.set_xticks(range(len(classes)), classes, **style)
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel="Predicted class", ylabel="True class")
    show_figure(figure, save_to)


def show_mistakes(
    images: Any,
    true: Any,
    predicted: Any,
    classes: Sequence[str],
    probabilities: Any = None,
    save_to: SaveTo = None,
    count: int = 12,
) -> None:
    """The first `count` images whose prediction is wrong, in the order given.

    `probabilities` holds the predicted class's probability for each image, or all of them (N×K).
    """
    true, predicted = _array(true), _array(predicted)
    wrong = np.flatnonzero(true != predicted)[:count].tolist()
    titles = [f"true: {classes[true[i]]}\npredicted: {classes[predicted[i]]}" for i in wrong]
    if probabilities is not None:
        chances = _array(probabilities).reshape(len(true), -1).max(axis=1)[wrong]
        titles = [f"{title}\np = {p:.3f}" for title, p in zip(titles, chances, strict=True)]
    show_images([images[i] for i in wrong], titles, columns=6, save_to=save_to)


def _array(values: Any) -> np.ndarray:
    """Numbers from wherever a student keeps them: lists, arrays, or tensors on any device."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    if isinstance(values, list | tuple):
        return np.array([_array(value) for value in values])
    return np.asarray(values)


def _displayable(image: Any) -> np.ndarray:
    pixels = _array(image)
    pixels = pixels / 255 if pixels.dtype == np.uint8 else pixels.astype(float)
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3):
        pixels = pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)
    if pixels.min() < -1e-3 or pixels.max() > 1 + 1e-3:  # un-normalising overshoots a little
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    return pixels.clip(0, 1)
