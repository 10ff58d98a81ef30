"""Bright's shell. An edit lasts only as long as its process, so each call is a whole script."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence

from .._base import commands, files, versions
from .._base.errors import GpufleetError
from . import cmsh_text

_BIN = ("/cm/local/apps/cmd/bin", "/cm/local/apps/cm-setup/bin", "/cm/local/apps/cluster-tools/bin")


def program(name: str) -> str | None:
    """Find one of Bright's programs, which are on the path only after `module load`."""
    return commands.which(name) or next(filter(os.path.isfile, (f"{folder}/{name}" for folder in _BIN)), None)


class Cmsh:
    def __init__(self) -> None:
        path = program("cmsh")
        self.version = versions.parse(versions.find(files.peek("/etc/cm-release")))
        if not (path and self.version):
            raise GpufleetError(
                "This is no head node of Bright's: it lacks cmsh or /etc/cm-release. Check the group bright_heads."
            )
        # -q stops at the first error. The others keep aliases, colours and events out, where they are documented.
        plain = ["-n", "--color=no", "--hide-events"] if self.version >= (10,) else []
        self._argv = [path, "-q", *plain, "-f"]

    @property
    def is_before_9(self) -> bool:
        return self.version < (9,)

    def run(self, lines: Sequence[str], timeout: float = 600, *, is_rehearsal: bool = False) -> str:
        with tempfile.NamedTemporaryFile("w", prefix="gpufleet-") as script:
            script.write("".join(f"{line}\n" for line in lines))
            script.flush()
            result = commands.run([*self._argv, script.name], timeout, {"EDITOR": "false", "VISUAL": "false"})
        failures = cmsh_text.failures(cmsh_text.cleaned(result.stdout + result.stderr))
        expected = [line for line in failures if is_rehearsal and "uncommitted" in line.lower()]
        if failures != expected or not (result.ok or expected):
            said = "\n".join(line for line in failures[:8] if line not in expected) or result.tail(8)
            raise GpufleetError(f"cmsh refused `{'; '.join(lines)[:600]}`:\n{said}")
        return cmsh_text.cleaned(result.stdout)

    def get(self, place: Sequence[str], name: str) -> str:
        return self.run([*place, f"get {name}"]).strip()

    def list(self, place: Sequence[str], *fields: str) -> dict[str, dict[str, str]]:
        """List the objects there, by the first field."""
        listing = self.run([*place, cmsh_text.list_command(fields)])
        return {row[fields[0]]: row for row in cmsh_text.rows(listing, fields)}

    def show(self, place: Sequence[str]) -> dict[str, str]:
        if not (found := cmsh_text.tables(self.run([*place, "show"]))):
            raise GpufleetError(f"cmsh shows nothing for `{'; '.join(place)}`. Try those commands in cmsh.")
        return found[0]

    def show_each(self, place: Sequence[str]) -> Sequence[dict[str, str]]:
        return cmsh_text.tables(self.run([*place, "foreach * (show)"]))

    def roles(self, nodes: Sequence[str]) -> Mapping[str, Sequence[str]]:
        """List each node's roles with those that it inherits, in one call."""
        listing = ("get hostname", "roles", cmsh_text.list_command(["name"]))
        lines = [line for node in nodes for line in ("device", f"use {node}", *listing, "home")]
        return cmsh_text.roles_by_node(self.run(lines), nodes) if nodes else {}
