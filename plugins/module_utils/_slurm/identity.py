"""Finds out which node this host's slurmd is."""

from __future__ import annotations

import os
import socket
from contextlib import suppress

from .._base.errors import GpufleetError
from . import client, copies, daemons, flags_text, name_rules, trial
from .conf.document_text import Document


def describe(config: str) -> name_rules.Slurmd:
    require_one_node()
    flags = daemons.flags(daemons.NODE)
    found = ""
    if not _given_name(flags) and daemons.is_running(daemons.NODE):
        path = daemons.SENT_PATH if "--conf-server" in flags or not os.path.exists(config) else config
        found = _found_name(Document(path, copies.read))
    aliases, addresses = _own_names()
    return name_rules.Slurmd(
        given_name=_given_name(flags),
        found_name="" if "-F" in flags else found,
        is_dynamic="-Z" in flags,
        is_mapped="-F" in flags,
        aliases=aliases,
        addresses=addresses,
    )


def require_one_node() -> None:
    if len({flags_text.parse("slurmd", one.argv).get("-N") for one in daemons.daemons(daemons.NODE)}) > 1:
        raise GpufleetError(
            "This host runs several slurmd, as several nodes, which gpufleet does not support. Take the host out of "
            "slurm_nodes, or leave it out with --limit."
        )


def node() -> tuple[str, Document]:
    """Give the node's name, and slurm.conf as slurmd reads it."""
    main = Document(daemons.nodes_config(), copies.read)
    return name_in(main), main


def name_in(main: Document) -> str:
    """Name the node that slurmd takes this host for with that slurm.conf, or else the host."""
    flags = daemons.flags(daemons.NODE)
    return _given_name(flags) or (_mapped_name(main) if "-F" in flags else _found_name(main)) or daemons.host_name()


def naming_arguments(name: str) -> list[str]:
    """Give the flags by which a trial of slurmd finds its node. With -F it would call the controller."""
    flags = daemons.flags(daemons.NODE)
    if "-F" in flags:
        return ["-N", name]
    arguments = ["-Z"] if "-Z" in flags else []
    for flag in ("-N", "--conf", "--parameters"):
        if flag in flags:
            arguments += [flag, flags[flag]]
    return arguments


def name_by_controller(config: str) -> str:
    """Ask the controller for the node's name, where slurmd has not fetched its files yet."""
    names = {node.get("NodeHostName", name): name for name, node in client.nodes(config).items()}
    return next((names[alias] for alias in _own_names()[0] if alias in names), "")


def _given_name(flags: dict[str, str]) -> str:
    return flags.get("-N") or (socket.gethostname() if "-Z" in flags else "")


def _found_name(main: Document) -> str:
    if name := name_rules.by_host_name(main).get(daemons.host_name()):  # slurmd's first rule
        return name
    if not main.nodes:
        return ""
    if not daemons.program("slurmd"):
        names = {host.partition(".")[0]: name for host, name in name_rules.by_host_name(main).items()}
        return names.get(daemons.host_name(), "")
    return trial.print_gres(main, {"cgroup.conf": trial.inert_cgroups()}, []).node_name


def _mapped_name(main: Document) -> str:
    return name_by_controller(main.path) if daemons.is_running(daemons.NODE) else ""


def _own_names() -> tuple[list[str], list[str]]:
    """List the host's names in the order in which slurmd tries them, and their addresses."""
    names = [daemons.host_name(), socket.gethostname()]
    addresses: list[str] = []
    with suppress(OSError, UnicodeError):
        canonical, aliases, addresses = socket.gethostbyname_ex(socket.gethostname())
        names += [canonical, *aliases]
    return [name for name in dict.fromkeys(names) if not name.startswith("localhost")], addresses
