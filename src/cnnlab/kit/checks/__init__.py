"""The check API, shared by the visible self-checks and the hidden checks."""

from cnnlab.kit.checks.compare import array, close, number, show
from cnnlab.kit.checks.trial import Answer, CheckFailed, ProbeFailed, Trial, check

__all__ = [
    "Answer",
    "CheckFailed",
    "ProbeFailed",
    "Trial",
    "array",
    "check",
    "close",
    "number",
    "show",
]
