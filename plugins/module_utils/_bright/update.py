"""Syncs the image to nodes that run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from .._base import commands, versions
from .._base.run import Run
from .._editors import hostlist
from . import cluster, request_rules, state
from .change import act
from .cmsh import Cmsh
from .request_rules import Image
from .settings import BrightSettings

_QUESTION = "grep btime /proc/stat; echo kernel $(uname -r); cat /proc/driver/nvidia/version"


def sync(run: Run, cmsh: Cmsh, settings: BrightSettings, image: Image) -> list[str]:
    """Update the named nodes that are up, or do a dry run of that. Give what Bright said."""
    known = cluster.nodes(cmsh)
    names = request_rules.node_names(settings)
    members = [name for name in names if name in known and known[name]["category"] == settings.category]
    running = [name for name in members if known[name]["status"].strip("[ ").startswith("UP")]
    if settings.imageupdate == "none" or not running:
        return []
    if settings.imageupdate == "dry":
        lines = ["device", f"imageupdate -n {','.join(running)}"]
        said = [] if run.check_mode else cmsh.run(lines, 3600).splitlines()
        return [f"A dry run, which changes nothing: cmsh -c '{'; '.join(lines)}'. See synclog there.", *said]
    asked = [name for name in running if cluster.image_of(known[name]) in ("", settings.image)]
    ready = _running_the_image(asked, image.kernel, image.driver_version)
    if waiting := [name for name in running if name not in ready]:
        run.pending.append(
            f"updating {hostlist.fold(waiting)}, since a check over SSH did not find the image's kernel and driver "
            "booted there. Reboot those nodes, and check that the head node can log in to them."
        )
    flags = "-w" if cmsh.is_before_9 else "-w --wait"
    lines = ["softwareimage", "updateprovisioners", "device", f"imageupdate -n {','.join(ready)} {flags}"]
    return cmsh.run(lines, 4 * 3600).splitlines() if ready and act(run, "update the running nodes", lines) else []


def _running_the_image(names: Sequence[str], release: str, driver: str) -> list[str]:
    """Find the nodes that have booted the image. A sync would take any other's modules and libraries from it."""
    given_at = state.load().assigned

    def runs_it(name: str) -> bool:
        said = commands.run(["ssh", "-oBatchMode=yes", "-oConnectTimeout=10", name, _QUESTION]).stdout
        booted, loaded = re.search(r"^btime (\d+)", said, re.M), re.search(r"^NVRM version:.*", said, re.M)
        if not booted or int(booted[1]) <= given_at.get(name, 0) or f"kernel {release}" not in said.splitlines():
            return False
        return not (loaded and driver) or versions.find(loaded[0]) == driver

    with ThreadPoolExecutor(32) as pool:
        return [name for name, does in zip(names, pool.map(runs_it, names)) if does]
