"""What apt and dnf have in common."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from .._base.commands import Result
from .._base.errors import GpufleetError

INSTALL_SECONDS = 3600  # DKMS builds take minutes


class Offer(NamedTuple):
    version: str
    origin: str  # apt's address, or dnf's repository id


class Change(NamedTuple):
    name: str
    version: str | None  # None for a removal


class TransactionError(GpufleetError):
    """The package manager failed part of the way."""


def once_unlocked(attempt: Callable[[], Result], is_locked: Callable[[Result], bool], timeout: int) -> Result:
    deadline = time.monotonic() + timeout
    while not (result := attempt()).ok and is_locked(result):
        if "Permission denied" in result.stderr:
            raise GpufleetError("Packages can only be installed by root. Run with become.")
        if time.monotonic() >= deadline:
            raise GpufleetError(
                f"The package lock was still held after {timeout} s. Let the other program finish, "
                f"or raise gpufleet_package_lock_timeout.\n{result.stderr.strip()}"
            )
        time.sleep(1)
    return result
