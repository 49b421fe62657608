"""Finding a notebook's images without leaving its folder, and checking them for Typst."""

import base64
import hashlib
import io
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes
from xml.etree import ElementTree

from cnnlab.kit.files import MB
from cnnlab.kit.pdf.fields import as_dict, as_text
from cnnlab.kit.pdf.nodes import Element, element, gap

IMAGE_TYPES = ("image/png", "image/jpeg", "image/svg+xml", "image/gif", "image/webp", "image/bmp")
MAX_FILE_MB = 30
MAX_TOTAL_MB = 300
MAX_MEGAPIXELS = 50
MAX_TOTAL_MEGAPIXELS = 400
MAX_SVG_DEPTH = 100
POINTS_PER_PIXEL = 0.65  # a 700-pixel figure fills the line

_EMBEDDED_BITMAPS = ("data:image/png", "data:image/jpeg", "data:image/jpg", "data:image/gif")


class Images:
    """Turns images into elements, and gathers in `files` the bytes that those refer to."""

    def __init__(self, folder: Path | None) -> None:
        self.files: dict[str, bytes] = {}
        self._folder = folder.resolve() if folder else None
        self._megapixels = 0.0
        self._bytes = 0

    def linked(self, address: str, attachments: dict[str, Any], width: str = "") -> Element:
        """The image that an `<img>` points to, or a gap that says why not."""
        name = "embedded" if address.startswith("data:") else unquote(address)[:200]
        try:
            return self._element(self._load(address, attachments), name, width)
        except (ValueError, OSError, RuntimeError) as error:
            reason = error if isinstance(error, ValueError) else "it cannot be read"
            return gap(f"Image not shown, {reason}: {name}")

    def stored(self, bundle: dict[str, Any], width: str = "") -> Element:
        """The image in an output."""
        try:
            return self._element(_decode(bundle), "output", width)
        except ValueError as error:
            return gap(f"Image not shown, {error}: output")

    def _load(self, address: str, attachments: dict[str, Any]) -> bytes:
        if self._bytes > MAX_TOTAL_MB * MB:
            raise ValueError(f"the images exceed {MAX_TOTAL_MB} MB in all")
        scheme, colon, rest = address.partition(":")
        if scheme == "attachment":
            return _decode(as_dict(attachments.get(rest) or attachments.get(unquote(rest))))
        if scheme == "data":
            header, _, payload = rest.partition(",")
            content = unquote_to_bytes(payload)
            return _from_base64(content) if header.endswith(";base64") else content
        if address.startswith("//") or (colon and rest.startswith("//") and scheme != "file"):
            raise ValueError("remote images are not fetched")
        return self._read(unquote(address.partition("?")[0]))

    def _read(self, name: str) -> bytes:
        if self._folder is None:
            raise ValueError("the notebook came without its folder")
        # Judge the name before touching the disk: on Windows, resolving one can reach a server.
        path = Path(os.path.normpath(self._folder / name))
        if not (path.is_relative_to(self._folder) and path.resolve().is_relative_to(self._folder)):
            raise ValueError("it is outside the notebook's folder")
        if not path.is_file():
            raise ValueError("the file is missing")
        if path.stat().st_size > MAX_FILE_MB * MB:
            raise ValueError(f"it is larger than {MAX_FILE_MB} MB")
        return path.read_bytes()

    def _element(self, content: bytes, name: str, width: str) -> Element:
        self._bytes += len(content)
        points = None
        if content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            content, suffix = _checked_svg(content), "svg"
        else:
            content, suffix, pixels = self._checked_bitmap(content)
            points = pixels * POINTS_PER_PIXEL
        number = width.strip().removesuffix("px").removesuffix("%")
        if number.isdecimal() and len(number) < 6 and int(number):
            points = int(number) * (7 if "%" in width else 1) * POINTS_PER_PIXEL
        file = f"{hashlib.sha256(content).hexdigest()[:32]}.{suffix}"
        self.files[file] = content
        instead = gap(f"Image not shown, it is damaged: {name}")
        return element("image", file=file, width=points, instead=instead)

    def _checked_bitmap(self, content: bytes) -> tuple[bytes, str, int]:
        from PIL import Image

        try:
            image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "BMP", "WEBP"))
            megapixels = image.width * image.height / 1e6
            if megapixels > MAX_MEGAPIXELS:
                raise Image.DecompressionBombError
            if self._megapixels + megapixels > MAX_TOTAL_MEGAPIXELS:
                raise ValueError(f"the images exceed {MAX_TOTAL_MEGAPIXELS} megapixels in all")
            self._megapixels += megapixels
            if image.format in ("JPEG", "MPO"):
                return content, "jpg", image.width
            if image.format != "PNG":
                image.convert("RGBA").save(converted := io.BytesIO(), "PNG", compress_level=1)
                content = converted.getvalue()
            return content, "png", image.width
        except Image.DecompressionBombError:
            raise ValueError(f"it has more than {MAX_MEGAPIXELS} megapixels") from None
        except (OSError, SyntaxError):
            raise ValueError("it is damaged or not an image") from None


def _decode(bundle: dict[str, Any]) -> bytes:
    mime = next((mime for mime in IMAGE_TYPES if mime in bundle), None)
    if mime is None:
        raise ValueError("the attachment is missing")
    content = as_text(bundle[mime]).encode(errors="replace")
    # Outputs hold SVG as text, and attachments as base64.
    return content if content.lstrip().startswith(b"<") else _from_base64(content)


def _from_base64(content: bytes) -> bytes:
    try:
        return base64.b64decode(content + b"==")
    except ValueError:
        raise ValueError("it is damaged") from None


def _checked_svg(content: bytes) -> bytes:
    """Refuse an SVG that would load anything. Typst gets the very tree that was checked."""
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError):
        raise ValueError("it is damaged or not an image") from None
    level = [root]
    for _ in range(MAX_SVG_DEPTH):
        for node in level:
            targets = [value for key, value in node.attrib.items() if key.endswith("href")]
            loads = node.tag.rpartition("}")[2] in ("image", "feImage")
            if loads and not all(target.startswith(_EMBEDDED_BITMAPS) for target in targets):
                raise ValueError("it links to another file")
        level = [child for node in level for child in node]
    if level:
        raise ValueError("it is nested too deeply")
    if root.tag == "svg":  # browsers forgive a missing namespace
        root.set("xmlns", "http://www.w3.org/2000/svg")
    return ElementTree.tostring(root)
