"""`cnnlab accept`"""

from typing import Annotated

import typer

from cnnlab.cli.grade import AssignmentId


def accept(
    assignment: AssignmentId,
    students: Annotated[list[str], typer.Argument(help="The students whose work you looked at.")],
) -> None:
    """Release work that is held for review, with its scores as they stand.

    To correct a score, or to give one that the grader could not, use formgrader.
    """
    from cnnlab.course.layout import Course
    from cnnlab.grading import review

    course = Course.here()
    questions = course.assignment(assignment).autograded
    for student in students:
        result = review.accept(course, assignment, student)
        print(f"Accepted {student}." if result.accepted else f"{student} was not held.")
        known = {question.id for question in result.questions if question.score is not None}
        if unscored := [question.id for question in questions if question.id not in known]:
            print(f"  The grader gave no score for {', '.join(unscored)}: give one in formgrader.")
