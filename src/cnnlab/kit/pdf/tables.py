"""Fitting HTML tables to the page: wide ones continue below, and long ones are shortened."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from cnnlab.kit.pdf.nodes import Element, Node, breakable, element, ends_of, gap, plain_text
from cnnlab.kit.pdf.tags import Tag

MAX_ROWS = 300
MAX_COLUMNS = 100
# Widths are counted in digits of the table's font.
LINE_WIDTH = 100
CELL_PADDING = 3
LONGEST_WORD = 30
ROWS_KEPT_TOGETHER = 12


@dataclass
class Cell:
    body: list[Node]
    header: bool = False
    align: str = "left"


def rows_of(table: Tag) -> tuple[list[list[Tag]], list[Tag | str]]:
    """The cells of each row, and whatever else the table holds, such as its caption."""
    rows: list[list[Tag]] = [[]]
    strays: list[Tag | str] = []

    def visit(parent: Tag) -> None:
        for child in parent.children:
            if isinstance(child, Tag) and child.name in ("td", "th"):
                rows[-1].append(child)
            elif isinstance(child, Tag) and child.name in ("thead", "tbody", "tfoot", "tr"):
                rows.append([])
                visit(child)
            elif isinstance(child, Tag) or child.strip():
                strays.append(child)

    visit(table)
    return [row for row in rows if row], strays


def lay_out_table(rows: list[list[Tag]], read: Callable[[Tag], list[Node]]) -> list[Element]:
    first, left_out, last = ends_of(rows, MAX_ROWS)
    grid = _grid(first, read)
    if left_out:
        grid += [[Cell([gap(f"{left_out:,} rows left out")])], *_grid(last, read)]
    found = max(map(len, grid), default=0)
    count = min(found, MAX_COLUMNS)
    grid = [row[:count] + [Cell([]) for _ in range(count - len(row))] for row in grid]
    heads = next((n for n, row in enumerate(grid[:4]) if not all(c.header for c in row)), 0)

    texts = [[plain_text(row[column].body) for row in grid] for column in range(count)]
    natural = [CELL_PADDING + max(map(len, column)) for column in texts]
    words = [max(map(len, " ".join(column).split()), default=0) for column in texts]
    narrowest = [CELL_PADDING + min(word, LONGEST_WORD) for word in words]

    short = len(grid) <= ROWS_KEPT_TOGETHER and not any(
        isinstance(node, dict) and node["kind"] not in ("code", "math", "strong", "emph")
        for row in grid
        for cell in row
        for node in cell.body
    )

    tables: list[Element] = []
    for band in _bands(narrowest):
        cells: list[Node] = [
            element("cell", row[c].body, header=row[c].header, align=row[c].align)
            for row in grid
            for c in band
        ]
        widths = _widths([narrowest[c] for c in band], [natural[c] for c in band])
        shape = {"columns": len(band), "widths": widths, "heads": heads}
        tables.append(element("table", cells, whole=short and not widths, **shape))
    if found > count:
        tables.append(gap(f"Columns after the first {MAX_COLUMNS} left out"))
    return tables


def _grid(rows: list[list[Tag]], read: Callable[[Tag], list[Node]]) -> list[list[Cell]]:
    """A cell that spans rows or columns stands in the first of them. The others stay empty."""
    grid = []
    covered_until: dict[int, int] = {}  # column -> the first row that is free again
    for number, tags in enumerate(rows):
        row: list[Cell] = []
        for tag in tags:
            while covered_until.get(len(row), 0) > number:
                row.append(Cell([], header=True))
            if len(row) > MAX_COLUMNS:
                break
            for column in range(len(row), len(row) + _span(tag, "colspan", MAX_COLUMNS)):
                covered_until[column] = number + _span(tag, "rowspan", MAX_ROWS)
            body = [_break_words(node) for node in read(tag)]
            row.append(Cell(body, tag.name == "th", _alignment(tag)))
        grid.append(row)
    return grid


def _span(tag: Tag, name: str, limit: int) -> int:
    value = tag.attributes.get(name, "")
    return min(max(int(value[:6]), 1), limit) if value.isdecimal() else 1


def _alignment(tag: Tag) -> str:
    stated = tag.attributes.get("style", "") + tag.attributes.get("align", "")
    found = re.search(r"(?:^|text-align: ?)(center|right)", stated)
    return found[1] if found else "left"


def _break_words(node: Node) -> Node:
    if isinstance(node, str):
        return re.sub(rf"[^\s\u200b]{{{LONGEST_WORD},}}", lambda w: breakable(w[0], 10), node)
    if node["kind"] == "code":
        return {**node, "text": _break_words(node["text"])}
    return node


def _bands(narrowest: list[int]) -> list[list[int]]:
    """Groups of columns that fit the line. Each repeats the first column, which names the row."""
    bands = [[0]] if narrowest else []
    for column in range(1, len(narrowest)):
        if sum(narrowest[c] for c in [*bands[-1], column]) > LINE_WIDTH:
            bands.append([0])
        bands[-1].append(column)
    return bands


def _widths(narrowest: list[int], natural: list[int]) -> list[float] | None:
    """Shares of the line: room for each column's longest word, and the rest by need."""
    if sum(natural) <= LINE_WIDTH:
        return None
    needs = [(wide - narrow) ** 0.7 for narrow, wide in zip(narrowest, natural, strict=True)]
    spare = (LINE_WIDTH - sum(narrowest)) / sum(needs)
    return [narrow + need * spare for narrow, need in zip(narrowest, needs, strict=True)]
