"""The command, the nbconvert exporter, and the first use on a student's machine."""

import json
import re
import subprocess
import sys

import nbconvert
import pytest
import typer
from pypdf import PdfReader
from typer.testing import CliRunner

from cnnlab.cli.pdf import pdf
from cnnlab.kit.errors import UserError
from cnnlab.kit.pdf import wheels
from pdf.cells import bitmap


def write_notebook(path, source):
    cell = {"cell_type": "markdown", "source": source, "metadata": {}}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    path.write_text(json.dumps(notebook))
    return path


def run_command(*arguments):
    app = typer.Typer()
    app.command()(pdf)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def first_page(path):
    return PdfReader(path).pages[0].extract_text()


def test_a_bad_notebook_does_not_stop_the_batch(folder):
    (folder / "bad.ipynb").write_text("{")
    good = [write_notebook(folder / f"{n}.ipynb", f"text{n} ![](gone.png)") for n in range(3)]
    result = run_command(folder / "bad.ipynb", folder / "absent.ipynb", *good)
    assert result.exit_code == 1
    assert "bad.ipynb: no PDF" in result.output and "absent.ipynb: no PDF" in result.output
    assert result.output.count("missing: gone.png") == 3
    assert all(f"text{n}" in first_page(folder / f"{n}.pdf") for n in range(3))


def test_output_and_author_options(folder):
    notebook = write_notebook(folder / "a.ipynb", "text")
    assert run_command(notebook, "-o", folder / "b.pdf", "--author", "Sample 01").exit_code == 0
    assert "Sample 01" in first_page(folder / "b.pdf")
    assert "would replace the notebook" in run_command(notebook, "-o", notebook).output
    assert isinstance(run_command(notebook, notebook, "-o", folder / "c.pdf").exception, UserError)


def test_a_byte_order_mark_is_read(folder):
    notebook = write_notebook(folder / "a.ipynb", "one\r\ntwo")
    notebook.write_bytes(b"\xef\xbb\xbf" + notebook.read_bytes())
    assert run_command(notebook).exit_code == 0
    assert "one two" in first_page(folder / "a.pdf")


def test_export_imports_nothing_heavy(folder):
    script = (
        "import sys, pathlib; from cnnlab.kit.pdf import export_pdf;"
        "export_pdf(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, write_notebook(folder / "a.ipynb", "text")]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "typst" in modules and not modules & {"torch", "numpy", "nbformat", "nbconvert"}


def test_nbconvert_finds_the_exporter(folder):
    (name,) = (name for name in nbconvert.get_export_names() if "cnnlab" in name)
    assert re.fullmatch(r"\w+", name)  # Jupyter's export URL takes no other names
    (folder / "a.png").write_bytes(bitmap())
    notebook = write_notebook(folder / "notes.ipynb", "text ![](a.png)")
    content, resources = nbconvert.get_exporter(name)().from_filename(str(notebook))
    (output := folder / f"out{resources['output_extension']}").write_bytes(content)
    assert output.suffix == ".pdf" and first_page(output).split()[:2] == ["notes", "text"]
    assert len(PdfReader(output).pages[0].images) == 1


def test_only_missing_wheels_are_installed_and_a_failure_is_explained(monkeypatch):
    commands = []

    def failing_pip(command, **options):
        commands.append(command)
        return subprocess.CompletedProcess(command, 1, "", "no connection")

    monkeypatch.setattr(subprocess, "run", failing_pip)
    monkeypatch.setitem(wheels.WHEELS, "absent-wheel", ((1, 0), "absent-wheel>=1"))
    wheels.require_wheels.cache_clear()
    with pytest.raises(UserError, match=r'no connection\n.*pip install "absent-wheel>=1"'):
        wheels.require_wheels()
    assert commands == [[sys.executable, "-m", "pip", "install", "--quiet", "absent-wheel>=1"]]
