"""Threads for making several PDFs at a time."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

MAX_JOBS = 8


@contextmanager
def typesetters(jobs: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Threads suffice: pandoc is a process, and Typst releases the interpreter's lock."""
    pool = ThreadPoolExecutor(jobs or min(os.cpu_count() or 1, MAX_JOBS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for the whole queue
