"""The weights file: a state dict, with a few images and the logits that it gave for them.

The logits show whether the weights still fit the code. The kit and the grader both read the file
through this module.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor, nn

from cnnlab.kit.checks.probing import seeded
from cnnlab.kit.files import replacing

FILE_NAME = "weights.pt"
SPARES = "spare-*.pt"
FORMAT = 1
WITNESS_IMAGES = 16
LOGIT_TOLERANCE = 0.005  # of the largest logit: far above the rounding between devices
WRAPPERS = ("_orig_mod", "module")  # what torch.compile and DataParallel put into the keys

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Weights:
    state: dict[str, Tensor]
    images: Tensor | None = None
    logits: Tensor | None = None
    quick: bool = False

    @classmethod
    def read(cls, file: Path | IO[bytes]) -> "Weights":
        """Read the kit's file, or a bare state dict or checkpoint that a student saved."""
        stored = torch.load(file, map_location="cpu", weights_only=True)
        if not isinstance(stored, Mapping):
            raise ValueError("it holds no state dict")
        state = stored.get("state_dict", stored.get("model_state_dict", stored))
        if not state or not all(isinstance(value, Tensor) for value in state.values()):
            raise ValueError("it holds no state dict")
        return cls(dict(state), stored.get("images"), stored.get("logits"), "quick" in stored)

    def write(self, path: Path) -> None:
        stored: dict[str, Any] = {"format": FORMAT, "state_dict": self.state}
        stored |= {"images": self.images, "logits": self.logits}
        if self.quick:
            stored["quick"] = True
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save(stored, file)

    def load_into(self, model: nn.Module) -> nn.Module:
        """Raises RuntimeError if the layers or their shapes differ."""
        own_keys = {_unwrapped(key): key for key in model.state_dict()}
        state = {own_keys.get(_unwrapped(key), key): value for key, value in self.state.items()}
        model.load_state_dict(state)
        return model.eval()


def spare_path(beside: Path) -> Path:
    """A free name for weights that are set aside."""
    names = (beside.with_name(SPARES.replace("*", str(number))) for number in itertools.count(1))
    return next(path for path in names if not path.exists())


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in WRAPPERS)


def state_of(model: nn.Module) -> dict[str, Tensor]:
    return {
        key: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, value in model.state_dict().items()
    }


def logits_for(
    model: nn.Module,
    transform: Transform,
    images: Tensor,
    device: torch.device,
    batch_size: int = 32,
) -> Tensor:
    """The model's float32 logits for uint8 images, in evaluation mode.

    Small batches stay in a CPU's cache. The seed makes a model that wrongly keeps its dropout on
    give the same logits each time.
    """
    model.eval()
    with seeded(0), torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        batches = (batch.to(device).float().div_(255) for batch in images.split(batch_size))
        return torch.cat([model(transform(batch)).float() for batch in batches]).cpu()


def same_logits(found: Tensor, stored: Tensor) -> bool:
    if found.shape != stored.shape:
        return False
    tolerance = LOGIT_TOLERANCE * max(1.0, stored.nan_to_num().abs().max().item())
    return torch.allclose(found, stored, rtol=0, atol=tolerance, equal_nan=True)
