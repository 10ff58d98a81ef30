"""The files that the role writes, and how they are found in a node's record."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

from .._base.entry_rules import Entry
from .._base.errors import GpufleetError
from . import installation
from .storage_rules import POLICY_PATH

TMPFILES = "/etc/tmpfiles.d/gpufleet-enroot.conf"
PROFILES, PROFILE = "/etc/apparmor.d", "gpufleet-enroot"
# These lie in the folder of enroot.conf.
DROP_IN = "enroot.conf.d/zz-gpufleet.conf"  # read last
HOOKS, LOGINS, CERTIFICATES = "hooks.d", "gpufleet-logins", "gpufleet-certificates"


def entries_among(noted: Sequence[Entry]) -> list[Entry]:
    """Pick the record's entries for the role's files."""
    of_files = [entry for entry in noted if entry["kind"] == "file"]
    folders = _folders([entry["name"] for entry in of_files])
    exact = {TMPFILES, f"{PROFILES}/{PROFILE}", POLICY_PATH, *(f"{folder}/{DROP_IN}" for folder in folders)}
    holding = {f"{folder}/{name}" for folder in folders for name in (HOOKS, LOGINS, CERTIFICATES)}
    return [entry for entry in of_files if entry["name"] in exact or os.path.dirname(entry["name"]) in holding]


def is_sites_hook(entry: Entry) -> bool:
    """Say whether the site has put a script of its own in the place of a link that we made."""
    path = entry["name"]
    was_link = os.path.basename(os.path.dirname(path)) == HOOKS and "written" not in entry
    return was_link and os.path.isfile(path) and not os.path.islink(path)


def _folders(names: Sequence[str]) -> set[str]:
    """List where enroot.conf is, or was. Our drop-in tells that of an Enroot which has been uninstalled."""
    folders = {name.removesuffix(f"/{DROP_IN}") for name in names if name.endswith(f"/{DROP_IN}")}
    with suppress(GpufleetError):  # the role has written nothing for an Enroot that it cannot read
        if present := installation.find():
            folders.add(present.folder)
    return {installation.packaged("").folder, *folders}
