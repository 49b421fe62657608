"""Speeding a model up changes nothing that its author can rely on."""

import copy

import pytest
import torch
from torch import nn

from cnnlab.kit import speed


class Student(nn.Module):
    def __init__(self, channels=3, meddle=None):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4)
        self.dropout, self.head = nn.Dropout(), nn.Linear(4 * 6 * 6, 10)
        self.meddle = meddle

    def forward(self, x):
        self.maps = x = self.norm(self.conv(x)).relu()
        if self.meddle:
            self.meddle(x)
        return self.head(self.dropout(x.view(x.size(0), -1)))


@pytest.fixture(autouse=True)
def with_bf16(monkeypatch):
    monkeypatch.setattr(speed, "has_fast_bf16", lambda device: True)
    torch.manual_seed(0)


@pytest.fixture
def batch():
    return torch.randn(6, 3, 8, 8)


@pytest.mark.parametrize("channels", [1, 3])
def test_training_is_bf16_and_channels_last_even_with_view(channels):
    batch = torch.randn(6, channels, 8, 8)
    model = speed.accelerate(Student(channels), batch)
    logits = model(batch)
    logits.sum().backward()
    assert (model.maps.dtype, model.maps.stride(1)) == (torch.bfloat16, 1)
    assert logits.dtype == torch.float32
    assert all(p.is_contiguous() and p.grad.is_contiguous() for p in model.parameters())


def test_no_bf16_without_the_instructions(batch, monkeypatch):
    monkeypatch.setattr(speed, "has_fast_bf16", lambda device: False)
    model = speed.accelerate(Student(), batch)
    model(batch)
    assert (model.maps.dtype, model.maps.stride(1)) == (torch.float32, 1)


def test_state_randomness_and_evaluation_are_untouched(batch):
    model = Student()
    original, random_state = copy.deepcopy(model), torch.get_rng_state()
    assert speed.accelerate(speed.accelerate(model, batch), batch) is model
    assert type(model) is Student and model.training
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(model.state_dict(), original.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(model.eval()(batch), original.eval()(batch))


def test_a_deep_copy_uses_its_own_weights(batch):
    model = speed.accelerate(Student(), batch)
    twin = copy.deepcopy(model)
    twin(batch).sum().backward()
    assert twin.maps.dtype == torch.bfloat16
    assert twin.head.weight.grad is not None and model.head.weight.grad is None


def test_an_interrupt_leaves_nothing_switched_on(batch):
    def interrupt(_):
        raise KeyboardInterrupt

    model = speed.accelerate(Student(), batch)
    model.meddle = interrupt
    with pytest.raises(KeyboardInterrupt):
        model(batch)
    maps = model.conv(batch)
    assert maps.dtype == torch.float32 and maps.is_contiguous()


def test_a_model_that_writes_through_a_view_is_left_alone(batch):
    model = Student(meddle=lambda x: x.view(-1).mul_(3)).eval().requires_grad_(False)
    expected = model(batch)
    assert torch.equal(speed.use_channels_last(model, batch)(batch), expected)


def test_a_model_that_needs_float32_keeps_it(batch):
    model = speed.accelerate(Student(meddle=lambda x: x.detach().numpy()), batch)
    model(batch)
    assert (model.maps.dtype, model.maps.stride(1)) == (torch.float32, 1)
