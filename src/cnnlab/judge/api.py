"""Everything that a hidden check imports."""

from cnnlab.judge.accuracy import award_tiers, measure
from cnnlab.judge.held_out import TrainedModel, official_test, validation
from cnnlab.judge.trial import HiddenTrial
from cnnlab.kit.checks import Answer, CheckFailed, ProbeFailed, array, check, close, number, show

__all__ = [
    "Answer",
    "CheckFailed",
    "HiddenTrial",
    "ProbeFailed",
    "TrainedModel",
    "array",
    "award_tiers",
    "check",
    "close",
    "measure",
    "number",
    "official_test",
    "show",
    "validation",
]
