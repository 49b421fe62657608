"""Filling the cache from the official archives, or from a mirror of them."""

import hashlib
import os
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from tqdm.auto import tqdm

from cnnlab.kit.data.cache import dataset_named
from cnnlab.kit.data.importing import import_folder
from cnnlab.kit.errors import UserError
from cnnlab.kit.files import MB

TIMEOUT_SECONDS = 30
MAX_ARCHIVE_BYTES = 256 * MB  # the largest official archive has 170 MB


def download(name: str) -> None:
    """Fetch, verify and cache a data set. CNNLAB_MIRROR names a site with `<name>/<archive>`."""
    dataset = dataset_named(name)
    mirror = os.environ.get("CNNLAB_MIRROR")
    base_url = f"{mirror.rstrip('/')}/{name}" if mirror else dataset.base_url
    with TemporaryDirectory() as folder:
        for archive, md5 in dataset.archives.items():
            url = f"{base_url}/{archive}"
            try:
                _fetch(url, Path(folder, archive), md5)
            except (OSError, HTTPException, ValueError) as error:
                raise UserError(
                    f"Could not download {dataset.title} from {url}: {error}.\n"
                    "Try again, or set CNNLAB_DATA to a copy of another machine's data folder. "
                    "With the full package, `cnnlab data --from DIR` imports the official files."
                ) from error
        import_folder(Path(folder), [name])


def _fetch(url: str, path: Path, md5: str) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm(desc=path.name, total=size, unit="B", unit_scale=True, leave=False) as bar:
            while chunk := response.read(2**18):
                digest.update(chunk)
                bar.update(file.write(chunk))
                if file.tell() > MAX_ARCHIVE_BYTES:
                    raise ValueError("it is larger than any official archive")
        if file.tell() < size:
            raise ValueError(f"the connection broke after {file.tell():,} of {size:,} bytes")
    if digest.hexdigest() != md5:
        raise ValueError("its checksum is not the published one")
