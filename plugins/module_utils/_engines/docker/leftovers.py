"""What gpu_runtime wrote into daemon.json, and is no longer asked for."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from ..._base import commands, leftovers, socket_http
from ..._base.data import KeyPath, Table
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._system import systemd
from ..request_rules import RuntimeRequest
from . import activation_rules, leftover_rules
from .installation import Docker

Wanted = Callable[[Table], tuple[Table, RuntimeRequest]]


class Pruner:
    """Takes part in one edit of daemon.json."""

    def __init__(self, run: Run, docker: Docker, wanted: Wanted) -> None:
        self.run, self.docker, self.wanted = run, docker, wanted
        self.file = leftovers.Settings(run, "", {})

    def prune(self, present: Table, kept: Table) -> Table:
        if not present:  # so nothing in it is ours
            return kept
        self.file = leftovers.Settings(self.run, self.docker.path, present)
        try:
            fresh, resolved = self.wanted(self.file.site)
        except GpufleetError:  # the request does not go with the site's earlier value, which therefore stays away
            fresh, resolved = self.wanted(present)
        has_kubelet = resolved.in_kubernetes or bool(commands.which("kubelet"))

        def obstacle(key: KeyPath) -> str | None:
            reason = leftover_rules.obstacle(key, fresh, self.docker.flags, resolved, has_kubelet=has_kubelet)
            return reason or (_use_of_runtime(self.docker, present, key[1:2]) if key[0] == "runtimes" else None)

        is_asked = partial(leftover_rules.is_asked, kept=kept, resolved=resolved, has_kubelet=has_kubelet)
        return self.file.prune(kept, fresh, is_asked, obstacle)


def _use_of_runtime(docker: Docker, config: Table, names: Collection[object]) -> str | None:
    """Name the containers that have one of these runtimes. A stopped one could never start again without it."""
    if not systemd.is_running():
        return None
    socket_path = docker.socket(config)
    if not (socket_path and docker.unit.state().active):
        return (
            "Docker cannot be asked which containers use this runtime. Run again once Docker runs and listens on a "
            "local socket."
        )

    def get(path: str) -> Any:
        return json.loads(socket_http.get("Docker", socket_path, path) or "null")

    listed = get("/containers/json?all=1")
    if not isinstance(listed, list):
        raise GpufleetError(f"Docker gives no list of its containers on {socket_path}. See its journal.")
    containers = filter(None, (get(f"/containers/{summary['Id']}/json") for summary in listed))
    users = [container for container in containers if container["HostConfig"]["Runtime"] in names]
    return (
        f"run again once the containers that use this runtime are removed: {activation_rules.names(users)}"
        if users
        else None
    )
