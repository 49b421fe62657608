"""One training epoch of SmallCNN on a GPU: the kit's loader against a DataLoader with 2 workers."""

import time
from typing import Any

import torch

from benchmarks.conventional import MEAN, STD, loader, run_epoch, small_cnn
from benchmarks.harness import heading, row
from cnnlab.kit.data.augment import normalize, random_crop, random_flip
from cnnlab.kit.data.images import load
from cnnlab.kit.data.loader import BatchLoader
from cnnlab.kit.speed import accelerate


def epoch_seconds(model: torch.nn.Module, batches: Any) -> float:
    """The faster of two epochs, as the first includes the warming up."""
    optimizer, times = torch.optim.Adam(model.parameters()), []
    for _ in range(2):
        start = time.perf_counter()
        run_epoch(model, batches, optimizer)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    data = load("cifar10", "train").split(5000)[0]
    heading(f"An epoch on {torch.cuda.get_device_name()}", "DataLoader", "cnnlab", "Ratio")
    transforms = {
        "Plain": lambda images: normalize(images, MEAN, STD),
        "Augmented": lambda images: normalize(random_flip(random_crop(images, 4)), MEAN, STD),
    }
    for name, transform in transforms.items():
        theirs = epoch_seconds(small_cnn().cuda(), loader(data, True, augment=name == "Augmented"))
        batches = BatchLoader(data, shuffle=True, transform=transform, device=torch.device("cuda"))
        ours = epoch_seconds(accelerate(small_cnn().cuda(), next(iter(batches))[0]), batches)
        row(name, f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
