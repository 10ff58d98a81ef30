"""Logs each change to the node's journal, where `journalctl -t gpufleet` finds it."""

from __future__ import annotations

import syslog
from collections.abc import Callable, Collection

from . import printable

_LONGEST_LINE = 4000


def writer(secrets: Collection[str] = ()) -> Callable[[str], None]:
    def log(change: str) -> None:
        for secret in secrets:
            change = change.replace(secret, "********")
        syslog.openlog("gpufleet", syslog.LOG_PID)  # each time, since Ansible opens the log under its own tag
        syslog.syslog(syslog.LOG_NOTICE, printable.line(change, _LONGEST_LINE))

    return log
