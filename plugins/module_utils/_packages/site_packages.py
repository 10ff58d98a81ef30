"""Installs by name from the sources that a host has. It also serves old systems, as on head nodes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from .._base import commands
from .._base.entry_rules import Entry
from .._base.errors import GpufleetError
from .._base.run import Run
from . import apt
from .package_tool import INSTALL_SECONDS

_RPM_TOOLS = {"dnf": ("--assumeyes",), "yum": ("--assumeyes",), "zypper": ("--non-interactive",)}


def ensure(run: Run, names: Sequence[str], lock_timeout: int, *, start_services: bool = True) -> list[str]:
    """Install those that are missing, and list them."""
    uses_apt = bool(commands.which("apt-get"))
    if uses_apt:
        installed, _unused = apt.database()
        lacking = [name for name in names if name not in installed]
    else:
        lacking = [name for name in names if not commands.run(["rpm", "--query", "--whatprovides", name]).ok]
    if lacking and run.act(f"install {' '.join(lacking)}"):
        run.remember(*(Entry(kind="package", name=name) for name in lacking))
        if uses_apt:
            tool = apt.Apt(lock_timeout)
            tool.update()
            with nullcontext() if start_services else apt.starting_nothing():
                if apt.is_half_installed(*lacking):
                    tool.transact("install", apt.MEND)
                tool.transact("install", lacking)
        elif program := next(filter(commands.which, _RPM_TOOLS), None):
            commands.output([program, *_RPM_TOOLS[program], "install", *lacking], INSTALL_SECONDS)
        else:
            raise GpufleetError(f"This host has no known package manager. Install {' '.join(lacking)} yourself.")
    return lacking
