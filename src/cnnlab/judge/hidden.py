"""Load an assignment's hidden checks from the course's grader_tests/, and build its assets."""

import importlib
import shutil
import sys
import types
from pathlib import Path

import cloudpickle
from filelock import FileLock

from cnnlab.course.digests import checks_digest, digest
from cnnlab.course.layout import Course
from cnnlab.kit.errors import UserError


def load_hidden(course: Course, assignment: str) -> types.ModuleType:
    # A name of its own for each course and version lets one process serve several.
    package = f"grader_tests_{digest(course.root, checks_digest(course, assignment))}"
    if package not in sys.modules:
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str(course.root / "grader_tests")]
        # The sandbox cannot read these files, so a probe travels as code and not as a name.
        cloudpickle.register_pickle_by_value(sys.modules[package])
    importlib.invalidate_caches()
    try:
        return importlib.import_module(f"{package}.{assignment}")
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".replace(package, "grader_tests")
        raise UserError(f"grader_tests/{assignment}.py cannot be loaded. {cause}") from error


def build_assets(course: Course, assignment: str) -> Path:
    """What the checks' `make_assets` writes, made again only when the checks change."""
    make_assets = getattr(load_hidden(course, assignment), "make_assets", None)
    folder, version = course.assets(assignment), checks_digest(course, assignment)
    stamp = folder.with_suffix(".version")
    with FileLock(folder.with_suffix(".lock")):
        if not stamp.is_file() or stamp.read_text() != version:
            stamp.unlink(missing_ok=True)
            for old in folder.iterdir():  # the folder itself stays: a sandbox may have rights to it
                shutil.rmtree(old) if old.is_dir() else old.unlink()
            if make_assets:
                make_assets(folder)
            stamp.write_text(version)
    return folder
