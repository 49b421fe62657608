"""Judge a function that trains or evaluates for one epoch, and name what is wrong with it.

The contract: it takes (model, loader, criterion), then the optimizer if it trains, then perhaps
the device. It returns (mean loss per sample, accuracy as a fraction), both from the forward pass
that precedes each batch's update.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from cnnlab.kit.checks import Answer, Trial, array, close, number, show

from .metrics import first_match

Mode = Literal["train", "evaluate"]
CLASSES = 10
IMAGE_SHAPE = (1, 4, 4)
PIXELS = 16
LEARNING_RATE = 0.02  # too small to change a prediction, so the accuracies stay as drawn
SMOOTHING = 0.1  # shows whether the given criterion is the one used


class Mistake(NamedTuple):
    topic: str
    message: str
    cost: float


def check_epochs(t: Trial, name: str, *modes: Mode, takes_device: bool = False) -> None:
    """Judge the function `name` in each mode. A mistake that shows in both is charged once."""
    charged: list[Mistake] = []
    for mode in modes:
        with t.part(1 / len(modes)):
            for mistake in _mistakes(t, name, mode == "train", takes_device):
                if all(mistake.topic != old.topic for old in charged):
                    if mistake.message not in t.messages:
                        t.charge(mistake.message, mistake.cost)
                    charged.append(mistake)


class Witness(nn.Module):
    """A linear classifier that notes the circumstances of each forward pass."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.linear = nn.Linear(PIXELS, CLASSES, bias=False)
        self.linear.weight = nn.Parameter(weight.clone())
        self.passes: list[dict[str, Any]] = []
        self.graphs: list[weakref.ref[Tensor]] = []

    def forward(self, images: Tensor) -> Tensor:
        logits = self.linear(images.flatten(1))
        self.passes.append(
            {
                "images": images.flatten(1).detach(),
                "logits": logits.detach().clone(),
                "training": self.linear.training,
                "gradients": logits.requires_grad,
                "old_graphs": sum(graph() is not None for graph in self.graphs),
            }
        )
        if logits.grad_fn is not None:  # the marker lives exactly as long as this batch's graph
            marker = logits.grad_fn.metadata["marker"] = torch.empty(0)
            self.graphs.append(weakref.ref(marker))
        return logits


def watch_epochs(
    function: Callable[..., Any],
    epochs: list[tuple[Tensor, Tensor]],
    weight: Tensor,
    batch_size: int,
    training: bool,
    takes_device: bool,
) -> list[dict[str, Any]]:
    """Call the function once for each (images, labels), with the model in the wrong mode."""
    reports, steps = [], []
    for images, labels in epochs:
        model = Witness(weight).train(not training)
        loader = DataLoader(TensorDataset(images, labels), batch_size)
        arguments: list[Any] = [model, loader, nn.CrossEntropyLoss(label_smoothing=SMOOTHING)]
        if training:
            arguments.append(torch.optim.SGD(model.parameters(), LEARNING_RATE))
            arguments[-1].register_step_post_hook(lambda *_: steps.append(1))
        if takes_device:
            arguments.append(torch.device("cpu"))
        result = function(*arguments)
        weight_after = model.linear.weight
        reports.append(
            {"result": result, "passes": model.passes, "weight": weight_after, "steps": len(steps)}
        )
        steps.clear()
    return reports


@dataclass(frozen=True)
class Epoch:
    """The data of one call, and the first forward pass that each of its batches had."""

    batches: list[tuple[Tensor, Tensor]]
    passes: list[dict[str, Any]]

    def losses(self, smoothing: float = SMOOTHING) -> list[Tensor]:
        return [
            functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
            for logits, labels in self._outputs()
        ]

    def hits(self) -> list[Tensor]:
        return [(logits.argmax(1) == labels).double() for logits, labels in self._outputs()]

    def _outputs(self) -> Iterator[tuple[Tensor, Tensor]]:
        for seen, (_, labels) in zip(self.passes, self.batches, strict=True):
            yield torch.tensor(array(seen["logits"], "The logits", (len(labels), CLASSES))), labels


