"""The one job: a submission's files in, a result out. It writes nothing to the course."""

from collections.abc import Callable
from pathlib import Path

from cnnlab.answers.assemble import solution_program
from cnnlab.answers.locate import Located, squeezed
from cnnlab.answers.notebook import Unreadable
from cnnlab.answers.submission import Submission, open_submission
from cnnlab.course.digests import digest
from cnnlab.course.layout import Course
from cnnlab.course.results import Graded, Measurement, Result
from cnnlab.judge.hidden import build_assets, load_hidden
from cnnlab.judge.marker_files import marker_files
from cnnlab.judge.marker_view import marker_notebook
from cnnlab.judge.questions import score_questions
from cnnlab.judge.trial import Case, Runner
from cnnlab.kit.checks.trial import checks_in
from cnnlab.kit.errors import UserError

DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".pages", ".jpg", ".jpeg", ".heic")


class Grader:
    """Grades submissions to one assignment, one after another."""

    def __init__(self, course: Course, assignment: str, new_runner: Callable[[], Runner]) -> None:
        self.course, self.assignment = course, course.assignment(assignment)
        self.checks = checks_in(load_hidden(course, assignment))
        if missing := [q.id for q in self.assignment.autograded if q.id not in self.checks]:
            raise UserError(f"grader_tests/{assignment}.py has no check for {', '.join(missing)}.")
        build_assets(course, assignment)
        self.solution = solution_program(self.assignment)
        self.sandbox, self.solution_sandbox = new_runner(), new_runner()

    def grade(
        self, student: str, folder: Path, *, retrain: bool = False, only: list[str] | None = None
    ) -> Graded:
        """`only` limits the grading to some questions."""
        total = sum(question.points for question in self.assignment.autograded)
        result = Result(
            student=student, assignment=self.assignment.id, max_score=total, audited=retrain
        )
        submission = Submission(self.course.settings.limits)
        located = Located(self.assignment, [])
        try:
            with open_submission(folder, submission.limits) as submission:
                try:
                    located = submission.choose_notebook(self.assignment)
                    self._judge(result, submission, located, only)
                except Unreadable as cause:
                    result.reason = str(cause)
                files = {} if only else marker_files(submission, located)
        except Unreadable as cause:
            result.reason, files = str(cause), {}
        except UserError:
            raise  # the grader's own set-up is at fault, and no result must be written
        except Exception as error:  # one submission must never stop the class
            result.reason, files = f"The grader failed on this submission: {error!r:.300}.", {}
        finally:
            self.sandbox.close()
        result.notes, result.flags = submission.notes, submission.flags
        result.answer_digests = _answer_digests(located, result, files)
        notebook = marker_notebook(located, result, list(files))
        return Graded(result, notebook, files, _blank(located, submission))

    def _judge(
        self, result: Result, submission: Submission, located: Located, only: list[str] | None
    ) -> None:
        case = Case(
            self.course,
            result.student,
            submission,
            located,
            self.sandbox,
            self.solution_sandbox,
            self.solution,
            result.audited,
        )
        result.questions = score_questions(case, self.checks, only)
        if isinstance(case.measured, Measurement):
            result.measurement = case.measured


def _answer_digests(located: Located, result: Result, files: dict[str, bytes]) -> dict[str, str]:
    """For each question, a digest of the work that a person's mark on it would be for."""
    if result.reason is not None:  # a mark can only rest on the files themselves
        everything = digest(result.reason, sorted(files.items()))
        return {question.id: everything for question in located.assignment.questions}
    tasks = {cell.grade_id for cell in located.assignment.cells if not cell.is_solution}
    # A score also moves with what is outside the answer cells: the weights, or a helper.
    scores = {question.id: question.score for question in result.questions}
    digests = {}
    for question in located.assignment.questions:
        if question.manual and question.id in tasks:  # a task, such as the report, is all the work
            digests[question.id] = digest(located.work)
        else:
            cells = question.answers or (question.id,)
            work = [located.work.get(cell) for cell in cells]
            digests[question.id] = digest(work, scores.get(question.id))
    return digests


def _blank(located: Located, submission: Submission) -> frozenset[str]:
    """The written questions that are empty, with no sign that the answer is somewhere else."""
    cells = located.assignment.cells
    usual = (located.assignment.id, submission.notebook_name.stem)
    if any(name.stem not in usual for name in submission.with_suffix(*DOCUMENTS)):
        return frozenset()
    if any(not cell.is_code for own in located.own_cells.values() for cell in own):
        return frozenset()

    def is_typed_into(position: int) -> bool:
        found = located.cell_for(position)
        return bool(found and squeezed(found.source) != squeezed(cells[position].released))

    return frozenset(
        cell.grade_id
        for position, cell in enumerate(cells)
        if cell.role == "written" and cell.is_solution and cell.grade_id not in located.work
        if position in located.matches and not located.beside(position)
        if not is_typed_into(position + 1)
    )
