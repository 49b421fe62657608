"""Put a student's answers and own cells into a fresh copy of the assignment, as a program."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from cnnlab.answers.locate import Located, asked_names
from cnnlab.answers.notebook import StudentCell
from cnnlab.answers.program import GIVEN_BY_THE_GRADER, Program
from cnnlab.answers.statements import ParsedCell, parse_cell
from cnnlab.course.assignment import Assignment, Cell


def solution_program(assignment: Assignment) -> Program:
    answers = [cell.grade_id for cell in assignment.cells if cell.role == "answer"]
    return build_program(Located(assignment, []), solved=answers)


def build_program(located: Located, as_run: bool = False, solved: Collection[str] = ()) -> Program:
    """The answers in `solved` are the solution's, and not the student's."""
    cells = located.assignment.cells
    given = [_parsed(cell) for cell in cells if cell.role in ("provided", "test")]
    copies = {s.key for parsed in given for s in parsed.statements if not s.is_cheap}
    graded = [cell for cell in cells if cell.role == "provided" and not cell.notebook_only]
    setup = {key for cell in graded for key in _parsed(cell).keys}
    assembly = _Assembly(Program(as_run, notebook_only=results_of_the_run(cells)), copies, setup)
    assembly.add_own(located.own_cells.get(-1, []))
    for position, cell in enumerate(cells):
        found = located.cell_for(position)
        if cell.role == "answer":
            source = found.source if found else cell.released
            assembly.add_answer(cell, cell.solved if cell.grade_id in solved else source)
        elif cell.role in ("provided", "test"):
            assembly.add_given(cell)
            if found and found.source != cell.solved:
                assembly.add_own([found], known=_parsed(cell).keys)
        assembly.add_own(located.own_cells.get(position, []))
    return assembly.program


def results_of_the_run(cells: list[Cell]) -> set[str]:
    """The names that only a run of the notebook gives a value: models, histories, the test set.

    Other names of notebook-only cells, such as a transform, are harmless, and answers may use them.
    """
    code = [(cell, s) for cell in cells if cell.is_code for s in _parsed(cell).statements]
    shown = [s for cell, s in code if cell.notebook_only and not s.is_definition and not s.module]
    graded = {name for cell, s in code if not cell.notebook_only or s.module for name in s.binds}
    costly = {"lab"}.union(
        *(s.binds for cell, s in code if s.is_definition or cell.role == "answer")
    )
    results: set[str] = set()
    while True:
        found = {
            name
            for s in shown
            if not s.replaces or s.changes or s.uses_now & (costly | results) or "'test'" in s.key
            for name in s.binds | s.changes
        }
        if found - graded <= results:
            return results - GIVEN_BY_THE_GRADER
        results |= found - graded


def _parsed(cell: Cell) -> ParsedCell:
    return parse_cell(cell.solved, "provided")


@dataclass
class _Assembly:
    program: Program
    copies: set[str]  # the assignment's own statements, which a student's copy must not repeat
    setup: set[str]  # but these are repeated after the student has redefined what they build on
    cells: int = field(default=0, init=False)

    def add_answer(self, cell: Cell, source: str) -> None:
        self.program.homes.update(dict.fromkeys(asked_names(cell), cell.grade_id))
        stub, solution = (parse_cell(text, cell.label) for text in (cell.released, cell.solved))
        starter = set(stub.keys) - set(solution.keys)
        for statement in self._next_cell(source, cell.label).statements:
            self.program.add(statement, self.cells, cell.grade_id, starter=statement.key in starter)

    def add_given(self, cell: Cell) -> None:
        self.cells += 1
        for statement in _parsed(cell).statements:
            if cell.role == "provided" and not cell.notebook_only:
                self.program.add(statement, self.cells)
            elif statement.replaces or statement.module:
                # Only to show something, a cell may rebind a name that answers need as it was.
                is_new = statement.module or not any(map(self.program.knows, statement.binds))
                if is_new and not (
                    statement.binds & self.program.notebook_only or statement.changes
                ):
                    self.program.add(statement, self.cells)

    def add_own(self, found: Iterable[StudentCell], known: Collection[str] = ()) -> None:
        for cell in found:
            for statement in (
                self._next_cell(cell.source, "of your own").statements if cell.is_code else ()
            ):
                is_new = statement.key not in known and statement.key not in self.copies
                if is_new or (statement.key in self.setup and self.program.follows_own(statement)):
                    self.program.add(statement, self.cells, own=True)

    def _next_cell(self, source: str, label: str) -> ParsedCell:
        self.cells += 1
        parsed = parse_cell(source, label)
        if parsed.error:
            self.program.broken.update(dict.fromkeys(parsed.names_if_broken, parsed.error))
        return parsed
