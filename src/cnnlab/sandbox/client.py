"""The grader's end of a sandbox. Whatever happens inside comes out as data or `ProbeFailed`."""

import contextlib
import select
import socket
import tempfile
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from cnnlab.kit.checks import ProbeFailed
from cnnlab.kit.errors import UserError
from cnnlab.kit.files import MB
from cnnlab.sandbox import wire
from cnnlab.sandbox.launcher import Launcher
from cnnlab.sandbox.watchdog import Watchdog

MAX_MESSAGE = 500
ENDED = "Your code ended or crashed the Python process (os._exit, a segmentation fault or similar)."


class Sandbox:
    """Starts a process when it is first needed, and again after `close` or a failure."""

    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher
        self.limits = launcher.policy.limits
        self._open: tuple[socket.socket, Watchdog] | None = None
        self._cleanup = contextlib.ExitStack()

    def run(self, order: wire.Order, seconds: float | None = None, reply_mb: int = 0) -> Any:
        message = cloudpickle.dumps(order)
        try:
            return self._run(message, seconds, reply_mb)
        except ProbeFailed as failure:
            if failure.kind != "crash":
                raise
        # The machine may have killed it, and not the student's code. A real crash happens again.
        return self._run(message, seconds, reply_mb)

    def _run(self, message: bytes, seconds: float | None, reply_mb: int) -> Any:
        connection, watchdog = self._open or self._start()
        watchdog.start(seconds or self.limits.probe_seconds)
        try:
            reply = _exchange(connection, message, max(reply_mb, self.limits.reply_mb), watchdog)
            watchdog.check_disk()
            match reply:
                case {"value": value}:
                    return value
                case {"error": str(text), "kind": str(kind)}:
                    raise ProbeFailed(text[:MAX_MESSAGE], kind[:50])
            raise wire.CorruptReply
        except wire.CorruptReply:
            self.close()
            raise ProbeFailed("Your code garbled its reply to the grader.", "corrupt") from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._open = None
        with contextlib.suppress(psutil.NoSuchProcess, RecursionError):
            self._cleanup.close()

    def _start(self) -> tuple[socket.socket, Watchdog]:
        try:
            scratch = tempfile.TemporaryDirectory(
                dir=self.launcher.folder, ignore_cleanup_errors=True
            )
            folder = Path(self._cleanup.enter_context(scratch))
            connection = self._cleanup.enter_context(self.launcher.connect())
            connection.setblocking(False)
            greeting = _exchange(connection, cloudpickle.dumps(folder), 1, None)
            if "error" in greeting:
                raise OSError(greeting["error"])
            watchdog = Watchdog(greeting["pid"], folder, self.limits)
        except (OSError, ProbeFailed, psutil.Error) as error:
            # No student code has run yet, so this must never turn into a score.
            self.close()
            cause = "its server has stopped" if isinstance(error, ProbeFailed) else error
            raise UserError(f"The sandbox could not start: {cause}") from error
        self._cleanup.callback(watchdog.process.kill)
        self._open = connection, watchdog
        return self._open


def _exchange(
    connection: socket.socket, message: bytes, reply_mb: int, watchdog: Watchdog | None
) -> Any:
    unsent, received = memoryview(message), bytearray()
    while True:
        patience = watchdog.interval if watchdog else None
        readable, writable, _ = select.select(
            [connection], [connection] * bool(unsent), [], patience
        )
        try:
            if writable:
                unsent = unsent[connection.send(unsent) :]
            if readable:
                received += (chunk := connection.recv(2**18))
                if not chunk:
                    raise ConnectionError
        except BlockingIOError:
            pass
        except ConnectionError:
            raise ProbeFailed(ENDED, "crash") from None
        if len(received) >= wire.LENGTH.size:
            (size,) = wire.LENGTH.unpack_from(received)
            if size > reply_mb * MB:
                raise ProbeFailed(f"Your code's result is larger than {reply_mb} MB.", "reply")
            if len(received) >= wire.LENGTH.size + size:
                return wire.decode(bytes(received[wire.LENGTH.size :]))
        if watchdog:
            watchdog.poll()
