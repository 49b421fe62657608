"""The hidden checks of cifar10_cnn."""

import numpy as np

from cnnlab.judge.api import (
    HiddenTrial,
    TrainedModel,
    award_tiers,
    check,
    measure,
    number,
    official_test,
    show,
    validation,
)
from cnnlab.kit.data.cache import DATASETS

from ..shared import epochs, metrics
from .fitting import fit as fit
from .network import forward as forward

MODEL = TrainedModel(held_out=official_test("cifar10"), familiar=validation("cifar10", 5000))
CLASSES = DATASETS["cifar10"].classes
NEAR_TIE = 10  # mistakes; the grader's faint noise moves a few predictions


@check("flat_features")
def flat_features(t: HiddenTrial) -> None:
    size = number(t.value("FLAT_FEATURES"), "FLAT_FEATURES")
    slips = {
        "It counts one feature map, and leaves out the channels.": 4 * 4,
        "It counts the channels, and leaves out the size of each map.": 128,
        "It counts one side of each map, but a map has a height and a width.": 128 * 4,
        "It uses the channels of an earlier block.": 64 * 4 * 4,
        "It leaves out one of the three pools.": 128 * 8 * 8,
        "It leaves out the pools.": 128 * 32 * 32,
    }
    slip = metrics.first_match(size, slips) or "Follow the shape through each block."
    t.require(size == 128 * 4 * 4, f"FLAT_FEATURES is not {show(size)}. {slip}")


@check("run_one_epoch")
def run_one_epoch(t: HiddenTrial) -> None:
    epochs.check_epochs(t, "run_one_epoch", "train", "evaluate")


@check("test_accuracy")
def accuracy(t: HiddenTrial) -> None:
    award_tiers(t, measure(t, MODEL).accuracy)


@check("confusion_matrix")
def confusion_matrix(t: HiddenTrial) -> None:
    metrics.check_confusion_matrix(t)


@check("per_class_accuracy")
def per_class_accuracy(t: HiddenTrial) -> None:
    metrics.check_per_class_accuracy(t)


@check("confused_pair")
def confused_pair(t: HiddenTrial) -> None:
    typed = t.value("MOST_CONFUSED_PAIR")
    names = [str(name).strip().lower() for name in typed] if isinstance(typed, list) else []
    t.require(
        len(names) == len(set(names)) == 2 and set(names) <= set(CLASSES),
        f"MOST_CONFUSED_PAIR should be two different class names, but it is {show(typed)}.",
    )
    counts = np.asarray(measure(t, MODEL).confusion)
    both_ways = np.triu(counts + counts.T, k=1)
    first, second = sorted(map(CLASSES.index, names))
    t.require(
        both_ways[first, second] >= max(1, both_ways.max() - NEAR_TIE),
        f"Your model makes {both_ways[first, second]} mistakes between {names[0]} and {names[1]}, "
        f"in both directions together, but {both_ways.max()} within another pair.",
    )


@check("fourth_pool")
def fourth_pool(t: HiddenTrial) -> None:
    """A size that follows rightly from the student's wrong earlier one is not charged again."""
    side, features = 2.0, 512.0
    with t.part(0.25):
        side = _size(t, "FOURTH_POOL_SIDE")
        t.require(side == 2, f"The side is not {show(side)}: the new pool follows three others.")
    with t.part(0.375):
        features = _size(t, "FOURTH_POOL_FEATURES")
        t.require(
            features in (512, 128 * side**2),
            f"The flattened size is not {show(features)}: it counts every position of every "
            "channel, and a pool leaves the channels alone.",
        )
    with t.part(0.375):
        count = _size(t, "FOURTH_POOL_FC1_PARAMETERS")
        t.require(count not in (512 * 256, features * 256), "The biases of fc1 are left out.")
        t.require(
            count in (513 * 256, (features + 1) * 256),
            f"The resized fc1 does not have {show(count)} parameters. Count those of one unit.",
        )


def _size(t: HiddenTrial, name: str) -> float:
    size = number(t.value(name), name)
    t.require(size >= 1 and size.is_integer(), f"{name} should be a positive integer.")
    return size
