"""Tasks 9c to 11: accuracy by digit, the confusion matrix, and the most confident mistakes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cnnlab.judge.api import HiddenTrial, array, check, close, show

from ..shared import metrics
from ..shared.data import pair
from ..shared.files import check_png


@check("per_digit")
def per_digit(t: HiddenTrial) -> None:
    counts = metrics.draw_matrix(t, 10)
    counts[9, 8] += counts[9, 9]  # the last digit is never right, which shortens a bare bincount
    counts[9, 9] = 0
    result = t.call("per_digit_accuracy", *metrics.labels_and_predictions(t, counts))
    metrics.judge_accuracies(t, array(result, "The accuracies", (10,)), counts)


def worst_of(worst_confusion: Callable[[Any], Any], counts: np.ndarray) -> Any:
    """The function's result, and the matrix as it leaves it."""
    return metrics.call_on_matrix(lambda matrix: (worst_confusion(matrix), matrix), counts)


@check("confusion")
def confusion(t: HiddenTrial) -> None:
    with t.part(0.7):
        metrics.check_confusion_matrix(t)
        check_png(t, "plots/confusion_matrix.png", share=0.2)
    with t.part(0.3):
        for classes in (10, t.rng.randint(4, 7)):
            counts = metrics.draw_matrix(t, classes)
            off_diagonal = counts * (1 - np.eye(classes))
            true, predicted = np.argwhere(off_diagonal == off_diagonal.max())[0]
            counts += 50 * np.eye(classes, dtype=int)
            result, after = t.run(worst_of, counts=counts)
            found = array(result, "The worst confusion", (2,))
            t.require(found[0] != found[1], "The worst confusion is on the diagonal: no mistake.")
            t.require(
                not close(found, [predicted, true]),
                "The worst confusion is reversed: the true class comes first.",
            )
            t.require(
                close(found, [true, predicted]),
                f"The largest count off the diagonal is at ({true}, {predicted}), "
                f"not {show(found)}.",
            )
            t.expect(close(after, counts), "`worst_confusion` changes its matrix.", cost=0.075)


def _draw_logits(size: int) -> tuple[Tensor, Tensor]:
    """Logits with well separated confidences, and labels that make every other one wrong."""
    predictions = torch.randint(10, (size,))
    confidences = torch.linspace(0.4, 0.98, size)[torch.randperm(size)]
    rest = (torch.rand(size, 10) + 0.5).scatter(1, predictions[:, None], 0.0)
    chances = rest * ((1 - confidences) / rest.sum(1))[:, None]
    logits = chances.scatter(1, predictions[:, None], confidences[:, None]).log()
    logits += 8 * torch.rand(size, 1)  # changes the order of the top logits, and no probability
    wrong = confidences.argsort().argsort() % 2 == size % 2  # the most confident is right
    return logits, (predictions + wrong * torch.randint(1, 10, (size,))) % 10


@check("mistakes")
def mistakes(t: HiddenTrial) -> None:
    logits, labels = _draw_logits(t.rng.randint(50, 60))
    count = t.rng.randint(8, 11)
    confidences, predictions = (part.numpy() for part in logits.softmax(1).max(1))
    wrong = np.flatnonzero(predictions != labels.numpy())

    def ranked(scores: Any) -> np.ndarray:
        return wrong[np.argsort(-np.asarray(scores)[wrong])]

    def ask(labels: Tensor, count: int) -> list[np.ndarray]:
        result = t.call("confident_mistakes", logits, labels, count)
        return [array(part, "Each result") for part in pair(t, result, "(indices, confidences)")]

    indices, reported = ask(labels, count)
    t.require(indices.shape == (count,), f"{count} mistakes were asked for: {show(indices)} came.")
    expected, top_logits = ranked(confidences), logits.amax(1).numpy()
    slips = {
        "The mistakes are ranked by their logits, which images do not share a scale for. "
        "Rank them by probability.": ranked(top_logits)[:count],
        "These are the least confident mistakes.": expected[::-1][:count],
        "The order is reversed: the most confident comes first.": expected[:count][::-1],
        "The indices are positions among the mistakes, not rows of `logits`.": (
            np.searchsorted(wrong, expected[:count])
        ),
        "The mistakes are not sorted by confidence.": wrong[:count],
    }
    if not close(indices, expected[:count]):
        slip = metrics.first_match(indices, slips)
        t.require(slip or set(indices) <= set(wrong), "Correct predictions are among the mistakes.")
        t.require(slip, "These are not the mistakes with the highest predicted probability.")
        t.charge(str(slip), 0.5)
    else:
        rows = expected[:count]
        wrong_values = {
            "The confidences are logits, not probabilities.": top_logits[rows],
            "The confidences are percentages, not fractions.": 100 * confidences[rows],
            "The confidences are those of the true class, not of the predicted one.": (
                logits.softmax(1)[rows, labels[rows]]
            ),
        }
        t.expect(
            close(reported, confidences[rows]),
            metrics.first_match(reported, wrong_values)
            or "The confidences are not the probabilities of those images' predictions.",
            cost=0.3,
        )
        with t.part(0.2):
            for few in (3, 1, 0):
                mended = torch.tensor(predictions)
                mended[expected[:few]] = labels[expected[:few]]
                t.require(
                    close(ask(mended, count)[0], expected[:few]),
                    "With fewer mistakes than `count`, the result should be exactly those.",
                )
    check_png(t, "plots/top_misclassifications.png", share=0.25)
