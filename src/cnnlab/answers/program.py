"""The statements of a trusted notebook with a student's answers in it, and slices of them.

A probe needs a few names. Only the statements that lead to those names are run, so a long
experiment, a `!pip install` or a broken cell elsewhere costs nothing.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from cnnlab.answers.locate import Located
from cnnlab.answers.notebook import StudentCell
from cnnlab.answers.statements import ParsedCell, Statement, parse_cell
from cnnlab.course.assignment import Assignment

GIVEN_BY_THE_GRADER = {"lab", "get_ipython", "display", "input"}
OWN = "of your own"


@dataclass(frozen=True)
class Line:
    statement: Statement
    cell: int
    answer: str | None  # the grade_id of the answer cell that it is in
    own: bool  # the student added it outside the answer cells
    placeholder: bool


@dataclass
class Program:
    """`as_run` reads the notebook top to bottom. Otherwise the assignment's own cells prevail."""

    as_run: bool = False
    lines: list[Line] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)  # names lost to a syntax error
    notebook_only: set[str] = field(default_factory=set)
    homes: dict[str, str] = field(default_factory=dict)  # the answer that should define a name
    _touching: dict[str, list[int]] = field(default_factory=dict)

    def add(self, line: Line) -> None:
        statement = line.statement
        changed = set(statement.changes)
        if not statement.binds:  # a call such as `register(x)`, next to the function's definition
            for name in statement.uses_now:
                for earlier in (self.lines[i] for i in self._touching.get(name, [])[-1:]):
                    if earlier.cell == line.cell and earlier.statement.is_definition:
                        changed |= earlier.statement.changes_when_called - set(self.homes)
        # Calls on a module, like `torch.manual_seed(0)` or a patch to it, are not part of it.
        modules = {
            n
            for n in changed
            if any(self.lines[i].statement.module for i in self._touching.get(n, [])[-1:])
        }
        for name in statement.binds | (changed - modules):
            self._touching.setdefault(name, []).append(len(self.lines))
        self.lines.append(line)

    def slice(self, names: Iterable[str]) -> list[Line]:
        """The lines that `names` need, in an order in which they can run."""
        last_cell = self.lines[-1].cell if self.lines else 0
        pending = [i for name in names for i in self._sources(name, len(self.lines), last_cell)]
        first: dict[int, list[int]] = {}
        while pending:
            index = pending.pop()
            if index in first:
                continue
            line = self.lines[index]
            statement = line.statement
            first[index] = [i for name in statement.uses_now for i in self._sources(name, index)]
            horizon = last_cell if self.as_run else line.cell
            for name in statement.uses_later:
                pending += self._sources(name, len(self.lines), horizon)
            pending += first[index]
        return [self.lines[index] for index in _dependencies_first(first)]

    def keys(self, names: Iterable[str]) -> list[str]:
        return [line.statement.key for line in self.slice(names)]

    def lost_answers(self, names: Collection[str]) -> set[str]:
        """The answers that should define a name which the slice needs, and do not."""
        statements = [line.statement for line in self.slice(names)]
        needed = set(names).union(*(s.uses_now | s.uses_later for s in statements))
        missing = needed.difference(*(s.binds for s in statements))
        return {self.homes[name] for name in missing if name in self.homes}

    def _sources(self, name: str, before: int, up_to_cell: int | None = None) -> list[int]:
        """The lines that give `name` its value, as seen from a line or from the end of a cell."""
        if name in GIVEN_BY_THE_GRADER:
            return []
        lines = self.lines
        touching = [index for index in self._touching.get(name, []) if index != before]
        if not touching:
            return self._touching.get("*", [])
        if name in self.homes:
            touching = self._answer_lines(name, touching)
        seen = [
            i
            for i in touching
            if i < before and (up_to_cell is None or lines[i].cell <= up_to_cell)
        ]
        if not self.as_run and any(
            not lines[i].own and name in lines[i].statement.binds for i in seen
        ):
            seen = [index for index in seen if not lines[index].own]
        if not any(name in lines[index].statement.binds for index in seen):
            # Defined further down: the student ran the cells out of order.
            binder = next((i for i in touching if name in lines[i].statement.binds), None)
            seen = [
                i for i in touching if binder is not None and lines[i].cell == lines[binder].cell
            ]
            seen = (
                [i for i in seen if i < before or lines[i].cell != lines[before].cell]
                if before < len(lines)
                else seen
            )
        fresh = [
            i for i in seen if lines[i].statement.replaces and name in lines[i].statement.binds
        ]
        return [index for index in seen if index >= max(fresh, default=0)]

    def _answer_lines(self, name: str, touching: list[int]) -> list[int]:
        """A leftover stub never wins, and a typed constant gets no second guess."""
        real = [index for index in touching if not self.lines[index].placeholder]
        if not any(name in self.lines[index].statement.binds for index in real):
            return touching
        at_home = [index for index in real if self.lines[index].answer == self.homes[name]]
        binders = [
            self.lines[i].statement for i in at_home if name in self.lines[i].statement.binds
        ]
        return at_home if binders and not (self.as_run and binders[-1].is_definition) else real


