"""Task 9: the optimizer with its schedule, and the loop that keeps the best epoch."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from cnnlab.judge.api import HiddenTrial, array, check, close, number, show
from cnnlab.kit.history import HISTORY_KEYS

from ..shared.files import check_png
from .checkpoints import on_disk, require_keys

VAL_IMAGES = 20
BATCHES = 2  # in a training epoch
RATE, DECAY = 0.2, 0.8


def follow_schedule(make_optimizer: Callable[..., Any], epochs: int) -> dict[str, Any]:
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Linear(4, 10))
    optimizer, scheduler = make_optimizer(model, epochs)
    held = {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}
    rates = []
    for _ in range(epochs):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return {"rates": rates, "left_out": sum(id(p) not in held for p in model.parameters())}


@check("recipe")
def recipe(t: HiddenTrial) -> None:
    for epochs in (5, 10):
        seen = t.run(follow_schedule, epochs=epochs)
        rates = array(seen["rates"], "The learning rates", (epochs,))
        t.require(not seen["left_out"], "The optimizer does not hold the given model's parameters.")
        t.require(np.ptp(rates), "The scheduler never changes this optimizer's learning rate.")
        t.require(
            0 < rates[-1] <= 0.2001 * rates.max(),
            f"Over {epochs} epochs, the learning rate should end above 0 and at a fifth of its "
            f"highest value or less. It goes {show(1000 * rates)} (in thousandths).",
        )
    planned = number(t.value("EPOCHS"), "EPOCHS")
    t.expect(planned in range(5, 11), f"EPOCHS should be from 5 to 10, not {planned:g}.", cost=0.5)


def scripted_run(
    fit: Callable[..., Any], model: nn.Module, data: TensorDataset, script: list[int]
) -> dict[str, Any]:
    """Run `fit` where, after epoch e, the model gets script[e - 1] validation images right."""
    path, steps = Path("scripted.pt"), []
    path.unlink(missing_ok=True)
    weight = next(model.parameters())
    optimizer = torch.optim.SGD(model.parameters(), RATE)

    def note_step(*_: Any) -> None:
        rate = optimizer.param_groups[0]["lr"]
        steps.append({"rate": rate, "weight": weight.detach().clone(), "saved": path.exists()})

    class Scripted(DataLoader):  # names in a nested class body do not travel, hence the quotes
        def __iter__(self) -> "Iterator[tuple[Tensor, Tensor]]":  # type: ignore[override]
            right = script[(len(steps) // BATCHES - 1) % len(script)]
            # Loud inputs give the most accurate epochs the worst loss.
            images = data.tensors[0] * (50 if right == max(script) else 1)
            order = model(images).argsort()
            yield images, torch.cat([order[:right, -1], order[right:, 0]])

    optimizer.register_step_post_hook(note_step)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        history = fit(
            model,
            DataLoader(data, VAL_IMAGES // BATCHES),
            Scripted(data, VAL_IMAGES),
            nn.CrossEntropyLoss(label_smoothing=0.1),
            optimizer,
            torch.optim.lr_scheduler.ExponentialLR(optimizer, DECAY),
            path,
            {"epochs": len(script), "mean": 0.25, "std": 0.5, "batch_size": VAL_IMAGES // BATCHES},
            torch.device("cpu"),
        )
    return {
        "history": history,
        "steps": steps,
        "file": on_disk(path),
        "weight": weight,
        "printed": bool(printed.getvalue().strip()),
    }


@check("fit")
def fit(t: HiddenTrial) -> None:
    top = t.rng.randint(15, 18)
    script = [*t.rng.choice([[4], [4, 7]]), top, top, 6, t.rng.randint(10, 13), 9]
    inputs = {
        "model": nn.Sequential(nn.Flatten(), nn.Linear(16, 10, bias=False)),
        "data": TensorDataset(torch.randn(VAL_IMAGES, 1, 4, 4), torch.randint(10, (VAL_IMAGES,))),
        "script": script,
    }
    seen = t.run(scripted_run, **inputs)
    t.require(
        len(seen["steps"]) == BATCHES * len(script),
        f"config asked for {len(script)} epochs, but the given optimizer trained for "
        f"{len(seen['steps']) / BATCHES:g}.",
    )
    rates = [step["rate"] for step in seen["steps"]]
    on_schedule = t.expect(
        close(rates, RATE * DECAY ** (np.arange(len(rates)) // BATCHES)),
        "The scheduler is never stepped, so the learning rate stays constant."
        if len(set(rates)) == 1
        else "The scheduler should be stepped once for each epoch, after that epoch's training.",
        cost=0.25,
    )
    with t.part(0.3):
        expected = {"val_acc": np.array(script) / VAL_IMAGES}
        if on_schedule:
            expected = t.solution(scripted_run, **inputs)["history"]
        _judge_history(t, seen["history"], expected, len(script))
    with t.part(0.5):
        _judge_best(t, seen, script)
    t.expect(seen["printed"], "No line of progress is printed.", cost=0.1)
    check_png(t, "plots/training_curves.png", share=0.1)


def _judge_history(t: HiddenTrial, history: Any, expected: dict[str, Any], epochs: int) -> None:
    t.require(isinstance(history, dict), f"The history should be a dict, not {show(history)}.")
    for key in HISTORY_KEYS:
        t.require(key in history, f"The history has no {key!r}.")
        found = array(history[key], f"After {epochs} epochs, history[{key!r}]", (epochs,))
        t.require(
            close(found, expected.get(key, found), rtol=1e-3),
            f"history[{key!r}] does not hold that figure. Is it from the right loader, with the "
            "given criterion?",
        )


def _judge_best(t: HiddenTrial, seen: dict[str, Any], script: list[int]) -> None:
    stored = seen["file"]
    require_keys(t, stored, "the checkpoint at `path`")
    ends = [step["weight"] for step in seen["steps"][BATCHES - 1 :: BATCHES]]

    def epoch_of(weight: Any) -> int:
        return next((epoch for epoch, end in enumerate(ends, 1) if close(weight, end)), 0)

    state = stored["model_state_dict"]
    saved = epoch_of(state.get("1.weight") if isinstance(state, dict) else None)
    best, last = 1 + int(np.argmax(script)), len(script)
    claims_best = close(stored["val_acc"], max(script) / VAL_IMAGES)
    if saved == last and claims_best:
        t.charge(
            "The checkpoint has the best epoch's accuracy but the last epoch's weights. A state "
            "dict kept in a variable is a shallow copy, and goes on changing.",
            0.4,
        )
    elif saved == last:
        t.charge("The last epoch is saved as the best. Is the best accuracy carried along?", 0.4)
    elif saved == best + 1:
        t.charge("An epoch that only ties with the best one replaces its checkpoint.", 0.1)
    elif saved != best:
        t.charge(
            f"The validation accuracy was highest in epoch {best} of {last}, but the checkpoint "
            "holds other weights. Compare each epoch's accuracy with the best so far.",
            0.4,
        )
    else:
        t.expect(claims_best, "The checkpoint's `val_acc` is not that of its weights.", cost=0.1)
        t.expect(
            close(stored["epoch"], best),
            f"Epoch {best}, counted from 1, is saved as epoch {show(stored['epoch'])}.",
            cost=0.1,
        )
        t.expect(
            seen["steps"][BATCHES]["saved"],
            "There is no checkpoint after the first epoch, so a run that is cut off loses all.",
            cost=0.15,
        )
    config = stored["config"]
    t.expect(
        isinstance(config, dict) and close(config.get("mean"), 0.25),
        "The checkpoint does not hold the `config` that was given.",
        cost=0.1,
    )
    t.expect(
        epoch_of(seen["weight"]) in (best, saved),
        "The model does not end with its best weights. They are never restored, or are restored "
        "from a shallow copy that went on changing.",
        cost=0.3,
    )
