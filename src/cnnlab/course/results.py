"""result.json: what the grader found in one submission."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError, computed_field

from cnnlab.course.feedback_files import withdraw_feedback
from cnnlab.course.layout import Course
from cnnlab.kit.files import write_atomically

FILE_NAME = "result.json"
MARKER_ONLY = "marker-only"  # the tag of cells in an autograded notebook that feedback leaves out

Status = Literal["graded", "needs_review", "unreadable"]


class QuestionResult(BaseModel):
    id: str
    score: float | None  # None: only a person can decide
    max_score: float
    message: str = ""  # for the student
    mistakes: list[str] = []  # the message's parts, one for each thing that cost points


class Flag(BaseModel):
    """Why a person must look. The evidence is for the instructor, and may name a classmate."""

    kind: str
    evidence: str


class Measurement(BaseModel):
    """What the grader measured on held-out images. Accuracies are fractions."""

    accuracy: float
    macro_accuracy: float
    classes: list[str]
    confusion: list[list[int]]  # true classes are rows
    origin: Literal["weights", "retrained"]
    parameters: int
    flops_per_image: int
    reported_accuracy: float | None = None
    retrained_accuracy: float | None = None
    weights_digest: str | None = None  # set where honest students' weights would differ


class Result(BaseModel):
    format: Literal[1] = 1
    student: str
    assignment: str
    max_score: float
    questions: list[QuestionResult] = []
    flags: list[Flag] = []
    reason: str | None = None  # why the submission is unreadable
    notes: list[str] = []  # what was recovered or done differently; safe to show the student
    measurement: Measurement | None = None
    accepted: bool = False  # the instructor has looked at the flags or the unreadable work
    audited: bool = False  # graded with --retrain
    sandboxed: bool = True
    answer_digests: dict[str, str] = {}  # by question, of the work that a mark on it is for
    submission_digest: str = ""
    grader_digest: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        if self.reason is not None:
            return "unreadable"
        return "needs_review" if self.flags and not self.accepted else "graded"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score(self) -> float | None:
        """The sum of the question scores that are known."""
        if self.reason is not None:
            return None
        return round(sum(question.score or 0.0 for question in self.questions), 2)


@dataclass(frozen=True)
class Graded:
    """All that the grading of one submission produces."""

    result: Result
    notebook: str  # what formgrader shows, as JSON
    files: dict[str, bytes] = field(default_factory=dict)  # the student's PDF and plots
    blank: frozenset[str] = frozenset()  # the written questions that were plainly left empty


def result_path(course: Course, student: str, assignment: str) -> Path:
    return course.autograded(student, assignment) / FILE_NAME


def read_result(course: Course, student: str, assignment: str) -> Result | None:
    """None if the submission has no usable result, and so is still to be graded."""
    try:
        return Result.model_validate_json(result_path(course, student, assignment).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_result(course: Course, result: Result) -> None:
    if result != read_result(course, result.student, result.assignment):
        withdraw_feedback(course, result.student, result.assignment)
    path = result_path(course, result.student, result.assignment)
    write_atomically(path, result.model_dump_json(indent=1) + "\n")
