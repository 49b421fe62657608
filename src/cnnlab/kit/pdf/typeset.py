"""Compiling one of our Typst templates, in a root that holds only what it was given."""

import json
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from cnnlab.kit.errors import UserError
from cnnlab.kit.pdf.wheels import require_wheels

STYLE = Path(__file__).with_name("style.typ")

# Which font to install, by a pattern for the Unicode name of a character.
_ADVICE = {
    r"CJK|HANGUL|HIRAGANA|KATAKANA|IDEOGRAPHIC|FULLWIDTH|BOPOMOFO": ("Sans CJK", "cjk"),
    r"EMOJI": ("Color Emoji", "color-emoji"),
    r"": ("Sans for that script", "core"),
}


class TypesettingError(UserError):
    """Typst refused the document."""


def compile_typst(
    template: Path, data: Any, files: Mapping[str, bytes] | None = None
) -> tuple[bytes, list[str]]:
    """Return the PDF, and a warning for each missing font.

    The template is trusted. It finds `data` in `data.json`, the shared look in `style.typ`, and
    `files` under their names. Text from `data` stays text unless the template evaluates it.
    """
    require_wheels()
    import typst

    encoded = json.dumps(data, ensure_ascii=False).encode(errors="replace")
    unusual = {char for char in set(encoded.decode()) if not char.isascii() and char.isprintable()}
    # Typst's built-in fonts look the same everywhere. Scan the system's only if they fall short.
    system = bool(_undrawable(unusual, system=False))
    with tempfile.TemporaryDirectory(prefix="cnnlab-pdf-") as folder:
        root = Path(folder)
        for name, content in {**(files or {}), "data.json": encoded}.items():
            (root / name).write_bytes(content)
        shutil.copyfile(STYLE, root / STYLE.name)
        main = shutil.copyfile(template, root / "main.typ")
        try:
            pdf = typst.compile(main, root=root, font_paths=_fonts(system), pdf_tags=False)
        except RuntimeError as error:
            raise TypesettingError(f"Typst could not make the PDF: {error}") from error
    return pdf, _font_warnings(_undrawable(unusual, system=True)) if system else []


@cache
def _fonts(system: bool) -> Any:
    import typst

    return typst.Fonts(include_system_fonts=system)


def _undrawable(characters: set[str], *, system: bool) -> list[str]:
    """Ask Typst itself: under PDF/A, each character that no font has is an error."""
    import typst

    if not characters:
        return []
    lines = b'#for char in sys.inputs.text.split(" ") { par(char) }'
    try:
        typst.compile(
            lines,
            font_paths=_fonts(system),
            sys_inputs={"text": " ".join(sorted(characters))},
            pdf_standards="a-2b",
            timestamp=0,
        )
    except typst.TypstError as error:
        named = re.findall(r'the text `"(.)"` could not be displayed', error.diagnostic)
        return sorted(characters.intersection(named))
    return []


def _font_warnings(missing: list[str]) -> list[str]:
    by_font: dict[tuple[str, str], list[str]] = {}
    for char in missing:
        emoji = 0x1F000 <= ord(char) < 0x1FB00 or 0x2300 <= ord(char) < 0x2C00
        name = "EMOJI" if emoji else unicodedata.name(char, "")
        font = next(font for pattern, font in _ADVICE.items() if re.match(pattern, name))
        by_font.setdefault(font, []).append(char)
    return [
        f"No installed font has {' '.join(chars[:5])}, so the PDF shows boxes. Install Noto "
        f"{family} (on Debian, Ubuntu and Colab: apt install fonts-noto-{package})."
        for (family, package), chars in by_font.items()
    ]
