"""Tell from the names in a download whose files they are."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cnnlab.course.digests import is_litter

MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_(?:[a-z]+)(?:_(?P<file>.*))?")
CANVAS_ANONYMOUS = re.compile(r"(?P<late>LATE_)?anon_(?P<id>[^\W_]{5})_(?:\d+_)?(?P<file>.+)")
CANVAS = re.compile(
    r"(?P<name>[^\sA-Z]*?)(?P<late>_LATE|_late)?_(?P<id>\d+)_"
    r"(?:\d+_|(?=(?:text|link)\.html$))(?P<file>.+)"
)
RESUBMITTED = re.compile(r"-\d{1,2}(?=\.\w+$)")  # Canvas's model-1.pt
DESKTOP_LITTER = {"thumbs.db", "desktop.ini"}


@dataclass
class Upload:
    """All that one student handed in."""

    label: str  # the name in the download
    lms_id: str = ""
    late: bool = False
    parts: list[tuple[Path, str]] = field(default_factory=list)  # file or folder, and its new name
    trusted_timestamp: bool = False  # a timestamp.txt in it is nbgrader's, not the student's


@dataclass
class Download:
    kind: str  # "Canvas", "Moodle" or "plain"
    uploads: list[Upload]
    unplaced: list[Path]


def entries_of(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [p for p in paths if not is_litter(p.name) and p.name.lower() not in DESKTOP_LITTER]


def lms_download(entries: list[Path], is_student: Callable[[str], bool]) -> Download | None:
    """None if the names are not those that an LMS gives."""
    uploads: dict[str, Upload] = {}
    unplaced = []
    moodle = any(MOODLE.fullmatch(entry.name) for entry in entries)
    for entry in entries:
        name = unicodedata.normalize("NFC", entry.name)
        if moodle:
            match = MOODLE.fullmatch(name)
        else:
            match = CANVAS_ANONYMOUS.fullmatch(name) or CANVAS.fullmatch(name)
        if not match or entry.is_symlink() or not (moodle or entry.is_file()):
            unplaced.append(entry)
            continue
        fields = match.groupdict()
        label, id_ = (
            (fields["name"], match["id"]) if "name" in fields else ("anon_" + match["id"], "")
        )
        upload = uploads.setdefault(id_ or label, Upload(label, id_))
        upload.late |= bool(fields.get("late"))
        upload.parts.append((entry, "" if entry.is_dir() else match["file"] or "file"))
    # One plain name such as ana_2027_01_final.zip does not make a Canvas download.
    others = [
        e for e in unplaced if e.is_dir() or is_student(e.stem) or e.suffix in (".zip", ".ipynb")
    ]
    if not uploads or (not moodle and len(others) > len(entries) - len(unplaced)):
        return None
    if not moodle:
        for upload in uploads.values():
            upload.parts = _original_names(upload.parts)
    return Download("Moodle" if moodle else "Canvas", list(uploads.values()), unplaced)


def plain_download(
    entries: list[Path], assignment: str, is_student: Callable[[str], bool]
) -> Download:
    """A folder, a zip or a notebook for each student, named after them."""
    uploads: dict[str, Upload] = {}
    unplaced = []
    # Work comes first, so that ana.pt and ana_report.pdf find the owner of ana.ipynb.
    for entry in sorted(entries, key=lambda entry: not _is_work(entry)):
        stem = unicodedata.normalize("NFC", entry.name if entry.is_dir() else entry.stem)
        stem = re.sub(rf"[ _-]*{re.escape(assignment)}([ _-]submission)?[ _-]*", "_", stem)
        stem = re.sub(r"\s*\(\d+\)$", "", stem).strip("_ ")
        beginnings = [stem, *reversed([stem[: m.start()] for m in re.finditer(r"[ _-]", stem)])]
        if _is_work(entry):
            # Never shortened: ana_b.zip may be a student whom the roster lacks, and not ana.
            label = stem if re.search(r"\w", stem) else ""
        else:
            label = next((b for b in beginnings if b in uploads or is_student(b)), "")
        if not label or entry.is_symlink():
            unplaced.append(entry)
            continue
        upload = uploads.setdefault(label, Upload(label))
        inner = entry / assignment
        if inner.is_dir() and not inner.is_symlink() and _is_nbgrader_folder(entry, assignment):
            upload.trusted_timestamp = True
            upload.parts.append((inner, ""))
        else:
            upload.parts.append((entry, "" if entry.is_dir() else entry.name))
    return Download("plain", list(uploads.values()), unplaced)


def _is_work(entry: Path) -> bool:
    return entry.is_dir() or entry.suffix.lower() in (".zip", ".ipynb")


def _is_nbgrader_folder(student: Path, assignment: str) -> bool:
    """submitted/<student>/ holds a folder for each assignment, and nothing else."""
    is_copy = (
        student.parent.name == "submitted" or (student / assignment / "timestamp.txt").exists()
    )
    return is_copy and all(entry.is_dir() for entry in entries_of(student))


def _original_names(parts: list[tuple[Path, str]]) -> list[tuple[Path, str]]:
    """Undo Canvas's numbering of files that were handed in again, unless names would then clash."""
    names = [RESUBMITTED.sub("", name) for _, name in parts]
    if len(set(names)) < len(names):
        return parts
    return [(path, name) for (path, _), name in zip(parts, names, strict=True)]
