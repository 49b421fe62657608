"""Write the zip that a student hands in: the notebook, its PDF and the files that go with it."""

import json
import zipfile
from pathlib import Path

from cnnlab.kit.errors import UserError
from cnnlab.kit.files import replacing, write_atomically
from cnnlab.kit.outline import ZIP_ENDING
from cnnlab.kit.running import Notebook


def files_at(folder: Path, name: str) -> dict[str, bytes]:
    """A file, or all the files below a folder, by their names in the zip."""
    paths = [folder / name, *sorted((folder / name).rglob("*"))]
    named = {path.relative_to(folder): path for path in paths if path.is_file()}
    return {
        inside.as_posix(): path.read_bytes()
        for inside, path in named.items()
        if not any(part.startswith(".") or part == "__pycache__" for part in inside.parts)
    }


def make_pdf(folder: Path, assignment: str, notebook: Notebook, student: str) -> dict[str, bytes]:
    """Nothing if it fails. A copy is left in the folder, for the student to read."""
    name = f"{assignment}.pdf"
    try:
        from cnnlab.kit.pdf import render_pdf

        pdf, warnings = render_pdf(notebook.content, folder, author=student or None)
    except BaseException as error:  # also a panic in Typst, or a student who will not wait
        cause = str(error) or type(error).__name__
        print(f"The PDF could not be made, and the zip is valid without it. ({cause})")
        return {}
    for warning in warnings:
        print(f"In the PDF: {warning}")
    try:
        write_atomically(folder / name, pdf)
    except OSError:
        print(
            f"{name} could not be replaced, as a viewer may have it open. The zip has the new one."
        )
    return {name: pdf}


def write_zip(folder: Path, assignment: str, notebook: Notebook, files: dict[str, bytes]) -> Path:
    path = folder / f"{assignment}{ZIP_ENDING}"
    files = {f"{assignment}.ipynb": json.dumps(notebook.content, indent=1).encode(), **files}
    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    except OSError as error:
        raise UserError(
            f"Cannot write {path.name}: {error.strerror}. If a program has it open, close that, "
            "and run this cell again."
        ) from None
    print(f"Wrote {path.name} in the handout's folder, with:", *files, sep="\n  ")
    return path
