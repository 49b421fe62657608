"""Keep the best checkpoint over all of a student's runs."""

from pathlib import Path

import torch
from torch import nn

from cnnlab.kit.errors import UserError
from cnnlab.kit.files import write_atomically
from cnnlab.kit.weights import Weights, spare_path, state_of


def promote(run: Path, best: Path, *, kept: nn.Module) -> bool:
    """Copy this run's checkpoint to `best`, unless `lab.keep` preferred an earlier model.

    Returns whether it was copied. A checkpoint with a higher accuracy, as from a design that the
    student has since changed, is set aside and not overwritten.
    """
    if not run.is_file():
        raise UserError(f"Training wrote no checkpoint to {run}. Do Tasks 8 and 9 pass?")
    if best.exists():
        if not _holds(run, kept):
            print(f"{best} stays as it is: this run is not the best one.")
            return False
        if not _accuracy(best) <= _accuracy(run):
            spare = best.rename(spare_path(best))
            print(f"The earlier checkpoint is kept as {spare}.")
    write_atomically(best, run.read_bytes())
    print(f"Saved {best}.")
    return True


def _holds(checkpoint: Path, model: nn.Module) -> bool:
    saved, state = Weights.read(checkpoint).state, state_of(model)
    return saved.keys() == state.keys() and all(saved[key].equal(state[key]) for key in state)


def _accuracy(checkpoint: Path) -> float:
    """NaN if the file does not say."""
    try:
        return float(torch.load(checkpoint, map_location="cpu", weights_only=True)["val_acc"])
    except Exception:
        return float("nan")