def _dependencies_first(first: dict[int, list[int]]) -> list[int]:
    order: dict[int, None] = {}
    entered: set[int] = set()
    stack = sorted(first, reverse=True)
    while stack:
        index = stack[-1]
        if index in entered:
            order[stack.pop()] = None
        else:
            entered.add(index)
            stack += sorted(set(first[index]) - entered, reverse=True)
    return list(order)


def solution_program(assignment: Assignment) -> Program:
    answers = [cell.grade_id for cell in assignment.cells if cell.role == "answer"]
    return build_program(Located(assignment, []), solved=answers)


def build_program(located: Located, as_run: bool = False, solved: Collection[str] = ()) -> Program:
    """Put the student's answers into the assignment. Those in `solved` are the solution's."""
    program = Program(as_run)
    cells = located.assignment.cells
    given = {
        p: parse_cell(c.solved, "provided")
        for p, c in enumerate(cells)
        if c.role in ("provided", "test")
    }
    given_keys = {key for parsed in given.values() for key in parsed.keys}
    count = 0

    def add_own(found: Iterable[StudentCell], known: Collection[str] = ()) -> None:
        nonlocal count
        for cell in found:
            if cell.is_code:
                count += 1
                parsed = parse_cell(cell.source, OWN)
                _note_broken(program, parsed)
                for s in parsed.statements:
                    if s.key not in known and (s.is_cheap or s.key not in given_keys):
                        program.add(Line(s, count, None, True, s.is_stub))

    add_own(located.own_cells.get(-1, []))
    for position, cell in enumerate(cells):
        count += 1
        found = located.cell_for(position)
        if cell.role == "answer":
            solution, stub = (parse_cell(s, cell.label) for s in (cell.solved, cell.released))
            parsed = parse_cell(found.source, cell.label) if found else stub
            parsed = solution if cell.grade_id in solved else parsed
            _note_broken(program, parsed)
            for statement in solution.statements:
                program.homes.update(
                    dict.fromkeys(() if statement.module else statement.binds, cell.grade_id)
                )
            starter = set(stub.keys) - set(solution.keys)
            for s in parsed.statements:
                program.add(Line(s, count, cell.grade_id, False, s.is_stub or s.key in starter))
        elif position in given:
            for statement in given[position].statements:
                if statement.is_cheap or not (cell.notebook_only or cell.role == "test"):
                    program.add(Line(statement, count, None, False, False))
                else:
                    program.notebook_only |= statement.binds
            add_own([found] if found else [], known=given[position].keys)
        add_own(located.own_cells.get(position, []))
    return program


def _note_broken(program: Program, parsed: ParsedCell) -> None:
    if parsed.error:
        program.broken.update(dict.fromkeys(parsed.names_if_broken, parsed.error))
