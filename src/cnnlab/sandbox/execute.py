"""Carry out one order: build a namespace from the student's statements, and run the probe on it."""

import contextlib
import marshal
import sys
import types
from pathlib import Path
from typing import Any

import torch

from cnnlab.kit.checks import ProbeFailed
from cnnlab.kit.checks.probing import explain, run_probe, seeded
from cnnlab.kit.lab import SEED, Lab
from cnnlab.sandbox import shims
from cnnlab.sandbox.wire import UNSET, Order


def execute(order: Order, device: str) -> Any:
    """Return the probe's result as plain data, or raise `ProbeFailed`."""
    device = device if order.heavy else "cpu"
    shims.reset_torch()
    notebook = types.ModuleType("__main__")  # dataclasses and pickle look classes up by module
    namespace = vars(notebook)
    namespace.update(shims.notebook_builtins())
    namespace["lab"] = Lab("", "", False, torch.device(device), Path.cwd(), namespace)
    errors: list[ProbeFailed] = []
    with contextlib.ExitStack() as stack:
        stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = notebook
        if order.names_a_gpu:
            stack.enter_context(shims.OnDevice(device))
        with seeded(SEED):
            for statement in order.statements:
                try:
                    exec(marshal.loads(statement), namespace)
                except (Exception, SystemExit) as error:
                    errors.append(explain(error))
        try:
            return run_probe(order.request, namespace)
        except ProbeFailed as failure:
            # As in a notebook, a statement that failed matters only when its name is missed.
            if failure.kind == "NameError" and errors:
                kind = UNSET if errors[0].kind == "NameError" else errors[0].kind
                raise ProbeFailed(str(errors[0]), kind) from None
            raise
