"""The PDF export as an nbconvert exporter, which puts it in JupyterLab's export menu."""

from pathlib import Path
from typing import Any

from nbconvert.exporters import Exporter
from nbformat import NotebookNode

from cnnlab.kit.pdf import render_pdf


class PDFExporter(Exporter):
    """Typesets a notebook with pandoc and Typst: `jupyter nbconvert --to cnnlab_pdf`."""

    export_from_notebook = "PDF via cnnlab"
    output_mimetype = "application/pdf"

    def _file_extension_default(self) -> str:
        return ".pdf"

    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Any = None, **kw: Any
    ) -> tuple[bytes, dict[str, Any]]:
        notebook, resources = super().from_notebook_node(nb, resources, **kw)
        metadata = resources["metadata"]
        # A file in the working folder has the path "". A notebook in memory has none.
        folder = Path(metadata["path"]) if "path" in metadata else None
        pdf, warnings = render_pdf(notebook, folder, name=metadata["name"])
        for warning in warnings:
            self.log.warning("%s", warning)
        return pdf, resources
