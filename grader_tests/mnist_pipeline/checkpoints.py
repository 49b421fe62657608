"""Task 8: a checkpoint that is written when, and only when, validation improves."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from cnnlab.judge.api import HiddenTrial, check, close, number, show

from ..shared.files import submitted

BEST = "checkpoints/best_model.pt"
KEYS = ("model_state_dict", "val_acc", "epoch", "config")
PICKLED = (
    "torch.load refuses {}: it holds a pickled module or another object, or is damaged. "
    "It should hold only tensors and plain values."
)


def read_checkpoint(content: bytes) -> Any:
    """What a safe load gives, or False if it fails."""
    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception:
        return False


def on_disk(path: Path) -> Any:
    return read_checkpoint(path.read_bytes()) if path.exists() else None


def outline(content: bytes) -> Any:
    """A checkpoint's keys, without its bulk."""
    stored = read_checkpoint(content)
    return dict.fromkeys(stored) if isinstance(stored, dict) else stored


def require_keys(t: HiddenTrial, stored: Any, what: str) -> None:
    t.require(stored is not None, f"{what.capitalize()} is never written.")
    t.require(stored is not False, PICKLED.format(what))
    missing = [key for key in KEYS if not isinstance(stored, dict) or key not in stored]
    t.require(not missing, f"These keys are missing from {what}: {', '.join(missing)}.")


def offer_models(save_if_better: Callable[..., Any], offers: list[tuple[Any, ...]]) -> Any:
    """For each call, what it returns and what the file then holds."""
    path = Path("offered.pt")
    path.unlink(missing_ok=True)
    return [(save_if_better(path, *offer), on_disk(path)) for offer in offers]


def _holds(stored: Any, model: nn.Module) -> bool:
    state = stored.get("model_state_dict") if isinstance(stored, dict) else None
    return isinstance(state, dict) and all(
        close(state.get(name), tensor) for name, tensor in model.state_dict().items()
    )


@check("checkpoint")
def checkpoint(t: HiddenTrial) -> None:
    low, middle, high = (n / 1000 for n in sorted(t.rng.sample(range(300, 990), 3)))
    models = [nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)) for _ in range(4)]
    config, epoch = {"batch_size": t.rng.randint(8, 99), "mean": low}, t.rng.randint(2, 9)
    scores = [(middle, low), (high, middle), (high, high), (low, high)]
    offers = [(models[i], *scores[i], epoch + i, config) for i in range(4)]
    returned, files = zip(*t.run(offer_models, offers=offers), strict=True)
    first, better, tie, worse = files

    require_keys(t, first, "the checkpoint of an improvement")
    t.expect(
        _holds(first, models[0]),
        "`model_state_dict` should hold all of the model's parameters and buffers, by name.",
        cost=0.4,
    )
    for key, value in [("val_acc", middle), ("epoch", epoch), ("config", config)]:
        t.expect(
            close(first[key], value) or (isinstance(first[key], dict) and first[key] == value),
            f"The checkpoint's `{key}` should be {show(value)}, not {show(first[key])}.",
            cost=0.15,
        )
    if _same(first, better):
        t.charge("A better model does not replace the checkpoint.", 0.4)
    if not _same(tie, worse):
        t.charge("A worse model replaces the checkpoint: the last epoch is saved as the best.", 0.5)
    elif not _same(better, tie):
        t.charge("A tie replaces the checkpoint. Only a higher accuracy should.", 0.15)
    with t.part(0.25):
        t.require(
            close([number(best, "The result") for best in returned], [middle, high, high, high]),
            "The result should be the best accuracy so far, whether or not the model is saved.",
        )
    with t.part(1 / 6):
        require_keys(t, t.run(outline, content=submitted(t, BEST)), BEST)


def _same(one: Any, other: Any) -> bool:
    """Whether two readings of the file are alike. Each offer has weights of its own."""
    return repr(one) == repr(other)
