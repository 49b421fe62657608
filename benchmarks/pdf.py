"""`cnnlab pdf` against `nbconvert --to pdf` (XeLaTeX), as commands, with start-up included.

Run as `python -m benchmarks.pdf NOTEBOOK`. nbconvert converts a batch one notebook after another,
so its time for the whole batch is extended from one call on one notebook and one on a few.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from cnnlab.kit.pdf.wheels import pandoc_path

BATCH = 30
BASELINE_BATCH = 4
REPEATS = 3


def measure(notebook: Path, scratch: Path) -> dict[str, float]:
    """Wall-clock seconds and speed-ups. A time for one notebook is the median of a few runs."""
    copies = _distinct_copies(notebook, scratch)
    scripts = Path(sysconfig.get_path("scripts"))
    ours = [str(scripts / "cnnlab"), "pdf"]
    theirs = [str(scripts / "jupyter-nbconvert"), "--to", "pdf"]

    ours_one, theirs_one = (
        sorted(_seconds(command, copies[:1]) for _ in range(REPEATS))[REPEATS // 2]
        for command in (ours, theirs)
    )
    ours_batch = _seconds(ours, copies)
    theirs_few = _seconds(theirs, copies[:BASELINE_BATCH])
    theirs_batch = theirs_one + (theirs_few - theirs_one) / (BASELINE_BATCH - 1) * (BATCH - 1)
    return {
        "cnnlab_one_s": ours_one,
        "nbconvert_one_s": theirs_one,
        "speedup_one": theirs_one / ours_one,
        "cnnlab_batch_s": ours_batch,
        "nbconvert_batch_scaled_s": theirs_batch,
        "speedup_batch": theirs_batch / ours_batch,
    }


def _distinct_copies(notebook: Path, scratch: Path) -> list[Path]:
    """Copies whose cells and figures differ, because Typst caches what it has already drawn."""
    folder = scratch / "pdf"
    beside = shutil.ignore_patterns("*.pdf", "*.pt", "*.ipynb", "data")
    shutil.copytree(notebook.parent, folder, ignore=beside, dirs_exist_ok=True)
    copies = [folder / f"copy{number}.ipynb" for number in range(BATCH)]
    for number, copy in enumerate(copies):
        content = json.loads(notebook.read_bytes())
        for cell in content["cells"]:
            if cell["cell_type"] == "code":
                cell["source"] = "".join(cell["source"]) + f"  # {number}"
            for data in (output.get("data", {}) for output in cell.get("outputs", [])):
                if "image/png" in data:  # bytes after the end of a PNG change no pixel
                    png = base64.b64decode("".join(data["image/png"])) + bytes([number])
                    data["image/png"] = base64.b64encode(png).decode()
        copy.write_text(json.dumps(content))
    return copies


def _seconds(command: list[str], notebooks: list[Path]) -> float:
    pdfs = [notebook.with_suffix(".pdf") for notebook in notebooks]
    for pdf in pdfs:
        pdf.unlink(missing_ok=True)
    path = f"{pandoc_path().parent}{os.pathsep}{os.environ['PATH']}"
    start = time.perf_counter()
    run = subprocess.run(
        [*command, *map(str, notebooks)], env={**os.environ, "PATH": path}, capture_output=True
    )
    seconds = time.perf_counter() - start
    if run.returncode or not all(pdf.exists() for pdf in pdfs):
        raise RuntimeError(f"{command[0]} failed:\n{run.stderr.decode(errors='replace')[-2000:]}")
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(json.dumps(measure(Path(sys.argv[1]), Path(temporary)), indent=2))
