"""Calling a function that may never return."""

from __future__ import annotations

import json
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .errors import GpufleetError

_GRACE = 0.1  # for a late child to end the commands that it has started


class Call:
    """A function that runs in a child process, from now on. The result must suit JSON."""

    def __init__(self, function: Callable[[], Any], timeout: float) -> None:
        self._reader, writer = os.pipe()
        self._deadline = time.monotonic() + timeout
        self._child = os.fork()
        if self._child == 0:
            try:
                _answer(function, writer)
            finally:
                os._exit(0)
        os.close(writer)

    def result(self) -> Any:
        """Wait for the result. A child that is late is abandoned, with TimeoutError."""
        answer = b""
        with open(self._reader, "rb", buffering=0) as pipe:
            while select.select([pipe], [], [], max(_GRACE / 10, self._deadline - time.monotonic()))[0]:
                chunk = pipe.read(1 << 16)
                answer += chunk
                if not chunk or answer.endswith(b"\n"):
                    break
            else:
                os.kill(self._child, signal.SIGTERM)
                select.select([pipe], [], [], _GRACE)
                os.kill(self._child, signal.SIGKILL)
                _reap(self._child)
                raise TimeoutError
        _reap(self._child)
        reply = json.loads(answer) if answer.endswith(b"\n") else {"error": "the call crashed"}
        if "error" in reply:
            raise GpufleetError(reply["error"])
        return reply["value"]


def call(function: Callable[[], Any], timeout: float) -> Any:
    return Call(function, timeout).result()


_ending: set[int] = set()


def _reap(child: int) -> None:
    """Collect the children that have ended, without waiting, since one may be stuck in the kernel."""
    _ending.add(child)
    for pid in list(_ending):
        with suppress(ChildProcessError):
            if not os.waitpid(pid, os.WNOHANG)[0]:
                continue
        _ending.discard(pid)


def _leave(signal_number: int, frame: object) -> None:
    raise SystemExit


def _answer(function: Callable[[], Any], writer: int) -> None:
    signal.signal(signal.SIGTERM, _leave)
    # A child stuck in the kernel would otherwise hold the SSH session open.
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    try:
        reply = json.dumps({"value": function()})
    except Exception as error:
        reply = json.dumps({"error": str(error) or type(error).__name__})
    with open(writer, "w", encoding="utf-8") as pipe:
        pipe.write(reply + "\n")
