"""Split a code cell into top-level statements, and work out which names each touches.

The code is compiled here, and never run.
"""

import __future__

import ast
import dis
import functools
import inspect
import marshal
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from cnnlab.kit.checks.probing import CELL_PREFIX

MAX_CELL_CHARACTERS = 500_000
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
IMPORTS = (ast.Import, ast.ImportFrom)
# Magics that only measure or silence the code that they wrap.
WRAPPING_MAGIC = re.compile(
    r"^([ \t]*)(?:%%(?:time|timeit|capture|prun)\b.*|%time[ \t]+)", re.MULTILINE
)


@dataclass(frozen=True)
class Statement:
    key: str  # equal for statements that differ only in layout and comments
    code: bytes
    binds: frozenset[str]
    replaces: bool  # it always binds its names afresh, so that earlier bindings do not matter
    changes: frozenset[str]  # names whose object it alters, as in `layers.append(x)`
    changes_when_called: frozenset[str]
    uses_now: frozenset[str]
    uses_later: frozenset[str]  # inside the functions that it defines
    module: str | None  # what it imports
    is_stub: bool
    is_definition: bool  # a function or a class
    is_cheap: bool  # an import, a definition or a literal

    @property
    def names_a_gpu(self) -> bool:
        return "'cuda" in self.key or "'mps" in self.key or "'pin_memory" in self.key


@dataclass(frozen=True)
class ParsedCell:
    statements: tuple[Statement, ...]
    error: str | None = None
    names_if_broken: frozenset[str] = frozenset()

    @property
    def binds(self) -> frozenset[str]:
        return self.names_if_broken.union(*(statement.binds for statement in self.statements))

    @property
    def keys(self) -> list[str]:
        return [statement.key for statement in self.statements]


@functools.lru_cache(maxsize=512)
def parse_cell(source: str, label: str) -> ParsedCell:
    """`label` names the cell in error messages."""
    try:
        if len(source) > MAX_CELL_CHARACTERS:
            raise ValueError(f"the cell has over {MAX_CELL_CHARACTERS:,} characters")
        with warnings.catch_warnings(action="ignore"):
            nodes = [part for node in _parse(source).body for part in _one_name_each(node)]
            return ParsedCell(tuple(_analyse(node, CELL_PREFIX + label) for node in nodes))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
        cause = error.msg if isinstance(error, SyntaxError) else str(error) or "too deeply nested"
        named = re.findall(r"^(?:def |class )(\w+)|^(\w+) ?=", source, re.MULTILINE)
        message = f"SyntaxError ({CELL_PREFIX}{label}{line}): {cause[:200]}."
        return ParsedCell((), message, frozenset(a or b for a, b in named))


def _parse(source: str) -> ast.Module:
    source = "\n".join(line.rstrip() for line in source.split("\n"))  # editors differ in this
    try:
        return ast.parse(source)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            return ast.parse(TransformerManager().transform_cell(WRAPPING_MAGIC.sub(r"\1", source)))
        except (RuntimeError, IndexError) as error:  # IPython gave up on it
            raise ValueError(str(error)) from error


def _one_name_each(node: ast.stmt) -> list[ast.stmt]:
    """Split `import a, b`, so that a missing package costs only the code that uses it."""
    if isinstance(node, ast.Import):
        return [ast.copy_location(ast.Import([name]), node) for name in node.names]
    if isinstance(node, ast.ImportFrom):
        parts = (ast.ImportFrom(node.module, [name], node.level) for name in node.names)
        return [ast.copy_location(part, node) for part in parts]
    return [node]


def _analyse(node: ast.stmt, filename: str) -> Statement:
    # Annotations stay unevaluated, so that a type hint never needs a name.
    flags = __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code = compile(ast.Module([node], []), filename, "exec", flags, dont_inherit=True)
    found: dict[str, set[str]] = {"binds": set(), "now": set(), "later": set(), "global": set()}
    _collect_names(code, found, top_level=True, runs_now=True)
    is_definition = isinstance(node, SCOPES)
    dotted_import = isinstance(node, ast.Import) and not node.names[0].asname
    simple = isinstance(node, (*SCOPES, *IMPORTS, ast.Assign, ast.AnnAssign))
    is_star = isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
    return Statement(
        key=ast.dump(node),
        code=marshal.dumps(code),
        binds=frozenset({"*"} if is_star else found["binds"]),
        replaces=simple and not dotted_import and not is_star,
        changes=frozenset(_altered(node, into_scopes=False)),
        changes_when_called=frozenset(
            found["global"] | (set(_altered(node, into_scopes=True)) & found["later"])
        ),
        uses_now=frozenset(found["now"]),
        uses_later=frozenset(found["later"]),
        module=_imported(node),
        is_stub=_is_stub(node),
        is_definition=is_definition,
        is_cheap=is_definition or isinstance(node, IMPORTS) or (simple and not found["now"]),
    )


def _collect_names(
    code: CodeType, found: dict[str, set[str]], top_level: bool, runs_now: bool
) -> None:
    own: set[str] = set()  # bound earlier in this statement or class body
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation == "STORE_NAME" or (top_level and operation == "STORE_GLOBAL"):
            own.add(name)
        elif operation == "STORE_GLOBAL":
            found["global"].add(name)
        elif operation == "LOAD_GLOBAL" or (operation == "LOAD_NAME" and name not in own):
            found["now" if runs_now else "later"].add(name)
    if top_level:
        found["binds"] |= own
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            is_function = inner.co_flags & inspect.CO_NEWLOCALS
            immediate = not is_function or inner.co_name.endswith(("comp>", "genexpr>"))
            _collect_names(inner, found, top_level=False, runs_now=runs_now and immediate)


def _altered(node: ast.AST, into_scopes: bool) -> Iterator[str]:
    if isinstance(node, SCOPES) and not into_scopes:
        return
    target: ast.AST | None = None
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        target = node
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        target = node.value.func if isinstance(node.value.func, ast.Attribute) else None
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id
    for child in ast.iter_child_nodes(node):
        yield from _altered(child, into_scopes)


def _imported(node: ast.stmt) -> str | None:
    if isinstance(node, ast.Import):
        return node.names[0].name
    return node.module if isinstance(node, ast.ImportFrom) else None


def _is_stub(node: ast.stmt) -> bool:
    """A placeholder value, or a function that gets no further than `raise NotImplementedError`."""
    if isinstance(node, ast.Assign):
        return isinstance(node.value, ast.Constant) and node.value.value in (None, ...)
    if isinstance(node, ast.ClassDef):
        return any(_is_stub(part) for part in node.body if isinstance(part, ast.FunctionDef))
    for part in node.body if isinstance(node, ast.FunctionDef) else []:
        if isinstance(part, ast.Raise):
            return "NotImplementedError" in ast.dump(part)
        if any(isinstance(inner, ast.Return) for inner in ast.walk(part)):
            break
    return False
