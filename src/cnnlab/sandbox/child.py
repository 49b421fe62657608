"""The sandboxed process: confine itself, then answer orders until it is killed."""

import os
import pickle
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from cnnlab.kit.checks.probing import explain
from cnnlab.kit.files import MB
from cnnlab.sandbox import shims, wire
from cnnlab.sandbox.execute import execute
from cnnlab.sandbox.policy import Policy


def serve(connection: socket.socket, policy: Policy) -> NoReturn:
    """The first message names the scratch folder; the answer to it is this process's id."""
    try:
        orders = connection.makefile("rb")
        scratch = pickle.load(orders)
        tempfile.tempdir = str(scratch)
        os.environ.update(HOME=str(scratch), TMPDIR=str(scratch), MPLCONFIGDIR=str(scratch))
        try:
            if policy.confinement != "none":
                from cnnlab.sandbox.confine import confine

                confine(policy, scratch)
        except Exception as error:
            _reply(connection, {"error": repr(error)})
            raise
        with Path(os.devnull).open("r+b") as nowhere:
            for descriptor in (0, 1, 2):
                os.dup2(nowhere.fileno(), descriptor)
        _reply(connection, {"pid": os.getpid()})
        while orders.peek(1):
            _answer(connection, orders, policy, scratch)
    finally:
        os._exit(0)


def _answer(connection: socket.socket, orders: BinaryIO, policy: Policy, scratch: Path) -> None:
    def stop_printing() -> None:
        message = f"Your code printed more than {policy.limits.output_mb} MB."
        _reply(connection, {"error": message, "kind": "output"})
        os._exit(0)  # an exception could be swallowed by a bare `except:`

    sys.stdout = sys.stderr = shims.CountedOutput(policy.limits.output_mb * MB, stop_printing)
    try:
        enter_empty_folder(scratch, policy.assets)
        payload = wire.encode({"value": execute(pickle.load(orders), policy.device)})
    except BaseException as error:
        failure = explain(error)
        payload = wire.encode({"error": str(failure), "kind": failure.kind})
    connection.sendall(wire.framed(payload))


def enter_empty_folder(scratch: Path, assets: Path) -> None:
    folder = scratch / "work"
    os.chdir(scratch)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    for asset in assets.iterdir():
        (folder / asset.name).symlink_to(asset)
    os.chdir(folder)


def _reply(connection: socket.socket, message: dict[str, Any]) -> None:
    connection.sendall(wire.framed(wire.encode(message)))
