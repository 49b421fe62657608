"""What crosses the sandbox's wall. Orders go in as pickles; only plain data ever comes out."""

import json
import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

LENGTH = struct.Struct("!Q")
MAX_JSON_BYTES = 8 * 2**20
UNSET = "unset"  # the kind of failure where a top-level statement missed a name
ARRAY_TYPES = {np.dtype(code).str for code in "?bBhHiIqQefd"}


class CorruptReply(Exception):
    pass


@dataclass(frozen=True)
class Order:
    """Run these statements in an empty namespace, and then the probe."""

    statements: list[bytes]  # marshalled code objects
    request: Any  # a kit Request; not imported here, as that would import torch
    names_a_gpu: bool
    heavy: bool = False  # may use the grader's GPU, if it has one


def framed(payload: bytes) -> bytes:
    return LENGTH.pack(len(payload)) + payload


def encode(value: Any) -> bytes:
    """Plain data as JSON, followed by the raw bytes of its arrays."""
    blob = bytearray()

    def place(raw: bytes) -> list[int]:
        blob.extend(raw)
        return [len(blob) - len(raw), len(blob)]

    def tagged(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return {"array": [item.dtype.str, item.shape, *place(item.tobytes())]}
        if isinstance(item, bytes):
            return {"bytes": place(item)}
        if isinstance(item, dict):
            return {"dict": {key: tagged(entry) for key, entry in item.items()}}
        return [tagged(entry) for entry in item] if isinstance(item, list) else item

    return framed(json.dumps(tagged(value)).encode()) + blob


def decode(payload: bytes) -> Any:
    """The inverse of `encode`, for bytes that student code may have written."""
    try:
        (size,) = LENGTH.unpack_from(payload)
        if size > MAX_JSON_BYTES:
            raise ValueError("too much JSON")
        start = LENGTH.size + size
        return _Reader(memoryview(payload)[start:]).read(json.loads(payload[LENGTH.size : start]))
    except (ValueError, TypeError, OverflowError, RecursionError, struct.error) as error:
        raise CorruptReply from error


@dataclass
class _Reader:
    blob: memoryview
    used: int = 0

    def read(self, item: Any, depth: int = 0) -> Any:
        if depth > 32:
            raise ValueError("nested too deeply")
        match item:
            case {"array": [str(dtype), list(shape), int(start), int(end)]} if dtype in ARRAY_TYPES:
                if math.prod(max(int(size), 1) for size in shape[:32]) > max(end - start, 2**20):
                    raise ValueError("an empty array with a vast shape")
                return np.frombuffer(self._take(start, end), dtype).reshape(shape).copy()
            case {"bytes": [int(start), int(end)]}:
                return bytes(self._take(start, end))
            case {"dict": dict(entries)}:
                return {_text(key): self.read(entry, depth + 1) for key, entry in entries.items()}
            case dict():
                raise ValueError("unknown tag")
            case list():
                return [self.read(entry, depth + 1) for entry in item]
            case str():
                return _text(item)
        return item

    def _take(self, start: int, end: int) -> memoryview:
        """Each byte is read once, so that a short reply cannot unfold into a huge value."""
        if not self.used == start <= end <= len(self.blob):
            raise ValueError("overlapping or missing bytes")
        self.used = end
        return self.blob[start:end]


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can carry lone surrogates
