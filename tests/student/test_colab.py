"""The first and the last cell against a stand-in for google.colab."""

import io
import json
import shutil
import sys
import types
import zipfile
from pathlib import Path

import pytest

from cnnlab.kit.errors import UserError

ID = "conv_arithmetic"


class Browser:
    """`google.colab.files`. An upload that the test did not line up is an error."""

    def __init__(self):
        self.picks, self.downloads = [], []

    def upload(self):
        chosen = self.picks.pop(0)
        for name, content in chosen.items():
            path = Path(name)
            (path.with_stem(f"{path.stem} (1)") if path.exists() else path).write_bytes(content)
        return chosen

    def download(self, filename):
        self.downloads.append(Path(filename).read_bytes())


@pytest.fixture
def colab(student, monkeypatch):
    def blocking_request(request_type, request="", timeout_sec=5):
        assert request_type == "get_ipynb"
        return {"ipynb": student.notebook}

    colab = types.ModuleType("google.colab")
    colab.files = Browser()
    colab._message = types.SimpleNamespace(blocking_request=blocking_request)
    monkeypatch.setitem(sys.modules, "google", types.ModuleType("google"))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    student.restart(student.folder.parent)
    return colab


def test_one_upload_serves_a_second_run_and_a_restart(student, colab):
    colab.files.picks = [{f"{ID} (2).zip": student.handout.read_bytes()}]
    student.run(student.source("setup"))
    (student.folder / "weights.pt").write_text("hours of work")
    student.run(student.source("setup"))
    student.restart(student.folder.parent)
    student.run(student.source("setup"))
    assert student.shell.user_ns["lab"].folder == student.folder
    assert (student.folder / "weights.pt").read_text() == "hours of work"


def test_a_zip_in_the_file_panel_needs_no_upload(student, colab, handout):
    shutil.copy(handout("fashion_lesson"), ".")
    shutil.copy(student.handout, ".")
    student.run(student.source("setup"))
    assert student.shell.user_ns["lab"].folder == student.folder


def test_a_wrong_upload_is_named_and_can_be_put_right(student, colab, handout):
    content = student.handout.read_bytes()
    colab.files.picks = [
        {},
        {f"{ID}.ipynb": b"{}"},
        {"fashion_lesson.zip": handout("fashion_lesson").read_bytes()},
        {f"{ID}.zip": content[:1000]},
        {f"{ID}.zip": content},
    ]
    for _ in range(4):
        with pytest.raises(AssertionError, match=f"Run this cell again, and upload {ID}.zip"):
            student.run(student.source("setup"))
    student.run(student.source("setup"))
    assert student.shell.user_ns["lab"].folder == student.folder


def downloaded_notebook(colab):
    (download,) = colab.files.downloads
    return json.loads(zipfile.ZipFile(io.BytesIO(download)).read(f"{ID}.ipynb"))


def test_the_live_notebook_is_downloaded_and_gets_full_marks(student, colab, grader_for, tmp_path):
    shutil.copy(student.handout, ".")
    student.answer().run_definitions()
    for cell in student.notebook["cells"]:  # as Colab gives them
        cell["source"] = "".join(cell["source"]).splitlines(keepends=True)
        cell["metadata"]["id"] = cell.pop("id")
    assert student.submit() == []
    assert downloaded_notebook(colab) == student.notebook
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload/work.zip").write_bytes(colab.files.downloads[0])
    result = grader_for(ID).grade("sample", tmp_path / "upload").result
    assert (result.status, result.score) == ("graded", result.max_score)


@pytest.mark.parametrize("private_call", ["removed", "silent"])
def test_without_the_private_call_the_notebook_is_uploaded(student, colab, private_call):
    colab._message.blocking_request = lambda *_, **__: None
    if private_call == "removed":
        del colab._message
    shutil.copy(student.handout, ".")
    student.answer().run_definitions()
    colab.files.picks = [
        {"notes.txt": b"\xff"},
        {f"Copy of {ID}.ipynb": json.dumps(student.notebook).encode()},
    ]
    with pytest.raises(UserError, match="That was not your notebook"):
        student.submit()
    assert student.submit() == []
    assert "File > Download" in student.printed
    assert downloaded_notebook(colab) == student.notebook
