"""Rebuild a live notebook's definitions as Python modules, from IPython's input history."""

import ast
import dis
import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from cnnlab.kit.errors import UserError

DEVICE = 'torch.device("cuda" if torch.cuda.is_available() else "cpu")'


@dataclass(frozen=True)
class Statement:
    """Top-level code that binds a name, and the global names that it reads."""

    text: str
    needs: tuple[str, ...] = ()
    package: str = ""  # set for an import


class NotebookCode:
    """Hands each definition to the first module that needs it. Later modules import it."""

    def __init__(self, namespace: Mapping[str, Any], package: str) -> None:
        self.namespace = namespace
        self.package = package
        self.latest = dict(pair for cell in namespace.get("In", []) for pair in bindings(cell))
        self.homes: dict[str, str] = {}
        self.imported: set[str] = set()

    def module(self, module: str, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The import lines and the definitions, in working order, that provide `names`."""
        imports: list[str] = []
        definitions: list[str] = []

        def add(name: str) -> None:
            if name in self.homes:
                if self.homes[name] != module:
                    imports.append(f"from {self.package}.{self.homes[name]} import {name}")
                return
            statement = self._statement(name)
            if statement.package:
                imports.append(statement.text)
                self.imported.add(statement.package)
                return
            self.homes[name] = module
            for needed in statement.needs:
                if needed in self.namespace and not needed.startswith("__"):
                    add(needed)
            definitions.append(statement.text)

        for name in names:
            add(name)
        return imports, list(dict.fromkeys(definitions))

    def _statement(self, name: str) -> Statement:
        if name not in self.namespace:
            raise UserError(f"`{name}` is not defined yet: run the cells above first")
        value = self.namespace[name]
        if isinstance(value, torch.device):
            return Statement(f"{name} = {DEVICE}", ("torch",))
        if isinstance(value, bool | int | float | str | None):
            return Statement(f"{name} = {value!r}")
        statement = self.latest.get(name)
        if statement is None or name == "lab" or statement.package == "cnnlab":
            raise UserError(f"your code uses `{name}`, which exists only inside this notebook")
        return statement


def bindings(cell: str) -> Iterator[tuple[str, Statement]]:
    try:
        nodes = ast.parse(cell).body
    except SyntaxError:  # the history also holds cells that never ran
        return
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                source = getattr(node, "module", None)
                text = (f"from {source} " if source else "") + f"import {ast.unparse(alias)}"
                package = (source or alias.name).split(".")[0]
                yield alias.asname or alias.name.split(".")[0], Statement(text, package=package)
        elif ast.unparse(node).startswith("get_ipython().run_cell_magic("):  # as under %%time
            yield from bindings(ast.literal_eval(node.value.args[-1]))  # type: ignore[attr-defined]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign):
            start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            lines = cell.split("\n")[start - 1 : node.end_lineno]
            text = "\n".join(line for line in lines if not line.strip().endswith(" SOLUTION"))
            try:
                code = compile(text, "cell", "exec")
            except SyntaxError:
                continue
            statement = Statement(text, tuple(_globals_read(code)))
            for step in dis.get_instructions(code):
                if step.opname == "STORE_NAME":
                    yield step.argval, statement


def _globals_read(code: types.CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, types.CodeType):
            yield from _globals_read(step.argval)
