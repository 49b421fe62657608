"""Image sets, the batch loader and the batch transforms."""

import pytest
import torch
from torch.nn import functional
from torch.utils.data import DataLoader

from cnnlab.kit.data.augment import normalize, random_affine, random_crop, random_flip
from cnnlab.kit.data.images import ImageSet
from cnnlab.kit.data.loader import BatchLoader
from cnnlab.kit.errors import UserError


@pytest.fixture
def numbered():
    """Ten images whose label is their position."""
    torch.manual_seed(0)
    images = torch.randint(256, (10, 3, 6, 8), dtype=torch.uint8)
    return ImageSet(images, torch.arange(10), tuple("0123456789"))


def test_a_split_is_the_same_everywhere(numbered):
    train, validation = numbered.split(3)
    assert validation.labels.tolist() == [8, 1, 5]
    assert train.labels.tolist() == [0, 7, 2, 9, 4, 3, 6]
    assert torch.equal(train.images, numbered.images[train.labels])
    assert numbered.split(3, seed=1)[1].labels.tolist() != [8, 1, 5]


@pytest.mark.parametrize(
    "indices", [[1, 2], (1, 2), range(1, 3), slice(1, 3), torch.tensor([1, 2])]
)
def test_subset(numbered, indices):
    assert numbered.subset(indices).labels.tolist() == [1, 2]


def test_bad_arguments_are_explained(numbered):
    for size in (0.1, 10):
        with pytest.raises(UserError, match="number of images"):
            numbered.split(size)
    with pytest.raises(UserError, match="uint8"):
        ImageSet(numbered.images.float(), numbered.labels, numbered.classes)
    with pytest.raises(UserError, match="as many labels"):
        ImageSet(numbered.images, numbered.labels[1:], numbered.classes)
    with pytest.raises(UserError, match="batch size"):
        BatchLoader(numbered, 0)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [4, 5, 11])
def test_batches_equal_a_dataloaders(numbered, size, drop_last):
    ours = BatchLoader(numbered, size, drop_last=drop_last)
    theirs = DataLoader(numbered, size, drop_last=drop_last)
    assert len(ours) == len(theirs)
    for (images, labels), (their_images, their_labels) in zip(ours, theirs, strict=True):
        assert torch.equal(images, their_images / 255)
        assert torch.equal(labels, their_labels)


def test_shuffling_follows_the_seed_and_keeps_pairs(numbered):
    loader = BatchLoader(numbered, 10, shuffle=True, transform=lambda x: x.mul_(255).round().mT)
    torch.manual_seed(1)
    [(images, first)], [(_, second)] = loader, loader
    torch.manual_seed(1)
    assert next(iter(loader))[1].tolist() == first.tolist() != second.tolist()
    assert images.is_contiguous()
    assert torch.equal(images.mT, numbered.images[first].float())


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_crops_cover_every_offset(numbered, mode):
    image = numbered.images[:1].float()
    padded = functional.pad(image, [1] * 4, mode=mode)[0]
    windows = torch.stack([padded[:, y : y + 6, x : x + 8] for y in range(3) for x in range(3)])
    crops = random_crop(image.expand(99, -1, -1, -1), 1, mode)
    assert torch.equal(crops.unique(dim=0), windows.unique(dim=0))


def test_about_half_are_flipped(numbered):
    images = numbered.images[:1].expand(200, -1, -1, -1)
    result = random_flip(images)
    flipped = (result == images.flip(-1)).flatten(1).all(1)
    assert 70 < flipped.sum() < 130
    assert torch.equal(result[~flipped], images[~flipped])


def dot_positions(**ranges):
    """Where a dot 8 pixels right of the centre of a wide image lands, as complex numbers."""
    torch.manual_seed(0)
    images = torch.zeros(200, 1, 25, 41)
    images[:, 0, 11:14, 27:30] = 1
    moved = random_affine(images, **ranges)[:, 0]
    places = (torch.arange(41) - 20) + 1j * (torch.arange(25)[:, None] - 12)
    return (moved * places).sum((1, 2)) / moved.sum((1, 2))


def test_affine_transforms_fill_their_ranges():
    turned = dot_positions(degrees=30)
    assert turned.abs().tolist() == pytest.approx([8] * 200, abs=0.1)
    assert torch.stack(turned.angle().rad2deg().aminmax()) == pytest.approx([-30, 30], abs=1)
    zoomed = dot_positions(scale=(1.0, 1.5)).real
    assert torch.stack(zoomed.aminmax()) == pytest.approx([8, 12], abs=0.2)
    shifted = dot_positions(shift=0.2) - 8
    assert [shifted.real.max(), shifted.imag.min()] == pytest.approx([8.2, -5], abs=0.3)


def test_affine_fills_the_corners():
    assert torch.allclose(random_affine(torch.ones(4, 1, 8, 8), 45, fill=1), torch.tensor(1.0))


def test_normalize():
    images = torch.ones(1, 2, 1, 1)
    assert normalize(images, (0.5, 0), torch.tensor([0.25, 2])).flatten().tolist() == [2, 0.5]
    assert normalize(images, 0.5, 0.5).flatten().tolist() == [1, 1]
    assert images.flatten().tolist() == [1, 1]
