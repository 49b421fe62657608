"""`cnnlab pdf`: notebooks to PDFs, several at a time."""

from pathlib import Path
from typing import Annotated

import typer

from cnnlab.kit.errors import UserError
from cnnlab.publish.typesetters import MAX_JOBS, typesetters


def pdf(
    notebooks: Annotated[
        list[Path], typer.Argument(metavar="NOTEBOOK...", help="The .ipynb files to export.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write a single notebook's PDF.")
    ] = None,
    author: Annotated[
        str | None, typer.Option(help="The name under the title, in place of the notebook's own.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", min=1, help=f"Notebooks at a time (default: CPUs, up to {MAX_JOBS})."
        ),
    ] = None,
) -> None:
    """Typeset notebooks as PDFs, each beside its notebook.

    Saved outputs are shown; no cell is run. Needs no LaTeX and no browser.
    """
    from cnnlab.kit.pdf import export_pdf

    if output and len(notebooks) > 1:
        raise UserError("--output takes one notebook. Without it, each PDF goes beside its own.")
    failed = 0
    with typesetters(jobs) as pool:
        exports = {path: pool.submit(export_pdf, path, output, author=author) for path in notebooks}
        for path, export in exports.items():
            if error := export.exception():
                failed += 1
                cause = error if isinstance(error, UserError) else repr(error)
                typer.secho(f"{path}: no PDF. {cause}", fg="red", err=True)
                continue
            typer.echo(f"Wrote {output or path.with_suffix('.pdf')}")
            for warning in export.result():
                typer.secho(f"  {warning}", fg="yellow", err=True)
    if failed:
        raise typer.Exit(1)
