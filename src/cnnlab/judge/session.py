"""A grader with its own sandbox server, for callers that grade in this process."""

from collections.abc import Iterator
from contextlib import contextmanager

from cnnlab.course.layout import Course
from cnnlab.judge.job import Grader
from cnnlab.judge.sandboxing import policy_for
from cnnlab.sandbox.client import Sandbox
from cnnlab.sandbox.launcher import warm_server
from cnnlab.sandbox.policy import Confinement


@contextmanager
def open_grader(
    course: Course, assignment: str, confinement: Confinement, device: str = "cpu"
) -> Iterator[Grader]:
    with warm_server(
        policy_for(course, course.assignment(assignment), confinement, device)
    ) as launcher:
        grader = Grader(course, assignment, lambda: Sandbox(launcher))
        try:
            yield grader
        finally:
            grader.solution_sandbox.close()
