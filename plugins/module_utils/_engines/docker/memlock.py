"""Unlimited locked memory for Docker's containers, which gpu_fabric asks for. A limit that the site has set stays."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base import commands
from ..._base.data import Table, lookup
from ..._base.run import Run
from ..._system.flag_text import Flag, flag_values
from ..._system.platform import Platform
from . import merge_rules
from .installation import Docker

KEY = "default-ulimits"
_UNLIMITED = {"Name": "memlock", "Soft": -1, "Hard": -1}


def can_be_lifted(platform: Platform) -> bool:
    """Tell whether root may lift the limit. Where it may not, asking for that stops every container, and logins."""
    return platform.is_image or commands.run(["sh", "-c", "ulimit -l unlimited"]).ok


def applied(config: Table, flags: Sequence[Flag]) -> Table:
    """Add the limit unless there is one. Docker does not start with ulimits in both the file and its flags."""
    if flag_values(flags, "default-ulimit") or lookup(config, (KEY, "memlock")) is not None:
        return config
    return merge_rules.apply(config, {KEY: {"memlock": _UNLIMITED}})


def asked_keys(run: Run, docker: Docker, config: Table) -> list[str]:
    """List the keys that the running daemon is held to. Where the site's limit stands in place of ours, say so."""
    by_flag = flag_values(docker.flags, "default-ulimit")
    limits = [merge_rules.field(lookup(config, (KEY, "memlock")), side) for side in ("Soft", "Hard")]
    if not {"memlock=-1", "memlock=-1:-1"}.isdisjoint(by_flag):
        return []
    if all(limit in (-1, (1 << 63) - 1) for limit in limits):
        return [KEY]
    notice = (
        f"{docker.unit.name} sets its ulimits by flags, so containers' locked memory was left limited. Add "
        "--default-ulimit memlock=-1 to those flags."
        if by_flag
        else f"{docker.path} limits containers' locked memory to {limits[0]} bytes, which was kept, and RDMA may fail "
        "in them. To lift it, put memlock: -1 into gpu_runtime_docker_ulimits."
    )
    if notice not in run.digest.notices:  # a new file's edit is worked out twice
        run.digest.notices.append(notice)
    return []