def draw_epoch(t: Trial, batch_size: int, wrong_per_batch: int) -> tuple[Tensor, Tensor]:
    """Full batches with a few wrong predictions, and a short last one with one right."""
    full = t.rng.randint(4, 5) * batch_size
    place = torch.arange(full + t.rng.randint(3, 4))
    predictions = torch.randint(CLASSES, place.shape)
    images = 3.0 * functional.one_hot(predictions, PIXELS) + 0.5 * torch.rand(len(place), PIXELS)
    wrong = torch.where(place < full, place % batch_size < wrong_per_batch, place > full)
    labels = (predictions + wrong * torch.randint(1, CLASSES, place.shape)) % CLASSES
    return images.view(-1, *IMAGE_SHAPE), labels


def _mistakes(t: Trial, name: str, training: bool, takes_device: bool) -> Iterator[Mistake]:
    batch_size = t.rng.randint(7, 9)
    data = [draw_epoch(t, batch_size, wrong_per_batch) for wrong_per_batch in (1, 5)]
    weight = torch.eye(CLASSES, PIXELS) + 0.05 * torch.rand(CLASSES, PIXELS)
    reports = t.run(
        watch_epochs,
        function=Answer(name),
        epochs=data,
        weight=weight,
        batch_size=batch_size,
        training=training,
        takes_device=takes_device,
    )
    epochs = [
        _match_passes(t, name, images.split(batch_size), labels.split(batch_size), report)
        for (images, labels), report in zip(data, reports, strict=True)
    ]
    if training:
        yield from _training_mistakes(epochs[0], weight, reports[0])
    else:
        yield from _evaluation_mistakes(weight, reports[0])
    for call, (epoch, report) in enumerate(zip(epochs, reports, strict=True)):
        for mistake in _result_mistakes(name, epoch, report["result"]):
            yield Mistake(mistake.topic, NOT_RESET, 0.2) if call else mistake


def _match_passes(
    t: Trial, name: str, images: Sequence[Tensor], labels: Sequence[Tensor], report: dict[str, Any]
) -> Epoch:
    t.require(report["passes"], f"`{name}` never calls the model that it is given.")
    passes: list[dict[str, Any]] = [
        next((seen for seen in report["passes"] if close(seen["images"], batch.flatten(1))), {})
        for batch in images
    ]
    t.require(
        all(passes),
        f"The model saw {sum(map(bool, passes))} of the loader's {len(passes)} batches. It must "
        "see each as it comes, the short last one too. Is the `return` inside the loop?",
    )
    return Epoch(list(zip(images, labels, strict=True)), passes)


def _training_mistakes(epoch: Epoch, start: Tensor, report: dict[str, Any]) -> Iterator[Mistake]:
    if not all(seen["training"] for seen in epoch.passes):
        message = (
            "The model is not put back in training mode. After one validation pass, "
            "dropout would stay off for good."
        )
        yield Mistake("training mode", message, 0.25)
    if epoch.passes[-1]["old_graphs"] >= len(epoch.passes) - 1:
        message = (
            "The loss (or the logits) of each batch is kept with its graph attached, so memory "
            "grows all through the epoch. Keep the number only."
        )
        yield Mistake("graph", message, 0.15)
    if close(report["weight"], _trained(start, epoch)):
        return
    if close(report["weight"], start):
        message = (
            "The optimizer steps, but the weights do not change: there are no gradients at that "
            "moment. Is `backward` missing, or are they cleared before the step?"
            if report["steps"]
            else "The weights do not change: the optimizer never takes a step."
        )
        yield Mistake("update", message, 0.5)
    elif close(report["weight"], _trained(start, epoch, clear=False)):
        message = "The gradients are not cleared between batches (`zero_grad`), so they pile up."
        yield Mistake("update", message, 0.3)
    elif close(report["weight"], _trained(start, epoch, smoothing=0.0)):
        yield Mistake("update", OWN_CRITERION, 0.2)
    elif report["steps"] != len(epoch.batches):
        message = (
            f"The given optimizer should take one step for each batch. It took {report['steps']} "
            f"for {len(epoch.batches)} batches."
        )
        yield Mistake("update", message, 0.4)
    else:
        message = "A step does not follow the gradient of that batch's criterion(logits, labels)."
        yield Mistake("update", message, 0.4)


