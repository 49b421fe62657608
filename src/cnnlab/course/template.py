"""Start a course folder from the one that ships with the package."""

import shutil
from pathlib import Path

import cnnlab
from cnnlab.course.digests import is_litter
from cnnlab.course.layout import Course
from cnnlab.kit.errors import UserError

PARTS = (
    *("source", "grader_tests", "solutions", "data_scripts", "autograded/README.md"),
    *("cnnlab.toml", "nbgrader_config.py", "environment.yml", ".gitignore"),
)


def template_folder() -> Path:
    """Inside the installed package, or the checkout itself where that is installed editable."""
    package = Path(cnnlab.__file__).parent
    return package / "template" if (package / "template").is_dir() else package.parent.parent


def init_course(folder: Path) -> Course:
    """Nothing that is already in the folder is ever overwritten."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file.")
    if clashes := [part for part in PARTS if (folder / part).exists()]:
        raise UserError(
            f"{folder} already has {clashes[0]}. Nothing was changed: choose a new folder."
        )
    for part in PARTS:
        source, target = template_folder() / part, folder / part
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(
                source,
                target,
                ignore=lambda _, names: [n for n in names if is_litter(n)],
                copy_function=shutil.copyfile,
            )
        else:
            shutil.copyfile(source, target)
    return Course(folder.resolve())
