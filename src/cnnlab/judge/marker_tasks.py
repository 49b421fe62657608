"""Which work a person's marks are for, and which written answers need no marking."""

from cnnlab.answers.locate import Located, squeezed
from cnnlab.answers.submission import Submission
from cnnlab.course.digests import digest
from cnnlab.course.results import Result

DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".pages", ".jpg", ".jpeg", ".heic")


def answer_digests(located: Located, result: Result, files: dict[str, bytes]) -> dict[str, str]:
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


def blank_answers(located: Located, submission: Submission) -> frozenset[str]:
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
