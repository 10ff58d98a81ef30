"""Gives IMEX its list of nodes. A restart ends the memory that a node exports, so there is none under jobs."""

from __future__ import annotations

import os
import socket

from ..._base import commands, files, leftovers
from ..._base.config_file import editing
from ..._base.run import Run
from ..._driver.api import IMEX
from ..._editors import key_value
from ..._system import systemd
from ..._system.platform import Platform
from . import imex_rules, paths
from .settings import JobSettings

_CONFIG = "/etc/nvidia-imex/config.cfg"
_UNIT = systemd.Unit(IMEX)


def ensure(run: Run, platform: Platform, settings: JobSettings) -> bool:
    """Say whether the node has a list, or would have."""
    nodes, config = settings.imex_nodes, _config()
    path = _path(config)
    if not platform.is_image and (fault := _fault_on_node(nodes, is_bound=bool(config.get("BIND_INTERFACE_IP")))):
        run.pending.append(
            f"writing {path}, since {fault}. Set gpu_fabric_imex_address to the address at which the domain's other "
            "nodes reach each node."
        )
        return os.path.exists(path)
    with editing(run, path, strict=False) as file:
        listed = imex_rules.listed_in(file.text)
        difference = imex_rules.difference(listed, nodes)
        if difference and listed and not (settings.imex_replace or _is_ours(run, path, file.text)):
            run.pending.append(
                f"writing IMEX's list of nodes, since {path} is the site's own, and {difference}. The file was left as "
                "it is. Correct the inventory, or set gpu_fabric_imex_replace."
            )
            return True
        if difference:
            file.save_for_undo(imex_rules.text_of(nodes))
    if not platform.is_image:
        _catch_up(run, platform, path, may_restart=settings.imex_restart)
    return True


def drop(run: Run) -> None:
    def obstacle() -> str | None:
        state = _UNIT.state()
        if state.active or state.enablement == "enabled":
            return f"{IMEX} needs that file. Once no job depends on IMEX, run `systemctl disable --now {IMEX}`."
        return None

    leftovers.of_file(run, leftovers.file_entry(run, _path(_config())), obstacle=obstacle)


def _config() -> dict[str, str]:
    return key_value.parse(files.read_text(_CONFIG))


def _path(config: dict[str, str]) -> str:
    return os.path.join("/", config.get("IMEX_NODE_CONFIG_FILE") or paths.IMEX_NODES)


def _is_ours(run: Run, path: str, text: str) -> bool:
    """Go by the record, since IMEX documents no comment by which the file could say so."""
    entry = leftovers.file_entry(run, path)
    return bool(entry and text in (entry.get("written"), *entry.get("replaced", [])) and text != entry.get("earlier"))


def _fault_on_node(nodes: list[str], *, is_bound: bool) -> str | None:
    """Say why IMEX could not use the list here. It looks in it for an address of its own, unless it is given one."""
    addresses = []
    for node in nodes:
        found = [node] if imex_rules.is_numeric(node) else _resolved(node)
        if not found:
            return f"this node finds no address for {node}"
        if any(map(imex_rules.leads_to_self, found)):
            return f"{node} means {found[0]} on this node"
        addresses += found
    return None if is_bound or any(map(_is_own, addresses)) else "none of the list's addresses is this node's"


def _resolved(name: str) -> list[str]:
    lines = commands.run(["getent", "ahosts", name], timeout=10).stdout.splitlines()
    return [words[0] for words in map(str.split, lines) if words and imex_rules.is_numeric(words[0])]


def _is_own(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.bind((address, 0))
    except OSError:
        return False
    return True


def _catch_up(run: Run, platform: Platform, path: str, *, may_restart: bool) -> None:
    """Have a running daemon take the list, which it reads as it starts. The driver's role starts one that is not."""
    state = _UNIT.state()
    if not state.active or not (path in run.written or files.changed_at(path) > state.started_at):
        return
    # Nodes with different lists refuse each other, so an idle node's restart alone would split a working domain.
    obstacle: str | None = "gpu_fabric_imex_restart is false"
    if may_restart:
        from ..._drain.api import drain  # late, since a node compiles what it imports

        obstacle = drain.obstacle(platform, every=False)
    if obstacle:
        run.postpone(
            f"restarting {IMEX} for its new list of nodes, since {obstacle}. Drain the whole domain, and run again "
            "with gpu_fabric_imex_restart.",
            cure=f"restart {IMEX}",
        )
    elif run.act(f"restart {IMEX} for its new list of nodes, with no work on the node", interrupts=True):
        _UNIT.require("restart")
