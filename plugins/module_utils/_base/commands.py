"""Running commands: argument lists only, and always with a time limit."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from .errors import GpufleetError

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TIMED_OUT = 124
NOT_FOUND = 127


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    def tail(self, lines: int = 20) -> str:
        return "\n".join((self.stdout + self.stderr).strip().splitlines()[-lines:])


def which(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def run(
    argv: Sequence[str], timeout: float = 30, env: Mapping[str, str] | None = None, cwd: str | None = None
) -> Result:
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment(env),
            cwd=cwd,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Result(NOT_FOUND, "", f"{argv[0]}: {error.strerror}")
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except (subprocess.TimeoutExpired, SystemExit) as error:
        # Not waited for: a process stuck in a driver outlives SIGKILL.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if isinstance(error, SystemExit):
            raise
        return Result(TIMED_OUT, "", f"no answer within {timeout:g} s")
    return Result(process.returncode, stdout, stderr)


def output(argv: Sequence[str], timeout: float = 30, env: Mapping[str, str] | None = None) -> str:
    result = run(argv, timeout, env)
    if not result.ok:
        raise GpufleetError(f"`{' '.join(argv)}` failed:\n{result.tail()}")
    return result.stdout


class Helper(NamedTuple):
    name: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def wait_for(self, is_ready: Callable[[], bool], timeout: float) -> None:
        wait_until(lambda: is_ready() or self.process.poll() is not None, timeout, 0.02)
        if not is_ready() or self.process.poll() is not None:
            self.log.seek(0)
            said = self.log.read().decode(errors="replace")[-1000:]
            raise GpufleetError(f"A short-lived copy of {self.name} does not start:\n{said}")


@contextmanager
def in_background(argv: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[Helper]:
    """Start a program that is needed for a moment, and kill it afterwards."""
    import tempfile  # late, since every prolog loads this module

    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=_environment(env))
        except OSError as error:
            raise GpufleetError(f"{argv[0]} cannot be started: {error.strerror}. Install it.") from error
        try:
            yield Helper(argv[0], process, log)
        finally:
            process.kill()
            process.wait(10)


def wait_until(condition: Callable[[], bool], timeout: float, interval: float = 0.05) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {**os.environ, "PATH": search_path(), "LC_ALL": "C", **(extra or {})}


def search_path() -> str:
    return ":".join(filter(None, (os.environ.get("PATH"), _SYSTEM_PATH)))
