"""The conventional way to train SmallCNN: torchvision transforms, a DataLoader, float32.

The benchmark hands this file to nbgrader as a notebook, so it uses nothing of cnnlab but its data.
"""

import time
from typing import Any

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from cnnlab.kit.data.images import ImageSet, load

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)


class Pictures(Dataset[Any]):
    """As torchvision's CIFAR10: an array in memory, and a PIL image for each sample."""

    def __init__(self, data: ImageSet, augment: bool) -> None:
        self.pixels = data.images.permute(0, 2, 3, 1).contiguous().numpy()
        self.labels = data.labels.tolist()
        random = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip()]
        fixed = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        self.transform = transforms.Compose(random + fixed if augment else fixed)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


def loader(data: ImageSet, shuffle: bool = False, augment: bool = False) -> DataLoader[Any]:
    return DataLoader(Pictures(data, augment), 128, shuffle=shuffle, num_workers=2)


def small_cnn() -> nn.Module:
    def conv(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()]

    return nn.Sequential(
        *(*conv(3, 32), *conv(32, 32), nn.MaxPool2d(2)),
        *(*conv(32, 64), *conv(64, 64), nn.MaxPool2d(2)),
        *(*conv(64, 128), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(2048, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, 10)),
    )


def run_epoch(
    model: nn.Module, batches: Any, optimizer: torch.optim.Optimizer | None = None
) -> float:
    device, right = next(model.parameters()).device, 0
    model.train(optimizer is not None)
    with torch.set_grad_enabled(optimizer is not None):
        for images, labels in batches:
            logits, labels = model(images.to(device)), labels.to(device)
            if optimizer:
                optimizer.zero_grad()
                nn.functional.cross_entropy(logits, labels).backward()
                optimizer.step()
            right += (logits.argmax(1) == labels).sum().item()
    return right / len(batches.dataset)


def train_and_test() -> None:
    torch.manual_seed(42)
    train, validation = load("cifar10", "train").split(5000)
    model, loaders = small_cnn(), (loader(train, shuffle=True), loader(validation))
    optimizer, start = torch.optim.Adam(model.parameters(), 1e-3), time.perf_counter()
    for _ in range(10):
        run_epoch(model, loaders[0], optimizer)
        run_epoch(model, loaders[1])
    seconds = time.perf_counter() - start
    print(f"RESULT {seconds} {run_epoch(model, loader(load('cifar10', 'test')))}")


def load_and_test() -> None:
    model, state = small_cnn(), torch.load("weights.pt")["state_dict"]
    model.load_state_dict(dict(zip(model.state_dict(), state.values(), strict=True)))
    assert run_epoch(model, loader(load("cifar10", "test"))) > 0.7
