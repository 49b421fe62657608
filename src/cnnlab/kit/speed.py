"""Choosing a device, and running a model faster on it without changing the model's code."""

import copy
import ctypes
import platform
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Model = TypeVar("Model", bound=nn.Module)
TRIAL_IMAGES = 4
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names for two settings of malloc


def pick_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_fast_bf16(device: torch.device | str) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulated bfloat16 is slower than float32."""
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def use_channels_last(model: Model, example_batch: Tensor) -> Model:
    """Run the model's convolutions channels-last, if that gives the same outputs on the example.

    The change is made in place. The weights keep their layout, and all arithmetic its precision.
    """
    if not isinstance(model.forward, _FastForward) and _passes(
        _same_outputs_channels_last, model, example_batch
    ):
        model.forward = _FastForward(model, model.forward)
    return model


def accelerate(model: Model, example_batch: Tensor) -> Model:
    """Make training faster, in place: channels-last, and bfloat16 where the hardware has it.

    The weights, the outputs and everything in evaluation mode stay float32. A model that cannot
    run this way is left as it was. Call this once the model is on its device.
    """
    device = _device_of(model, example_batch)
    bf16 = has_fast_bf16(device)
    if device.type == "cpu":
        reuse_freed_memory()
    if bf16 or device.type == "cpu":  # on a GPU, channels-last pays only in half precision
        use_channels_last(model, example_batch)
    if bf16 and isinstance(model.forward, _FastForward):
        model.forward.train_in_bf16 = _passes(_trains_in_bf16, model, example_batch)
    return model


class _ChannelsLast(TorchFunctionMode):
    """Feeds convolutions channels-last, and lets `x.view(B, -1)` copy where it would then fail."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.conv2d and args and args[0].ndim == 4:
            args = (args[0].to(memory_format=torch.channels_last), *args[1:])
        elif func is Tensor.view and not args[0].is_contiguous():
            try:
                return func(*args, **kwargs)
            except RuntimeError:
                args = (args[0].contiguous(), *args[1:])
        return func(*args, **kwargs)


@dataclass(eq=False, repr=False)
class _FastForward:
    """Takes the place of one model's `forward`.

    A pair of hooks would leave autocast switched on when a student interrupts training, and a
    closure would tie a deep copy of the model to the original's weights.
    """

    model: nn.Module
    forward: Callable
    train_in_bf16: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as contexts:
            if self.train_in_bf16 and self.model.training:
                device = next(self.model.parameters()).device
                contexts.enter_context(torch.autocast(device.type, torch.bfloat16))
            contexts.enter_context(_ChannelsLast())
            output = self.forward(*args, **kwargs)
        if not isinstance(output, Tensor):
            return output
        return (output.float() if output.dtype == torch.bfloat16 else output).contiguous()


def reuse_freed_memory() -> None:
    """Stop glibc from returning each step's feature maps to the system, only to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 64 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 512 * 2**20)


def _device_of(model: nn.Module, example_batch: Tensor) -> torch.device:
    return next(model.parameters(), example_batch).device


def _passes(trial: Callable[[Any, Tensor], bool], model: nn.Module, example_batch: Tensor) -> bool:
    """Run a trial on a copy, so that batch-norm statistics and random streams are untouched."""
    device = _device_of(model, example_batch)
    gpus = [device] if device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus), torch.no_grad():
            return trial(copy.deepcopy(model), example_batch[:TRIAL_IMAGES].to(device))
    except Exception:  # if the model itself is at fault, its first real call will say so
        return False


def _same_outputs_channels_last(model: nn.Module, images: Tensor) -> bool:
    expected = model.eval()(images.clone())
    with _ChannelsLast():
        actual = model(images.clone())
    return bool((actual - expected).abs().max() <= 0.01 * expected.abs().max())


def _trains_in_bf16(model: Any, images: Tensor) -> bool:
    model.forward.train_in_bf16 = True
    return bool(model.train()(images.clone()).isfinite().all())
