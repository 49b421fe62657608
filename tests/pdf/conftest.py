"""Small notebooks for the PDF tests, and their PDFs read back."""

import io
import json
from dataclasses import dataclass

import pytest
from pypdf import PdfReader

from cnnlab.kit.pdf import export_pdf


@dataclass
class Exported:
    reader: PdfReader
    warnings: list[str]

    @property
    def pages(self):
        texts = (page.extract_text().replace("\u200b", "") for page in self.reader.pages)
        return [" ".join(text.split()) for text in texts]

    @property
    def text(self):
        return " ".join(self.pages)

    @property
    def images(self):
        return [image.image for page in self.reader.pages for image in page.images]

    @property
    def links(self):
        notes = [note.get_object() for page in self.reader.pages for note in page.annotations or []]
        return [note["/A"]["/URI"] if "/A" in note else "internal" for note in notes]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def export(folder):
    """Export cells, where a string is a Markdown cell."""

    def run(*cells, metadata=None, **options):
        cells = [{"cell_type": "markdown", "source": c} if isinstance(c, str) else c for c in cells]
        path = folder / "notes.ipynb"
        path.write_text(json.dumps({"cells": cells, "metadata": metadata or {}, "nbformat": 4}))
        warnings = export_pdf(path, **options)
        return Exported(PdfReader(io.BytesIO(path.with_suffix(".pdf").read_bytes())), warnings)

    return run
