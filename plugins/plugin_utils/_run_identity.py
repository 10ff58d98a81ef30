"""This run of ansible-playbook, as the owner of nodes' locks."""

from __future__ import annotations

import getpass
import os
import socket
from collections.abc import Mapping
from typing import Any

from ansible import constants

from ..module_utils._base import files
from ..module_utils._base.node_lock import Owner


def owner() -> Owner:
    """Each task has a process of its own, whose parent is ansible-playbook."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # as in an execution environment
        user = str(os.getuid())
    run = os.path.basename(constants.DEFAULT_LOCAL_TMP)
    return Owner(run=run, controller=_controller(), pid=os.getppid(), name=f"{user}@{socket.gethostname()}")


def is_over(holder: Mapping[str, Any]) -> bool:
    """Only its own controller can tell."""
    if holder["controller"] != _controller():
        return False
    try:
        os.kill(holder["pid"], 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _controller() -> str:
    """Containers may share the name and the id, but not their processes."""
    processes = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return f"{socket.gethostname()} {files.peek('/etc/machine-id')[:8]} {processes}"
