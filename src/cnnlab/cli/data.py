"""`cnnlab data`: fill the data cache."""

from pathlib import Path
from typing import Annotated

import typer


def data(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Any of cifar10, mnist and fashion_mnist.", show_default="all"),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="DIR",
            help="Import the official files from this folder, packed or not, and download nothing.",
        ),
    ] = None,
) -> None:
    """Download the data sets into the cache. CNNLAB_DATA sets the cache's place."""
    from cnnlab.kit.data.cache import DATASETS, cache_folder, dataset_named, is_cached
    from cnnlab.kit.data.download import download
    from cnnlab.kit.data.importing import import_folder

    datasets = {name: dataset_named(name) for name in names or DATASETS}
    imported = import_folder(folder, names or ()) if folder else []
    for name, dataset in datasets.items():
        if name in imported:
            outcome = "imported"
        elif is_cached(name):
            outcome = "already cached"
        elif folder:
            outcome = f"not found in {folder}"
        else:
            download(name)
            outcome = "downloaded"
        typer.echo(f"{dataset.title}: {outcome}")
    typer.echo(f"The cache is {cache_folder()}")
