"""Run a probe on a notebook's names, and say in plain words why it failed if it does."""

import random
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from cnnlab.kit.checks.plain import to_plain
from cnnlab.kit.checks.trial import Answer, ProbeFailed, Request

MAX_ERROR_LENGTH = 240
CELL_PREFIX = "cell "  # how the grader's compiled cells are named in tracebacks
HINTS = {
    "super(type, obj)": "`super(...)` names the wrong class: `super().__init__()` needs no name.",
    "shapes cannot be multiplied": "A Linear layer's in_features does not match its input.",
    "'NoneType' object": "Is a `return` missing?",
}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed Python, NumPy and torch's CPU generator for a block, and put them back after it."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def run_probe(request: Request, namespace: Mapping[str, Any]) -> Any:
    """Return the probe's result as plain data, or raise `ProbeFailed`."""
    for name in request.names:
        if name not in namespace:
            raise ProbeFailed(f"`{name}` is not defined.", "NameError")
    arguments = {
        key: namespace[value.name] if isinstance(value, Answer) else value
        for key, value in request.arguments.items()
    }
    try:
        with seeded(request.seed), torch.enable_grad():
            return to_plain(request.probe(**arguments))
    except (Exception, SystemExit) as error:
        raise explain(error) from error


def explain(error: BaseException) -> ProbeFailed:
    """Turn an exception from the student's code into a short message for that student."""
    if isinstance(error, ProbeFailed):
        return error
    kind, text = type(error).__name__, " ".join(str(error)[: 4 * MAX_ERROR_LENGTH].split())
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in frames
        if frame.f_code.co_filename.startswith(CELL_PREFIX)
    ]
    place = places[-1] if places else ""
    if isinstance(error, NotImplementedError) and not text:
        return ProbeFailed(
            f"Not answered: `raise NotImplementedError` is still there{place}.", kind
        )
    if isinstance(error, MemoryError) or "can't allocate memory" in text:
        return ProbeFailed(f"Your code ran out of memory{place}.", "memory")
    if isinstance(error, SystemExit):
        return ProbeFailed(f"Your code called exit(){place}.", kind)
    hint = "".join(f" {hint}" for symptom, hint in HINTS.items() if symptom in text)
    text = text[:MAX_ERROR_LENGTH].rstrip(".")
    return ProbeFailed(f"Your code raised {kind}{place}: {text}.{hint}", kind)
