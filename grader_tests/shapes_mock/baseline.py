"""Section B: the network, the loops that validate it, and its accuracy on fresh pictures."""

import contextlib
import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from cnnlab.judge.api import HiddenTrial, TrainedModel, array, award_tiers, check, close, measure
from cnnlab.kit.history import HISTORY_KEYS

from ..shared.epochs import check_epochs
from .assets import held_out
from .drawing import CLASSES, SIDE

MAX_PARAMETERS = 500_000
# Names of autograd's steps, which are the same for modules and for functions.
ACTIVATION = re.compile(
    "elu|silu|mish|tanh|sigmoid|swish|soft|clamp|threshold|maximum|where", re.IGNORECASE
)
RESHAPING = re.compile("View|Reshape|Squeeze|Clone")

# No student has the fresh pictures, so there is no training on them to look for.
MODEL = TrainedModel(
    held_out=held_out,
    free_design=True,
    max_parameters=MAX_PARAMETERS,
    reported_tolerance=0.12,  # the notebook reports its best epoch, on only 400 pictures
)


def inspect_model(build_model: Callable[[], nn.Module], images: Tensor) -> dict[str, Any]:
    network, other = build_model(), build_model()
    training_logits = network.train()(images)
    logits = network.eval()(images)
    steps = [logits.grad_fn] if logits.grad_fn else []
    for step in steps:  # grows as it goes, from the output back to the input
        steps += [earlier for earlier, _ in step.next_functions if earlier and earlier not in steps]
    return {
        "training_logits": training_logits,
        "logits": logits,
        "again": network(images),
        "alone": network(images[:1]),
        "steps": [step.name() for step in steps],
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "shared": bool(set(network.parameters()) & set(other.parameters())),
    }


@check("model")
def model(t: HiddenTrial) -> None:
    size = t.rng.randint(2, 3)
    report = t.run(inspect_model, images=torch.randn(size, 1, SIDE, SIDE))
    logits = array(report["logits"], "The logits", (size, len(CLASSES)))
    array(report["training_logits"], "In training, the logits", logits.shape)
    steps = [step for step in report["steps"] if not RESHAPING.search(step)]
    t.require(any("Conv" in step for step in steps), "The logits pass through no convolution.")
    t.expect(
        report["parameters"] <= MAX_PARAMETERS,
        f"The network has {report['parameters']:,} parameters, more than {MAX_PARAMETERS:,}.",
        cost=0.5,
    )
    t.expect(
        not ACTIVATION.search(steps[0]),
        "The output goes through a softmax or another activation. It should be raw logits.",
        cost=1 / 3,
    )
    t.expect(
        any(map(ACTIVATION.search, steps[1:])),
        "There is no activation between the layers.",
        cost=1 / 3,
    )
    message = "In evaluation mode, the same batch gives different logits. Is dropout still active?"
    if t.expect(close(report["again"], logits), message, cost=1 / 3):
        t.expect(
            close(report["alone"], logits[:1], atol=1e-4),
            "A picture alone should give a (1, 5) batch with the same logits as among others.",
            cost=1 / 3,
        )
    message = "Two calls return the same layers, so a second run would not start from scratch."
    t.expect(not report["shared"], message, cost=1 / 3)


@check("one_pass")
def one_pass(t: HiddenTrial) -> None:
    check_epochs(t, "one_pass", "train", "evaluate")


def run_epoch(
    train_and_validate: Callable[..., Any], network: nn.Module, sets: list[TensorDataset]
) -> dict[str, Any]:
    history = {key: [0.5] for key in HISTORY_KEYS}
    optimizer = torch.optim.SGD(network.parameters(), lr=0.5)
    loaders = map(partial(DataLoader, batch_size=8), sets)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        result = train_and_validate(network, *loaders, nn.CrossEntropyLoss(), optimizer, history)
    return {
        "result": result,
        "history": history,
        "weight": network.weight,
        "printed": bool(printed.getvalue().strip()),
    }


def _noisy_points(count: int) -> TensorDataset:
    """Each point comes with two labels, so that no accuracy is 1, and hardly ever 0."""
    points = torch.randn(count // 2 + 1, 3).repeat_interleave(2, dim=0)[:count]
    return TensorDataset(points, torch.arange(count) % 2)


@check("epoch")
def epoch(t: HiddenTrial) -> None:
    network = nn.Linear(3, 2)
    inputs = {"network": network, "sets": [_noisy_points(23), _noisy_points(17)]}
    found, wanted = t.run(run_epoch, **inputs), t.solution(run_epoch, **inputs)
    t.require(not close(found["weight"], network.weight), "The model does not learn.")
    history, expected = found["history"], wanted["history"]
    if not close(found["weight"], wanted["weight"]):
        message = (
            "The model should learn from one pass over train_loader, and never from val_loader."
        )
        t.charge(message, 0.5)
        expected = {key: history.get(key) for key in HISTORY_KEYS}  # its figures differ for that
    lists = [history.get(key) for key in HISTORY_KEYS]
    if t.expect(
        all(isinstance(values, list) and len(values) == 2 for values in lists),
        "Each of the four lists in `history` should grow by one number.",
        cost=0.5,
    ):
        wrong = [key for key in HISTORY_KEYS if not close(history[key], expected[key])]
        t.expect(
            not wrong,
            f"The history gets wrong figures for {', '.join(wrong)}. Check which pass each comes "
            "from, and that validation follows training.",
            cost=0.5,
        )
        accuracies = [history["val_acc"][-1], wanted["result"]]
    else:
        accuracies = [wanted["result"]]
    t.expect(
        any(close(found["result"], value) for value in accuracies),
        "The function should return this epoch's validation accuracy.",
        cost=0.25,
    )
    t.expect(found["printed"], "No line of progress is printed.", cost=0.25)


@check("accuracy")
def accuracy(t: HiddenTrial) -> None:
    award_tiers(t, measure(t, MODEL).macro_accuracy)
