"""Hidden checks of shapes_mock, one module for each section of the exam, and its pictures."""

from .assets import make_assets
from .augmenting import augmentation, gain, loaders
from .baseline import MODEL, accuracy, epoch, model, one_pass
from .data_loader import dataset, normalisation, split, statistics
from .report import confusion, predictions, scores
from .stability import best_weights, early_stopping, experiment, fit_schedule, schedule
from .theory import field

__all__ = [
    "MODEL",
    "accuracy",
    "augmentation",
    "best_weights",
    "confusion",
    "dataset",
    "early_stopping",
    "epoch",
    "experiment",
    "field",
    "fit_schedule",
    "gain",
    "loaders",
    "make_assets",
    "model",
    "normalisation",
    "one_pass",
    "predictions",
    "schedule",
    "scores",
    "split",
    "statistics",
]
