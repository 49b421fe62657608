"""LaTeX formulas on their way through pandoc: what it is given, and what Typst may run."""

import re

MAX_FORMULA_CHARACTERS = 5_000
MAX_NESTING = 20
MAX_MACROS = 20  # in one formula

_DEFINES = re.compile(r"\\(?:(?:re)?newcommand|DeclareMathOperator)\*?\s*\{?\s*(\\[a-zA-Z]+)")
_ROWS = (
    r"\\begin\{(?P<name>array(?=\}\s*\{)|matrix|aligned)\}(?:(?<=y\})\s*\{[^{}]*\})?"
    r"(?P<rows>.*?)\\end\{(?P=name)\}"
)
_UNBRACKETED = "UNBRACKETED"
# Commands that MathJax takes and pandoc does not. Sizes and colours go; the content stays.
_FOR_PANDOC = [
    (r"\\def\s*(\\[a-zA-Z]+)((?:#\d)*)", lambda m: rf"\newcommand{{{m[1]}}}[{len(m[2]) // 2}]"),
    (r"\\tag\*?\s*\{([^{}]*)\}", lambda m: rf"\qquad\text{{({m[1]})}}"),
    (r"\\(?:label|(?:text)?color|[hv]?phantom)\s*\{[^{}]*\}", lambda m: " "),
    (r"\\(?:[bB]igg?[lrm]?|[lL]arge|LARGE|[hH]uge|small|tiny)(?![a-zA-Z])", lambda m: " "),
    (r"\{\s*\\(rm|bf|it|cal|sf|tt)(?![a-zA-Z])([^{}]*)\}", lambda m: rf"{{\math{m[1]}{{{m[2]}}}}}"),
    (rf"(?s)\\left\s*\\\{{\s*{_ROWS}\s*\\right\s*\.", lambda m: _environment("cases", m["rows"])),
    (rf"(?s)(\\left\s*(?:[(\[|]|\\[{{|])\s*)?{_ROWS}", lambda m: _bare_matrix(m)),
    (
        r"(?s)\\begin\{cases\}.*?\\end\{cases\}",
        lambda m: re.sub(r"(?<!\\)&", r"&\\quad ", m[0]),
    ),
]
# What pandoc writes and this Typst spells otherwise. `boxed` is defined in notebook.typ.
_FOR_TYPST = [
    (r"#box\(stroke: black, inset: 3pt, \[\$", "boxed("),
    (r"\$\]\)", ")"),
    (r"(?<![a-z.])sect(?![a-z])", "inter"),
    (r"(times|dot|plus|minus|ast)\.circle", r"\1.o"),
    (r" ?(?<![a-z.])parallel(?![a-z.]) ?", "‖"),
]
_STRING_OR_ESCAPE = re.compile(r'("(?:[^"\\]|\\.)*"|\\.)', re.DOTALL)
_HARMLESS_CODE = re.compile(r"#none(?=,)|#h\(-?[\d.]+em\)(?= |\Z)")
# Math reaches Typst's functions only through `#` and `std`. Comments could hide a quotation mark.
_CODE = re.compile(r'[#$"`]|std|//|/\*')


def for_pandoc(formulas: list[str]) -> list[str]:
    """Make each formula stand alone: as in Jupyter, macros carry over to later formulas."""
    macros: dict[str, str] = {}
    prepared = []
    for latex in formulas:
        if len(latex) > MAX_FORMULA_CHARACTERS or _nesting(latex) > MAX_NESTING:
            prepared.append(r"\unreadable")
            continue
        for pattern, replacement in _FOR_PANDOC:
            latex = re.sub(pattern, replacement, latex)
        while definition := _DEFINES.search(latex):
            end = _end_of_group(latex, definition.end())
            macros[definition[1]] = latex[definition.start() : end]
            latex = latex[: definition.start()] + latex[end:]
        if r"\\" in latex and r"\begin" not in latex:
            latex = _environment("aligned" if "&" in latex else "gathered", latex)
        prepared.append(_definitions_for(latex, macros) + latex)
    return prepared


def for_typst(converted: str) -> str | None:
    """The inside of pandoc's `$ ... $`, or None if it failed or holds anything but math."""
    match = re.fullmatch(r"\$ (.*) \$\s*", converted, re.DOTALL)
    if not match or len(converted) > 4 * MAX_FORMULA_CHARACTERS:
        return None
    math = match[1].replace(f'upright("{_UNBRACKETED}") mat(delim: "("', "mat(delim: #none")
    pieces = _STRING_OR_ESCAPE.split(math.replace('delim: "||"', 'delim: "‖"'))
    for index in range(0, len(pieces), 2):
        for pattern, replacement in _FOR_TYPST:
            pieces[index] = re.sub(pattern, replacement, pieces[index])
    outside_strings = "_".join(pieces[::2])
    if _CODE.search(_HARMLESS_CODE.sub("_", outside_strings)):
        return None
    return "".join(pieces)


def _environment(name: str, rows: str) -> str:
    return rf"\begin{{{name}}}{rows}\end{{{name}}}"


def _bare_matrix(match: re.Match[str]) -> str:
    """pandoc writes a matrix without brackets as loose lines. Give it marked ones, for a while."""
    if match[1] or match["name"] == "aligned":
        return match[0]
    return rf"\text{{{_UNBRACKETED}}}" + _environment("pmatrix", match["rows"])


def _definitions_for(latex: str, macros: dict[str, str]) -> str:
    """Only the macros that are used, so that a faulty one spoils no other formula."""
    texts = [latex]
    seen: set[str] = set()
    for text in texts:  # grows while macros use further macros
        for name in re.findall(r"\\[a-zA-Z]+", text):
            if name in macros and name not in seen and len(seen) < MAX_MACROS:
                seen.add(name)
                texts.append(macros[name])
    return "".join(texts[1:])[:MAX_FORMULA_CHARACTERS]


def _nesting(latex: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[{}]", latex):
        depth = depth + 1 if bracket == "{" else max(depth - 1, 0)
        deepest = max(deepest, depth)
    return deepest


def _end_of_group(latex: str, start: int) -> int:
    """Where the first `{...}` that opens after `start` ends."""
    depth = 0
    for token in re.compile(r"\\.|[{}]").finditer(latex, start):
        if token[0] == "{":
            depth += 1
        elif token[0] == "}" and depth:
            depth -= 1
            if not depth:
                return token.end()
    return len(latex)
