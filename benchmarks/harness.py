"""Time commands as users type them, and print the rows of a table."""

import os
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SCRIPTS = sysconfig.get_path("scripts")
ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = os.environ | {"PATH": SCRIPTS + os.pathsep + os.environ["PATH"]}


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    peak_mb: float


def run(folder: Path, *command: object, watch_memory: bool = False) -> Run:
    """Peak memory is that of the whole process tree, with shared pages counted once."""
    with (folder / "output.log").open("w+") as log:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log
        )
        while watch_memory and process.poll() is None:
            peak = max(peak, _memory(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        code = process.wait()
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if code:
        sys.exit(f"{command} failed:\n{output[-3000:]}")
    return Run(seconds, output, peak / 2**20)


def _memory(pid: int) -> int:
    total, process = 0, psutil.Process(pid)
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # a sandbox has just ended
            total += member.memory_full_info().pss
    return total


def in_python(folder: Path, module: str, *arguments: object) -> list[float]:
    """Run a benchmark module in a process of its own, and read the numbers that it prints last."""
    script = f"import runpy, sys; sys.path.insert(0, {str(ROOT)!r}); "
    script += f"runpy.run_module({module!r}, run_name='__main__')"
    output = run(folder, sys.executable, "-c", script, *arguments).output
    return [float(word) for word in output.splitlines()[-1].split()]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
