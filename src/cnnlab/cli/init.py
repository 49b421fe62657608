"""`cnnlab init`"""

from pathlib import Path
from typing import Annotated

import typer


def init(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Start a course folder, with the six assignments and their solutions."""
    from cnnlab.course.template import init_course

    init_course(folder)
    print(f"Started a course in {folder}. It holds the solutions: keep it private from students.")
    print("Next, in that folder: `cnnlab data`, then `cnnlab release`.")
