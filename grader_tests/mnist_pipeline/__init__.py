"""The hidden checks of mnist_pipeline."""

from cnnlab.judge.api import (
    HiddenTrial,
    TrainedModel,
    award_tiers,
    check,
    measure,
    official_test,
    validation,
)

from ..shared.epochs import check_epochs
from .analysis import confusion, mistakes, per_digit
from .checkpoints import checkpoint
from .devices import check_moves
from .fitting import fit, recipe
from .inference import inference
from .network import count_parameters, model
from .preparation import explore, loaders, normalize, split, statistics

__all__ = [
    "checkpoint",
    "confusion",
    "count_parameters",
    "explore",
    "fit",
    "inference",
    "loaders",
    "mistakes",
    "model",
    "normalize",
    "per_digit",
    "recipe",
    "split",
    "statistics",
]

# Students who follow the recipe with the course's seed can have the same weights.
MODEL = TrainedModel(held_out=official_test("mnist"), familiar=validation("mnist", 10_000))


@check("train_one_epoch")
def train_one_epoch(t: HiddenTrial) -> None:
    check_epochs(t, "train_one_epoch", "train", takes_device=True)
    check_moves(t)


@check("evaluate")
def evaluate(t: HiddenTrial) -> None:
    check_epochs(t, "evaluate", "evaluate", takes_device=True)


@check("accuracy_any")
def accuracy_any(t: HiddenTrial) -> None:
    award_tiers(t, measure(t, MODEL).accuracy)


@check("accuracy_cnn")
def accuracy_cnn(t: HiddenTrial) -> None:
    award_tiers(t, measure(t, MODEL).accuracy)
