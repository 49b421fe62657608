"""The sandbox policy for one assignment of a course. Importing this does not import torch."""

import re

from cnnlab.course.assignment import Assignment
from cnnlab.course.bundle import require_data
from cnnlab.course.layout import Course
from cnnlab.kit.data.cache import cache_folder, split_file
from cnnlab.sandbox.policy import Confinement, Policy

# Slow imports that the server does once, if the word on the left is in the assignment's answers.
WARM_IMPORTS = {
    "optimizer": "torch._dynamo",  # which the first optimizer and the FLOP counter import
    "build_model": "torch.utils.flop_counter",
    "transforms": "torchvision.transforms.v2",
    "v2": "torchvision.transforms.v2",
    "plt": "matplotlib.pyplot",
    "pd": "pandas",
    "Image": "PIL.Image",
    "tqdm": "tqdm.auto",
}


def policy_for(
    course: Course, assignment: Assignment, confinement: Confinement, device: str = "cpu"
) -> Policy:
    require_data(assignment)
    graded_code = " ".join(
        cell.source
        for cell in assignment.cells
        if cell.role == "answer" or (cell.role == "provided" and "def build_model" in cell.source)
    )
    words = set(re.findall(r"\w+", graded_code))
    assets = course.assets(assignment.id)
    return Policy(
        confinement,
        course.settings.limits,
        assets,
        device,
        readable=(assets, *(split_file(name, "train") for name in assignment.datasets)),
        hidden=(course.root, cache_folder()),
        warm_imports=tuple(module for word, module in WARM_IMPORTS.items() if word in words),
    )
