"""Syncing the image to nodes that run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._base import commands, versions
from .._base.run import Run
from .._editors import hostlist
from . import cluster
from . import request_rules as rules
from .change import act, load_state
from .cmsh import Cmsh
from .request_rules import Settings

_QUESTION = "grep btime /proc/stat; echo kernel $(uname -r); cat /proc/driver/nvidia/version"


def sync(run: Run, cmsh: Cmsh, settings: Settings, image: Mapping[str, Any]) -> list[str]:
    """Gives what a dry run said."""
    known, mode = cluster.nodes(cmsh), settings["imageupdate"]
    members = (name for name in rules.nodes(settings) if known.get(name, {}).get("category") == settings["category"])
    running = [name for name in members if known[name]["status"].strip("[ ").startswith("UP")]
    if mode == "write":
        asked = [name for name in running if cluster.image_of(known[name]) in ("", settings["image"])]
        ready = _running_the_image(asked, image["kernel"], settings["driver_version"])
        if waiting := [name for name in running if name not in ready]:
            run.pending.append(
                f"updating {hostlist.fold(waiting)}, not seen to have booted the image with its kernel and driver. "
                "Reboot them."
            )
        running = ready
    if mode == "none" or not running:
        return []
    lines = ["device", f"imageupdate -n {','.join(running)}"]
    if mode == "write":
        flags = "-w --wait" if cmsh.version >= (9,) else "-w"
        lines = ["softwareimage", "updateprovisioners", "device", f"{lines[1]} {flags}"]
        return cmsh.run(lines, 4 * 3600).splitlines() if act(run, "update the running nodes", lines) else []
    said = [] if run.check_mode else cmsh.run(lines, 3600).splitlines()
    return [f"A dry run, which changes nothing: cmsh -c '{'; '.join(lines)}'. See synclog there.", *said]


def _running_the_image(names: Sequence[str], release: str, driver: str) -> list[str]:
    """A sync would take the modules and libraries of any other from under it."""
    given_at = load_state()["assigned"]

    def runs_it(name: str) -> bool:
        said = commands.run(["ssh", "-oBatchMode=yes", "-oConnectTimeout=10", name, _QUESTION]).stdout
        booted, loaded = re.search(r"^btime (\d+)", said, re.M), re.search(r"^NVRM version:.*", said, re.M)
        if not booted or int(booted[1]) <= given_at.get(name, 0) or f"kernel {release}" not in said.splitlines():
            return False
        return not (loaded and driver) or versions.find(loaded[0]) == driver

    with ThreadPoolExecutor(32) as pool:
        return [name for name, does in zip(names, pool.map(runs_it, names)) if does]
