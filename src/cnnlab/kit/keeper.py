"""Decide which weights a notebook hands in, without ever destroying trained ones."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from cnnlab.kit.data.images import ImageSet
from cnnlab.kit.errors import UserError
from cnnlab.kit.weights import (
    SPARES,
    WITNESS_IMAGES,
    Transform,
    Weights,
    logits_for,
    same_logits,
    spare_path,
    state_of,
)


@dataclass(frozen=True)
class Keeper:
    """The weights file at `path`, and the notebook's code that must fit it."""

    path: Path
    build_model: Callable[[], nn.Module]
    transform: Transform
    device: torch.device

    def stored(self) -> tuple[nn.Module, Weights]:
        """The saved model. Raises UserError if there is none that fits the code."""
        if not self.path.is_file():
            raise UserError(f"{self.path.name} is missing: run the training cells.")
        try:
            weights = Weights.read(self.path)
            model = self._rebuild(weights)
            fits = weights.images is not None and weights.logits is not None
            fits = fits and same_logits(self._logits(model, weights.images), weights.logits)  # type: ignore[arg-type]
        except Exception as error:
            raise UserError(self._misfit(f"{type(error).__name__}: {error}")) from error
        if not fits:
            raise UserError(self._misfit("they give other logits than when they were saved"))
        return model, weights

    def keep(self, model: nn.Module, validation: ImageSet, *, quick: bool, save: bool) -> nn.Module:
        """Return the better of `model` and the saved model, and leave that one in the file."""
        trained = Weights(state_of(model), quick=quick)
        try:
            new = self._rebuild(trained)
        except Exception as error:
            rescue = ""
            if save and not quick:
                trained.write(spare := spare_path(self.path))
                rescue = f" Your weights are safe in {spare.name}."
            raise UserError(
                "build_model() does not build the model that you trained, so the grader could "
                f"not load it.{rescue} Make the two agree, and call lab.keep again. ({error})"
            ) from error
        accuracy = self._accuracy(new, validation)
        try:
            old, old_weights = self.stored()
        except UserError:
            if self.path.exists() and save and not self._holds_a_quick_trial():
                if quick:
                    print(f"A quick trial leaves {self.path.name} alone.")
                    return new
                spare = self.path.rename(spare_path(self.path))
                print(f"The saved weights do not fit your code now. They are kept as {spare.name}.")
        else:
            old_accuracy = self._accuracy(old, validation)
            if (not old_weights.quick, old_accuracy) > (not quick, accuracy):
                print(
                    f"Using the earlier model in {self.path.name}: {old_accuracy:.2%} on "
                    f"validation data, against {accuracy:.2%} for this run."
                )
                return old
        if save:
            images = validation.images[:WITNESS_IMAGES].cpu().clone()
            replace(trained, images=images, logits=self._logits(new, images)).write(self.path)
            remark = " A quick trial earns no accuracy points." if quick else ""
            print(f"Saved {self.path.name}: {accuracy:.2%} on validation data.{remark}")
        return new

    def fitting_spares(self) -> list[Path]:
        """The weights that were set aside, and fit the code as it is now."""
        fitting = []
        for path in sorted(self.path.parent.glob(SPARES)):
            with contextlib.suppress(UserError):
                if not replace(self, path=path).stored()[1].quick:
                    fitting.append(path)
        return fitting

    def _holds_a_quick_trial(self) -> bool:
        try:
            return Weights.read(self.path).quick
        except Exception:  # whatever it is, it may be hours of work
            return False

    def _rebuild(self, weights: Weights) -> nn.Module:
        return weights.load_into(self.build_model()).to(self.device)

    def _logits(self, model: nn.Module, images: torch.Tensor) -> torch.Tensor:
        return logits_for(model, self.transform, images, self.device)

    def _accuracy(self, model: nn.Module, data: ImageSet) -> float:
        right = self._logits(model, data.images).argmax(1) == data.labels.cpu()
        return right.float().mean().item()

    def _misfit(self, cause: str) -> str:
        return (
            f"The weights in {self.path.name} no longer fit build_model() and eval_transform "
            f"({cause[:200]}). Undo the change, or train again."
        )
