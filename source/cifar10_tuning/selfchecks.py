"""Self-checks for cifar10_tuning."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from cnnlab.kit.checks import Trial, array, check
from cnnlab.kit.checks.saved_weights import weights_are_ready

MAX_PARAMETERS = 15_000_000
MAX_FLOPS = 2_500_000_000


def size_and_logits(build_model, eval_transform):
    model = build_model().cpu().eval()
    with FlopCounterMode(display=False) as counter:
        logits = model(eval_transform(torch.rand(2, 3, 32, 32)))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return parameters, counter.get_total_flops() / 2, logits


@check("test_accuracy")
def final_model_can_be_graded(t: Trial) -> None:
    parameters, flops, logits = t.run(size_and_logits)
    array(logits, "The output for 2 images", (2, 10))
    t.require(
        parameters <= MAX_PARAMETERS,
        f"The model has {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
        "Look at the first linear layer, and at the widest convolutions.",
    )
    t.require(
        flops <= MAX_FLOPS,
        f"One image takes {flops / 1e9:.2f} GFLOP, and the limit is {MAX_FLOPS / 1e9}. "
        "Pool earlier, or make the first layers narrower.",
    )
    t.note(
        f"{parameters:,} parameters of the {MAX_PARAMETERS:,} allowed, and "
        f"{flops / 1e9:.3f} GFLOP an image of the {MAX_FLOPS / 1e9} allowed."
    )
    weights_are_ready(t)
