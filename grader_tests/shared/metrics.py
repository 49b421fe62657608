"""Judge a confusion matrix (true classes as rows) and the scores that follow from one."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cnnlab.kit.checks import Answer, CheckFailed, Trial, array, close, show

TRANSPOSED = "The matrix is transposed: rows are the true classes, and columns the predictions."
SHRINKS = (
    "The matrix shrinks when a class is absent from the labels and the predictions. "
    "It should always have a row and a column for every class."
)


def first_match(found: Any, mistakes: Mapping[str, Any]) -> str | None:
    """Of {message: what that mistake would give}, the first message that explains `found`."""
    return next((message for message, value in mistakes.items() if close(found, value)), None)


def draw_matrix(t: Trial, classes: int, absent: Collection[int] = ()) -> np.ndarray:
    """Counts whose transpose differs, and whose precision is not their recall."""
    counts = np.array([[t.rng.randint(0, 2) for _ in range(classes)] for _ in range(classes)])
    counts += np.diag([t.rng.randint(2, 6) for _ in range(classes)])
    first, second = t.rng.sample([c for c in range(classes) if c not in absent], 2)
    counts[first, second] += 2 * classes + 1  # more than the rest of a column can make up for
    counts[list(absent), :] = counts[:, list(absent)] = 0
    return counts


def labels_and_predictions(t: Trial, counts: np.ndarray) -> tuple[Tensor, Tensor]:
    """Two shuffled int64 tensors whose confusion matrix is `counts`."""
    pairs = [pair for pair, count in np.ndenumerate(counts) for _ in range(count)]
    t.rng.shuffle(pairs)
    labels, predictions = zip(*pairs, strict=True)
    return torch.tensor(labels), torch.tensor(predictions)


def recall(counts: np.ndarray) -> np.ndarray:
    return counts.diagonal() / counts.sum(axis=1).clip(min=1)


def precision(counts: np.ndarray) -> np.ndarray:
    return recall(counts.T)


def check_confusion_matrix(t: Trial, name: str = "confusion_matrix") -> None:
    """Judge `name(labels, predictions, num_classes)`, given two int64 tensors."""
    classes = t.rng.randint(4, 7)
    counts = draw_matrix(t, 10)
    found = array(t.call(name, *labels_and_predictions(t, counts), 10), "The matrix", (10, 10))
    transposed = close(found, counts.T)
    t.expect(not transposed, TRANSPOSED, cost=0.4)
    if not transposed and not close(found, counts):
        raise CheckFailed(_miscount(found, counts))

    with t.part(0.3):
        for absent in [(), (t.rng.randrange(classes - 1), classes - 1)]:
            counts = draw_matrix(t, classes, absent)
            result = t.call(name, *labels_and_predictions(t, counts), classes)
            found = array(result, "The matrix")
            t.require(not absent or found.size >= counts.size, SHRINKS)
            found = array(found, f"With num_classes={classes}, the matrix", counts.shape)
            found = found.T if transposed else found
            if not close(found, counts):
                raise CheckFailed(_miscount(found, counts))


def _miscount(found: np.ndarray, counts: np.ndarray) -> str:
    shares = "The matrix holds shares. It should hold counts."
    named = first_match(
        found,
        {
            "No cell goes above 1: a pair that occurs several times is counted once.": counts > 0,
            shares: counts / counts.sum(axis=1, keepdims=True).clip(min=1),
        },
    )
    row, column = np.argwhere(found != counts)[0]
    return named or (
        f"{counts[row, column]} samples had the label {row} and the prediction {column}, "
        f"but that cell holds {show(found[row, column])}."
    )


def call_on_matrix(function: Callable[[Any], Any], counts: np.ndarray) -> Any:
    """Offer the counts in each form that the student's own confusion matrix may have."""
    try:
        return function(torch.tensor(counts))
    except Exception:
        for form in (counts, counts.tolist()):
            with suppress(Exception):
                return function(form)
        raise


def check_per_class_accuracy(t: Trial, name: str = "per_class_accuracy") -> None:
    """Judge `name(matrix)`, which gives each class's recall. No row of the matrix is empty."""
    for classes, share in [(10, 1.0), (t.rng.randint(3, 7), 0.3)]:
        counts = draw_matrix(t, classes)
        lost = t.lost
        with t.part(share):
            result = t.run(call_on_matrix, function=Answer(name), counts=counts)
            found = array(result, f"The accuracies of {classes} classes", (classes,))
            judge_accuracies(t, found, counts)
        if t.lost > lost:
            return


def judge_accuracies(t: Trial, found: np.ndarray, counts: np.ndarray) -> None:
    expected = recall(counts)
    if close(found, expected):
        return
    near_misses = {
        "These are precisions: each class is divided by how often it was predicted. Its "
        "accuracy (recall) is a share of the images that truly belong to it.": precision(counts),
        "The accuracies are percentages. They should be fractions from 0 to 1.": 100 * expected,
        "Each class is divided by the number of all images, not by its own.": (
            counts.diagonal() / counts.sum()
        ),
    }
    if named := first_match(found, near_misses):
        t.charge(named, 0.5)
        return
    worst = int(np.abs(found - expected).argmax())
    raise CheckFailed(
        f"Class {worst} has the row {show(counts[worst])}, so its accuracy is "
        f"{show(expected[worst])}, not {show(found[worst])}."
    )
