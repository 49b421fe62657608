"""The `lab` object of a notebook: its device, self-checks, weights and submission."""

import inspect
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from cnnlab.kit import selfcheck, weights
from cnnlab.kit.data.images import ImageSet
from cnnlab.kit.errors import UserError
from cnnlab.kit.keeper import Keeper
from cnnlab.kit.speed import pick_device

SEED = 42
QUICK_IMAGES = 512


@dataclass
class Lab:
    assignment: str
    student: str
    quick: bool
    device: torch.device
    folder: Path
    namespace: dict[str, Any]

    def __post_init__(self) -> None:
        self.selfchecks = selfcheck.SelfChecks(self.folder / selfcheck.FILE_NAME, self.namespace)

    def seed(self, seed: int | None = None) -> None:
        """Seed Python, NumPy and torch: with 42, unless CNNLAB_SEED names another seed."""
        seed = int(os.environ.get("CNNLAB_SEED", SEED)) if seed is None else seed
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def epochs(self, full: int) -> int:
        """`full`, or 1 in a quick trial."""
        return 1 if self.quick else full

    def sample(self, data: ImageSet) -> ImageSet:
        """All of `data`, or its first few hundred images in a quick trial."""
        return data.subset(torch.arange(min(len(data), QUICK_IMAGES))) if self.quick else data

    def check(self, question: str) -> None:
        """Run one question's self-check."""
        if _nbgrader_step() == "autograde":
            return
        if not self.selfchecks.report(question) and _nbgrader_step() == "validate":
            raise AssertionError(f"The self-check of {question} fails.")

    def summary(self) -> None:
        """Run every self-check, and list which pass."""
        if _nbgrader_step():
            return
        passed = [self.selfchecks.report(question) for question in self.selfchecks.checks]
        print(f"\n{sum(passed)} of {len(passed)} self-checks pass. The grader tries more cases.")

    def keep(self, model: nn.Module, validation: ImageSet) -> nn.Module:
        """Save the model for grading, unless the saved one is better. Return the one kept."""
        return self.keeper().keep(model, validation, quick=self.quick, save=not _nbgrader_step())

    def predict(self, model: nn.Module, data: ImageSet) -> torch.Tensor:
        """Logits for all of `data` through `eval_transform`, just as the grader computes them."""
        return weights.logits_for(model, self._needed("eval_transform"), data.images, self.device)

    def report_accuracy(self, accuracy: float, split: str = "test") -> None:
        """Print the line that the PDF highlights and the grader compares with its own figure."""
        remark = " (quick trial)" if self.quick else ""
        print(f"Final {split} accuracy: {float(accuracy):.2%}{remark}")

    def keeper(self) -> Keeper:
        build_model, transform = self._needed("build_model"), self._needed("eval_transform")
        return Keeper(self.folder / weights.FILE_NAME, build_model, transform, self.device)

    def submit(self, *required_files: str) -> None:
        """Name whatever would cost marks, and write the zip to hand in."""

    def _needed(self, name: str) -> Any:
        if name not in self.namespace:
            raise UserError(f"`{name}` is not defined yet: run the cells above first.")
        return self.namespace[name]


def start(assignment: str, student: str = "", quick: bool = False) -> Lab:
    """Set a notebook up. A quick trial trains on a few images, and earns no accuracy points."""
    caller = inspect.currentframe().f_back  # type: ignore[union-attr]
    namespace = caller.f_globals if caller else {}
    _leave_source_folder(assignment)
    # nbgrader's Validate and plain executor must neither train for long nor touch the weights.
    quick = quick or os.environ.get("CNNLAB_QUICK") == "1" or bool(_nbgrader_step())
    lab = Lab(assignment, student.strip(), quick, pick_device(), Path.cwd(), namespace)
    lab.seed()
    if lab.student:
        print(f"Student: {lab.student}")
    print(f"PyTorch {torch.__version__} on {lab.device}" + (", quick trial" if quick else ""))
    return lab


def _nbgrader_step() -> str:
    return os.environ.get("NBGRADER_EXECUTION", "")


def _leave_source_folder(assignment: str) -> None:
    """An instructor's run works in a scratch folder, as nbgrader ships all that is in source/."""
    here = Path.cwd()
    course = here.parent.parent
    if here.parts[-2:] != ("source", assignment) or not (course / "cnnlab.toml").is_file():
        return
    scratch = course / ".cnnlab" / "scratch" / assignment
    scratch.mkdir(parents=True, exist_ok=True)
    for path in [*here.iterdir(), *(course / ".cnnlab" / "assets" / assignment).glob("*")]:
        (scratch / path.name).unlink(missing_ok=True)
        (scratch / path.name).symlink_to(path)
    os.chdir(scratch)
