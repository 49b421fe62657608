"""Digests that tell whether a stored result still describes the submission and the grader."""

import ast
import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from cnnlab import __version__
from cnnlab.course.assignment import Assignment
from cnnlab.course.layout import Course
from cnnlab.kit.errors import UserError
from cnnlab.kit.files import MB

LITTER = {"__MACOSX", ".DS_Store", ".ipynb_checkpoints", "__pycache__", ".git", ".venv"}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def is_litter(name: str) -> bool:
    return name in LITTER or name.startswith("._")


def plain_files(folder: Path) -> Iterator[Path]:
    """The regular files below a folder, in a fixed order. Links are never followed."""
    pending = [] if folder.is_symlink() or not folder.is_dir() else [folder]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            if is_litter(path.name) or path.is_symlink():
                continue
            if path.is_dir():
                pending.append(path)
            elif path.is_file():
                yield path


def submission_digest(course: Course, student: str, assignment: str) -> str:
    folder, limits = course.submitted(student, assignment), course.settings.limits
    entries, room = [], limits.archive_mb * MB
    try:
        paths = list(itertools.islice(plain_files(folder), limits.archive_entries + 1))
    except OSError as error:  # a folder that cannot be listed: its result will say so
        return digest(error.errno)
    for path in paths:
        try:
            size = path.stat().st_size
            room -= size
            # The grader refuses a submission past the limits, so its bytes do not matter.
            content = _file_digest(path) if room >= 0 else str(size)
        except OSError as error:
            content = str(error.errno)
        entries.append((path.relative_to(folder).as_posix(), content))
    return digest(entries)


def checks_digest(course: Course, assignment: str) -> str:
    """Covers the assignment's hidden checks, and the modules of grader_tests/ that they import."""
    root = course.root / "grader_tests"
    pending = [root / f"{assignment}.py", *(root / assignment).rglob("*.py")]
    found: dict[str, str] = {}
    while pending:
        path = pending.pop()
        name = path.relative_to(course.root).as_posix()
        if name not in found and path.is_file():
            found[name] = _file_digest(path)
            pending += _relative_imports(path)
    return digest(sorted(found.items()))


def grader_digest(course: Course, assignment: Assignment) -> str:
    """Covers all that can change a score, apart from the submission itself."""
    return digest(
        __version__,
        course.secret,
        assignment.cells,
        checks_digest(course, assignment.id),
        course.settings.limits.model_dump(),
        course.settings.of(assignment.id).model_dump(include={"tiers"}),
    )


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _relative_imports(path: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in [module, *(module / alias.name for alias in node.names)]:
                yield from (target.with_suffix(".py"), target / "__init__.py")
