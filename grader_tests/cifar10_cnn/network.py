"""Compare SmallCNN, on random weights, with the table of layers and with slips from it."""

import itertools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cnnlab.judge.api import CheckFailed, HiddenTrial, array, check, close
from cnnlab.kit.checks.probing import seeded

Weights = dict[str, tuple[Tensor, Tensor]]
CONVOLUTIONS = ("conv1", "conv2", "conv3", "conv4", "conv5")
POOLED = ("conv2", "conv4", "conv5")
ACTIVATED = (*CONVOLUTIONS, "fc1")
ENDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "": lambda logits: logits,
    "A softmax": lambda logits: logits.softmax(1),
    "A log-softmax": lambda logits: logits.log_softmax(1),
    "A ReLU": torch.relu,
    "A sigmoid": torch.sigmoid,
}


def draw_weights(classes: int, seed: int) -> Weights:
    """Each layer's (weight, bias), at a scale that keeps the signal alive to the last layer."""
    channels = itertools.pairwise([3, 32, 32, 64, 64, 128])
    shapes = [(out, into, 3, 3) for into, out in channels] + [(256, 2048), (classes, 256)]
    with seeded(seed):
        return {
            name: (nn.init.kaiming_uniform_(torch.empty(shape)), 0.1 * torch.randn(shape[0]))
            for name, shape in zip((*ACTIVATED, "fc2"), shapes, strict=True)
        }


def run_network(
    SmallCNN: Callable[..., nn.Module], images: Tensor, classes: int, seed: int
) -> dict[str, Any]:
    """No two layers have weights of one shape, so their names and order do not matter."""
    model = SmallCNN(num_classes=classes)
    given = {pair[0].shape: pair for pair in draw_weights(classes, seed).values()}
    shapes = [tuple(parameter.shape) for parameter in model.parameters()]
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.shape in given:
            weight, bias = given[layer.weight.shape]
            layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    outputs = []
    for training, dropout_seed in [(False, seed), (False, seed + 1), (True, seed)]:
        with seeded(dropout_seed):
            outputs.append(model.train(training)(images))
    return {
        "shapes": shapes,
        "outputs": outputs,
        "differentiable": getattr(outputs[-1], "requires_grad", False),
        "by_default": SmallCNN().eval()(images[:1]),
    }


def hidden_units(weights: Weights, images: Tensor, without_relu: Collection[str]) -> Tensor:
    """What reaches the dropout."""
    x = images
    for name in ACTIVATED:
        if name in CONVOLUTIONS:
            x = functional.conv2d(x, *weights[name], padding=1)
        else:
            x = functional.linear(x.flatten(1), *weights[name])
        x = x if name in without_relu else x.relu()
        x = functional.max_pool2d(x, 2) if name in POOLED else x
    return x


def same(found: np.ndarray, expected: Tensor) -> bool:
    return close(found, expected, rtol=1e-3, atol=1e-3)


@check("forward")
def forward(t: HiddenTrial) -> None:
    classes, seed = t.rng.randint(30, 40), t.rng.randrange(2**31)  # so some logits are negative
    images = torch.randn(t.rng.randint(2, 3), 3, 32, 32)
    seen = t.run(run_network, images=images, classes=classes, seed=seed)
    weights = draw_weights(classes, seed)
    t.require(
        sorted(seen["shapes"])
        == sorted(list(tensor.shape) for pair in weights.values() for tensor in pair),
        "The layers are not the given ones: leave `__init__` as it was handed out.",
    )
    what = f"The output for {len(images)} images and {classes} classes"
    first, second, training = (array(out, what, (len(images), classes)) for out in seen["outputs"])
    always_on = not close(first, second)
    with seeded(seed):
        mask = functional.dropout(torch.ones(len(images), 256), 0.5)

    def logits(hidden: Tensor, ending: str, *, dropout: bool) -> Tensor:
        x = hidden * mask if dropout else hidden
        return ENDINGS[ending](functional.linear(x, *weights["fc2"]))

    # The right network comes first, so the others cost nothing unless it does not fit.
    suspects = [(), *((name,) for name in ACTIVATED), POOLED, ("conv1", "conv3")]
    for without_relu in [*suspects, CONVOLUTIONS, ACTIVATED]:
        hidden = hidden_units(weights, images, without_relu)
        fitting = [end for end in ENDINGS if same(first, logits(hidden, end, dropout=always_on))]
        if fitting:
            break
    else:
        raise CheckFailed(
            "The outputs are not those of the network in the table. Compare the order of your "
            "layers, ReLUs, pools and dropout with it, one by one."
            + (" Dropout is also active in evaluation mode." if always_on else "")
        )

    ending = fitting[0]
    t.expect(not without_relu, f"A ReLU is missing after {', '.join(without_relu)}.", cost=0.4)
    t.expect(not ending, f"{ending} is applied to the logits. They should stay raw.", cost=0.4)
    t.expect(not always_on, "Dropout is active in evaluation mode.", cost=0.3)
    if same(training, logits(hidden, ending, dropout=False)):
        t.charge("Dropout is skipped: training mode gives the same output as evaluation.", 0.3)
    elif not same(training, logits(hidden, ending, dropout=True)):
        t.charge("Dropout should act once, with p = 0.5, at its place in the table.", 0.3)
    t.expect(seen["differentiable"], "No gradient can flow back from the logits.", cost=0.5)
    with t.part(0.2):
        array(seen["by_default"], "The output of SmallCNN() for one image", (1, 10))
