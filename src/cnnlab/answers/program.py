"""The statements of a notebook, and the slices of them that probes need.

A probe needs a few names. Only the statements that lead to those names are run, so a long
experiment, a `!pip install` or a broken cell elsewhere costs nothing.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from cnnlab.answers.notebook import Unreadable
from cnnlab.answers.statements import Statement

GIVEN_BY_THE_GRADER = {"lab", "get_ipython", "display", "input"}
THE_END = math.inf
MAX_STEPS = 1000  # statements that build one value: following them takes quadratic time


@dataclass(frozen=True, eq=False)
class Line:
    statement: Statement
    number: int
    cell: int
    answer: str | None  # the grade_id of the answer cell that it is in
    own: bool  # the student added it outside the answer cells
    placeholder: bool

    def binds(self, name: str) -> bool:
        return name in self.statement.binds


@dataclass
class Program:
    """`as_run` reads the notebook top to bottom. Otherwise the assignment's own cells prevail."""

    as_run: bool = False
    broken: dict[str, str] = field(default_factory=dict)  # names lost to a syntax error
    notebook_only: set[str] = field(default_factory=set)
    homes: dict[str, str] = field(default_factory=dict)  # the answer that should define a name
    _touching: dict[str, list[Line]] = field(default_factory=dict)
    _length: int = 0

    def add(
        self,
        statement: Statement,
        cell: int,
        answer: str | None = None,
        *,
        own: bool = False,
        starter: bool = False,
    ) -> None:
        self._length += 1
        line = Line(statement, self._length, cell, answer, own, starter or statement.is_stub)
        changed = set(statement.changes)
        if not statement.binds:  # a call such as `fill_table()`, in the cell that defines it
            for called in filter(None, map(self._latest, statement.uses_now)):
                if called.cell == cell and not called.statement.binds & self.homes.keys():
                    changed |= called.statement.changes_when_called
        for name in statement.binds | changed:
            # A call on a module, such as `torch.manual_seed(0)`, or a patch to it is left out.
            latest = self._latest(name)
            if line.binds(name) or not (latest and latest.statement.module):
                self._touching.setdefault(name, []).append(line)

    def slice(self, names: Iterable[str]) -> list[Line]:
        """The lines that `names` need, in an order in which they can run."""
        pending = [line for name in names for line in self._asked_for(name)]
        needs_first: dict[Line, list[Line]] = {}
        while pending:
            if (line := pending.pop()) in needs_first:
                continue
            statement, horizon = line.statement, THE_END if self.as_run else line.cell
            needs_first[line] = [
                s for name in statement.uses_now for s in self._sources(name, line)
            ]
            pending += needs_first[line]
            pending += (
                s for name in statement.uses_later for s in self._sources(name, None, horizon)
            )
        return _dependencies_first(needs_first)

    def keys(self, names: Iterable[str]) -> list[str]:
        return [line.statement.key for line in self.slice(names)]

    def answers_behind(self, names: Collection[str]) -> set[str]:
        """The answers that `names` rely on, even those that fail to define what they should."""
        lines = self.slice(names)
        needed = set(names).union(*(x.statement.uses_now | x.statement.uses_later for x in lines))
        present = {line.answer for line in lines if line.answer}
        return present | {self.homes[name] for name in needed if name in self.homes}

    def knows(self, name: str) -> bool:
        return name in self._touching

    def follows_own(self, statement: Statement) -> bool:
        """Whether it reads a name that the student's own code was the last to touch."""
        return any(line and line.own for line in map(self._latest, statement.uses_now))

    def _latest(self, name: str) -> Line | None:
        return self._touching[name][-1] if name in self._touching else None

    def _asked_for(self, name: str) -> list[Line]:
        """As `_sources`, but a typed constant gets no second guess in a later cell."""
        at_home = self._at_home(name)
        if at_home and at_home[-1].statement.is_cheap and not at_home[-1].statement.is_definition:
            return at_home[-1:]
        return self._sources(name)

    def _at_home(self, name: str) -> list[Line]:
        """The lines that touch `name` in its answer cell, if that cell really defines it."""
        lines = [
            x for x in self._touching.get(name, []) if x.answer and x.answer == self.homes.get(name)
        ]
        return lines if any(x.binds(name) and not x.placeholder for x in lines) else []

    def _sources(
        self, name: str, user: Line | None = None, up_to_cell: float = THE_END
    ) -> list[Line]:
        """The lines that give `name` its value, as seen from a line or from the end of a cell."""
        if name in GIVEN_BY_THE_GRADER:
            return []
        if name not in self._touching:
            return self._touching.get("*", [])
        if len(self._touching[name]) > MAX_STEPS:
            raise Unreadable(f"More than {MAX_STEPS:,} statements set or change `{name}`.")
        lines = (not self.as_run and self._at_home(name)) or self._touching[name]
        if name in self.homes and any(x.binds(name) and not x.placeholder for x in lines):
            lines = [x for x in lines if not x.placeholder]  # a leftover stub never wins
        seen = [x for x in lines if x.cell <= up_to_cell and (not user or x.number < user.number)]
        if not self.as_run and any(x.binds(name) and not x.own for x in seen):
            seen = [x for x in seen if not x.own]
        if not any(x.binds(name) for x in seen):  # the student ran the cells out of order
            above = set(seen)
            below = [x for x in lines if x not in above and (not user or x.cell > user.cell)]
            cell = next((x.cell for x in below if x.binds(name)), None)
            seen = [x for x in below if x.cell == cell]
        fresh = max((x.number for x in seen if x.binds(name) and x.statement.replaces), default=0)
        return [x for x in seen if x.number >= fresh]


def _dependencies_first(needs_first: dict[Line, list[Line]]) -> list[Line]:
    def last_first(lines: Iterable[Line]) -> list[Line]:
        return sorted(lines, key=lambda line: -line.number)

    order: dict[Line, None] = {}
    entered: set[Line] = set()
    stack = last_first(needs_first)
    while stack:
        if (line := stack[-1]) in entered:
            order[stack.pop()] = None
        else:
            entered.add(line)
            stack += last_first(set(needs_first[line]) - entered)
    return list(order)
