"""From a notebook to a PDF."""

import json
from pathlib import Path
from typing import Any

from cnnlab.kit.errors import UserError
from cnnlab.kit.files import MB, write_atomically
from cnnlab.kit.pdf.document import build_document, elements
from cnnlab.kit.pdf.images import Images
from cnnlab.kit.pdf.nodes import Element
from cnnlab.kit.pdf.typeset import TypesettingError, compile_typst

MAX_NOTEBOOK_MB = 200
MAX_LISTED_GAPS = 10
TEMPLATE = Path(__file__).with_name("notebook.typ")


def export_pdf(
    notebook: Path, output: Path | None = None, *, author: str | None = None
) -> list[str]:
    """Write the notebook's PDF, by default beside it. Return warnings for the person who asked."""
    output = output or notebook.parent / f"{notebook.stem}.pdf"
    content = _read(notebook)
    if output.resolve() == notebook.resolve():
        raise UserError(f"The PDF would replace the notebook {notebook}. Choose another name.")
    pdf, warnings = render_pdf(content, notebook.parent, author=author, name=notebook.stem)
    try:
        write_atomically(output, pdf)
    except OSError as error:
        raise UserError(
            f"Cannot write {output}: {error.strerror}. If a viewer has it open, close that."
        ) from error
    return warnings


def render_pdf(
    notebook: dict[str, Any],
    folder: Path | None,
    *,
    title: str | None = None,
    author: str | None = None,
    name: str = "Notebook",
) -> tuple[bytes, list[str]]:
    """Return the PDF of an untrusted notebook, and warnings.

    Images are read from `folder` and below it, and from nowhere if it is None. `title` and `author`
    override the notebook's own. `name` is the title of a notebook without a level-1 heading.
    """
    images = Images(folder)
    document = build_document(notebook, images, title=title, author=author, name=name)
    found = list(elements(document["title"] + document["body"]))
    try:
        pdf, warnings = compile_typst(TEMPLATE, document, images.files)
    except TypesettingError:
        _replace_broken([node for node in found if node.get("typst") or "file" in node], images)
        pdf, warnings = compile_typst(TEMPLATE, document, images.files)
    return pdf, warnings + _losses(found)


def _read(notebook: Path) -> dict[str, Any]:
    try:
        if notebook.stat().st_size > MAX_NOTEBOOK_MB * MB:
            raise UserError(
                f"{notebook.name} is larger than {MAX_NOTEBOOK_MB} MB. Clear some of its outputs."
            )
        return json.loads(notebook.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {notebook}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{notebook.name} is not a notebook, or is cut short ({error}).") from error


def _replace_broken(suspects: list[Element], images: Images) -> None:
    """Typst stops at the first bad formula or image, so find them all by halving."""
    files = {node["file"]: images.files[node["file"]] for node in suspects if "file" in node}
    try:
        compile_typst(TEMPLATE, {"body": suspects}, files)
    except TypesettingError:
        if len(suspects) > 1:
            _replace_broken(suspects[: len(suspects) // 2], images)
            _replace_broken(suspects[len(suspects) // 2 :], images)
        elif suspects:
            suspects[0].update(suspects[0].get("instead", {"typst": None}))


def _losses(found: list[Element]) -> list[str]:
    losses = [
        node["text"] if node["kind"] == "gap" else f"Formula shown as source: {node['text'][:80]}"
        for node in found
        if node["kind"] == "gap" or (node["kind"] == "math" and node["typst"] is None)
    ]
    distinct = [" ".join(loss.replace("\u200b", "").split()) for loss in dict.fromkeys(losses)]
    if (more := len(distinct) - MAX_LISTED_GAPS) > 0:
        distinct[MAX_LISTED_GAPS:] = [f"{more:,} more such places are marked in the PDF"]
    return distinct