def _trained(
    start: Tensor, epoch: Epoch, *, clear: bool = True, smoothing: float = SMOOTHING
) -> Tensor:
    """The weight after an epoch of plain gradient descent, from the loss's known derivative."""
    weight, gradient = start, torch.zeros_like(start)
    for images, labels in epoch.batches:
        pixels = images.flatten(1)
        target = functional.one_hot(labels, CLASSES) * (1 - smoothing) + smoothing / CLASSES
        fresh = ((pixels @ weight.T).softmax(1) - target).T @ pixels / len(labels)
        gradient = fresh if clear else gradient + fresh
        weight = weight - LEARNING_RATE * gradient
    return weight


def _evaluation_mistakes(start: Tensor, report: dict[str, Any]) -> Iterator[Mistake]:
    if any(seen["training"] for seen in report["passes"]):
        message = "The model is not put in evaluation mode, so dropout stays on while it is scored."
        yield Mistake("evaluation mode", message, 0.25)
    if not close(report["weight"], start):
        yield Mistake("gradients", "Evaluation changes the model's weights.", 0.5)
    elif any(seen["gradients"] for seen in report["passes"]):
        message = "Gradients are left on during evaluation, which wastes time and memory."
        yield Mistake("gradients", message, 0.2)


OWN_CRITERION = "The loss does not come from the `criterion` that is passed in."
NOT_RESET = (
    "The first call gives the right figures, but a second does not: "
    "the counters are not reset at the start of each call."
)


def _result_mistakes(name: str, epoch: Epoch, result: Any) -> Iterator[Mistake]:
    if not isinstance(result, list) or len(result) != 2:
        result = array(result, f"The (loss, accuracy) pair from `{name}`", (2,))
    loss, accuracy = number(result[0], "The loss"), number(result[1], "The accuracy")
    losses, hits = epoch.losses(), epoch.hits()
    if close([accuracy, loss], [_mean(losses), _mean(hits)]):
        message = "The results are swapped: the loss comes first, and then the accuracy."
        yield from (Mistake(topic, message, 0.2) for topic in ("loss", "accuracy"))
        return
    percent = "The accuracy is a percentage. It should be a fraction from 0 to 1."
    for topic, found, values, special in [
        ("loss", loss, losses, {OWN_CRITERION: _mean(epoch.losses(smoothing=0.0))}),
        ("accuracy", accuracy, hits, {percent: 100 * _mean(hits)}),
    ]:
        if close(found, _mean(values)):
            continue
        if named := first_match(found, special | _wrong_averages(values)):
            yield Mistake(topic, named, 0.2)
        else:
            message = (
                f"The {topic} should be {show(_mean(values))}, the mean over all samples of what "
                f"each batch's first forward pass gave, but it is {show(found)}."
            )
            yield Mistake(topic, message, 0.3)


def _mean(batches: list[Tensor]) -> float:
    return torch.cat(batches).mean().item()


def _wrong_averages(batches: list[Tensor]) -> dict[str, float]:
    means = sum(batch.mean().item() for batch in batches)
    total, samples = torch.cat(batches).sum().item(), sum(map(len, batches))
    return {
        "A mean of batch means gives the short last batch too much weight. "
        "Every sample should count equally.": means / len(batches),
        "Batch means are added up and divided by the number of samples, "
        "but each is already a mean over its batch.": means / samples,
        "A total over samples is divided by the number of batches.": total / len(batches),
        "The last batch is counted as a full one, but it is shorter.": (
            total / (len(batches) * len(batches[0]))
        ),
        "The batch means are weighted as if every batch were full, but the last is shorter.": (
            means * len(batches[0]) / samples
        ),
        "A total is returned, not a mean.": total,
        "The sum of the batch means is returned, not a mean.": means,
        "A result is that of the last batch alone. Are the counters reset inside the loop?": (
            batches[-1].mean().item()
        ),
    }
