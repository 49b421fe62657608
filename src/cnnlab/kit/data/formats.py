"""Decoding the official files: CIFAR-10 in its binary and Python versions, and MNIST's IDX."""

import gzip
import io
import pickle
import struct
import tarfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from cnnlab.kit.data.cache import Split
from cnnlab.kit.errors import UserError
from cnnlab.kit.files import MB

MAX_FILE_BYTES = 64 * MB  # unpacked; the largest official file has 47 MB
CIFAR_SHAPE = (3, 32, 32)
FILE_NAMES = {
    "cifar": {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]},
    "idx": {
        "train": ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"],
        "test": ["t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"],
    },
}


@dataclass(frozen=True)
class _File:
    name: str
    content: bytes


def official_name(file_name: str) -> str:
    """A file's name as FILE_NAMES lists it. Some unpackers write `-images.idx3-ubyte`."""
    return file_name.lower().removesuffix(".gz").removesuffix(".bin").replace(".idx", "-idx")


def expected_names(file_format: str) -> list[str]:
    return [name for names in FILE_NAMES[file_format].values() for name in names]


def read_files(paths: Iterable[Path], file_format: str) -> dict[str, Split]:
    """Decode loose official files, gzipped or not."""
    files = {official_name(path.name): _naming(path.name, partial(_read, path)) for path in paths}
    return _decode(files, file_format)


def read_cifar_archive(path: Path) -> dict[str, Split]:
    return _decode(_naming(path.name, partial(_unpack, path)), "cifar")


def _naming(file_name: str, read: Callable[[], Any]) -> Any:
    """Blame the file for a failure. gzip, tarfile and pickle raise a dozen kinds between them."""
    try:
        return read()
    except Exception as error:
        raise UserError(f"{file_name} is damaged or unreadable ({error})") from error


def _read(path: Path) -> _File:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        return _File(path.name, _limited(stream))


def _limited(stream: Any) -> bytes:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError("it is larger than any official file")
    return content


def _unpack(path: Path) -> dict[str, _File]:
    files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if member.isfile() and official_name(name) in expected_names("cifar"):
                files[official_name(name)] = _File(name, _limited(archive.extractfile(member)))
    return files


def _decode(files: Mapping[str, _File], file_format: str) -> dict[str, Split]:
    if missing := [name for name in expected_names(file_format) if name not in files]:
        raise UserError(f"it lacks {', '.join(missing)}")
    decode_file = _cifar_batch if file_format == "cifar" else _idx_array
    splits = {}
    for split, names in FILE_NAMES[file_format].items():
        parts = [_naming(files[name].name, partial(decode_file, files[name])) for name in names]
        if file_format == "cifar":
            images, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
        else:
            images, labels = parts[0][:, np.newaxis], parts[1]
        splits[split] = Split(images, labels.astype(np.int64))
    return splits


def _idx_array(file: _File) -> np.ndarray:
    """Two zero bytes, the type (8 for uint8), the rank, the big-endian sizes, then the values."""
    rank = 3 if "images" in file.name.lower() else 1
    magic, *shape = struct.unpack_from(f">{rank + 1}I", file.content)
    if magic != 0x800 + rank:
        raise ValueError("it has no IDX header")
    return np.frombuffer(file.content, np.uint8, offset=4 * (rank + 1)).reshape(shape)


def _cifar_batch(file: _File) -> Split:
    if ".bin" in file.name.lower():  # each record is a label byte, then the pixels
        records = np.frombuffer(file.content, np.uint8).reshape(-1, 1 + np.prod(CIFAR_SHAPE))
        pixels, labels = records[:, 1:], records[:, 0]
    else:
        batch = _BatchUnpickler(io.BytesIO(file.content), encoding="bytes").load()
        pixels = np.frombuffer(batch[b"data"].content, np.uint8)
        labels = np.array(batch[b"labels"], np.uint8)
    return Split(pixels.reshape(len(labels), *CIFAR_SHAPE), labels)


class _PickledArray:
    """Stands in for NumPy's classes, and keeps only an array's raw bytes."""

    def __init__(self, *_: object) -> None:
        self.content = b""

    def __setstate__(self, state: tuple) -> None:
        self.content = state[-1]


class _BatchUnpickler(pickle.Unpickler):
    """Reads a batch of the Python version without running anything that the file names."""

    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] == "numpy" and name in {"_reconstruct", "ndarray", "dtype"}:
            return _PickledArray
        raise pickle.UnpicklingError(f"it holds {module}.{name}, which no official file does")
