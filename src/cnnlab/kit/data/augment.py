"""Transforms for a batch of N×C×H×W images. Each image gets random choices of its own."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional


def normalize(
    images: Tensor, mean: float | Sequence[float], std: float | Sequence[float]
) -> Tensor:
    """(images − mean) / std, with one value for all channels or one for each."""
    return (images - _per_channel(mean, images)).div_(_per_channel(std, images))


def random_flip(images: Tensor) -> Tensor:
    """Mirror about half of the images from left to right."""
    flipped = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(flipped, images.flip(-1), images)


def random_crop(images: Tensor, padding: int, mode: str = "constant") -> Tensor:
    """Shift by up to `padding` pixels each way. The gap is zero, or a mirror with "reflect"."""
    count, _, height, width = images.shape
    padded = functional.pad(images, [padding] * 4, mode=mode)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # N, C, top, left, H, W
    top, left = torch.randint(2 * padding + 1, (2, count), device=images.device)
    return windows[torch.arange(count, device=images.device), :, top, left].contiguous()


def random_affine(
    images: Tensor,
    degrees: float = 0.0,
    shift: float = 0.0,
    scale: tuple[float, float] = (1.0, 1.0),
    fill: float = 0.0,
) -> Tensor:
    """Rotate by up to ±`degrees`, zoom within `scale`, and move by up to ±`shift` of each side.

    Pixels that come from outside the image get the value `fill`.
    """
    count, _, height, width = images.shape
    turn, size, *moves = torch.rand(4, count, device=images.device, dtype=images.dtype)
    angle = (2 * turn - 1) * math.radians(degrees)
    zoom = scale[0] + size * (scale[1] - scale[0])
    cos, sin = angle.cos() / zoom, angle.sin() / zoom
    # The matrix maps output to input, in coordinates that run from −1 to 1 along each side.
    linear = torch.stack([cos, -sin * height / width, sin * width / height, cos], 1).view(-1, 2, 2)
    offset = (2 * torch.stack(moves, 1) - 1).unsqueeze(2) * 2 * shift
    matrix = torch.cat([linear, linear @ offset], 2)
    grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
    return functional.grid_sample(images - fill, grid, align_corners=False).add_(fill)


def _per_channel(values: float | Sequence[float], images: Tensor) -> Tensor:
    return _on_device(tuple(torch.as_tensor(values).flatten().tolist()), images.device)


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Cached, because each copy to a GPU would make the CPU wait for it."""
    return torch.tensor(values, dtype=torch.float32, device=device).view(-1, 1, 1)
