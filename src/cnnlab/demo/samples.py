"""A Canvas download of sample work: right, partly right, untouched and damaged."""

import copy
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cnnlab.course.assignment import Assignment
from cnnlab.course.layout import Course
from cnnlab.kit.errors import UserError

# For each sample student, the edits to the solution that make their mistakes.
MISTAKES = {
    "conv_arithmetic": {
        "padding": [("2 * padding", "padding")],
        "no floor": [(") // stride", ") / stride"), ("** 2 + 1)", "** 2)")],
        "no bias": [("** 2 + 1)", "** 2)")],
        "endless loop": [("    total = kernel_size - 1", "    while True:\n        total = 0")],
    },
    "cifar10_cnn": {
        "no zero_grad": [("optimizer.zero_grad()", "pass")],
        "transposed": [("cm[label, pred]", "cm[pred, label]")],
        "stale weights": [("return self.fc2(x)", "return self.fc2(x).softmax(1)")],
    },
}


def write_download(course: Course, assignment: Assignment, path: Path) -> dict[str, str]:
    """Returns each sample's name by its Canvas id."""
    weights = course.solution(assignment.id) / "weights.pt"
    names = {}
    with zipfile.ZipFile(path, "w") as download:
        for name, filename, content in _samples(assignment):
            user = name.replace(" ", "").replace("_", "")
            canvas_id = str(int.from_bytes(user.encode()) % 9973)
            names[canvas_id] = f"Sample, {name}"
            prefix = f"sample{user}_{canvas_id}"
            download.writestr(f"{prefix}_1_{filename}", content)
            if weights.is_file() and name != "untouched":
                download.write(weights, f"{prefix}_2_weights.pt")
    return names


def _samples(assignment: Assignment) -> Iterator[tuple[str, str, str]]:
    filename = f"{assignment.id}.ipynb"
    solved = [cell.solved for cell in assignment.cells]
    yield "all right", filename, _notebook(assignment, solved)
    for name, edits in MISTAKES[assignment.id].items():
        sources = solved
        for old, new in edits:
            if not any(old in source for source in sources):
                raise UserError(f"The demo's sample no longer fits {assignment.id}: {old!r}")
            pairs = zip(sources, assignment.cells, strict=True)
            sources = [s.replace(old, new) if c.role == "answer" else s for s, c in pairs]
        yield name, filename, _notebook(assignment, sources)
    yield "untouched", filename, _notebook(assignment, [c.released for c in assignment.cells])
    yield "no metadata", f"Copy of {filename}", _notebook(assignment, solved, bare=True)
    yield "cut short", filename, _notebook(assignment, solved)[:4000]


def _notebook(assignment: Assignment, sources: list[str], bare: bool = False) -> str:
    notebook = copy.deepcopy(assignment.notebook)
    for cell, source in zip(notebook["cells"], sources, strict=True):
        cell["source"] = source
        if bare:
            cell["metadata"] = {}
            del cell["id"]
    return json.dumps(notebook, indent=1)
