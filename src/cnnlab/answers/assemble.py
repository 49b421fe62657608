"""Put a student's answers and own cells into a fresh copy of the assignment, as a program."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from cnnlab.answers.locate import Located, asked_names
from cnnlab.answers.notebook import StudentCell
from cnnlab.answers.program import Program
from cnnlab.answers.statements import ParsedCell, parse_cell
from cnnlab.course.assignment import Assignment, Cell


def solution_program(assignment: Assignment) -> Program:
    answers = [cell.grade_id for cell in assignment.cells if cell.role == "answer"]
    return build_program(Located(assignment, []), solved=answers)


def build_program(located: Located, as_run: bool = False, solved: Collection[str] = ()) -> Program:
    """The answers in `solved` are the solution's, and not the student's."""
    cells = located.assignment.cells
    given = [_parsed(cell) for cell in cells if cell.role in ("provided", "test")]
    costly = {s.key for parsed in given for s in parsed.statements if not s.is_cheap}
    assembly = _Assembly(Program(as_run), costly)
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


def _parsed(cell: Cell) -> ParsedCell:
    return parse_cell(cell.solved, "provided")


@dataclass
class _Assembly:
    program: Program
    costly: set[str]  # the assignment's own statements, which a copy must not run a second time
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
            if statement.is_cheap or not (cell.notebook_only or cell.role == "test"):
                self.program.add(statement, self.cells)
            else:
                self.program.notebook_only |= statement.binds

    def add_own(self, found: Iterable[StudentCell], known: Collection[str] = ()) -> None:
        for cell in found:
            for statement in (
                self._next_cell(cell.source, "of your own").statements if cell.is_code else ()
            ):
                if statement.key not in known and statement.key not in self.costly:
                    self.program.add(statement, self.cells, own=True)

    def _next_cell(self, source: str, label: str) -> ParsedCell:
        self.cells += 1
        parsed = parse_cell(source, label)
        if parsed.error:
            self.program.broken.update(dict.fromkeys(parsed.names_if_broken, parsed.error))
        return parsed
