"""`cnnlab gradescope`"""

from enum import StrEnum
from typing import Annotated

import typer

from cnnlab.cli.grade import AssignmentId


class Visibility(StrEnum):
    after_published = "after_published"
    after_due_date = "after_due_date"
    visible = "visible"
    hidden = "hidden"


def gradescope(
    assignment: AssignmentId,
    visibility: Annotated[
        Visibility, typer.Option(help="When students see each question's score and message.")
    ] = Visibility.after_published,
) -> None:
    """Write gradescope/<id>.zip, an autograder to upload there. It holds the solution."""
    from cnnlab.course.layout import Course
    from cnnlab.publish.gradescope.archive import write_autograder

    course = Course.here()
    source, path = course.assignment(assignment), course.root / "gradescope" / f"{assignment}.zip"
    write_autograder(course, source, visibility.value, path)
    points = source.autograded_points
    print(f"Wrote {path.relative_to(course.root)}. Set the autograder's points to {points:g}.")
