"""Which of Slurm's nodes each host is. A host whose slurmd already is a node never becomes a second one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._base.errors import GpufleetError
from .conf.document_text import Document

if TYPE_CHECKING:
    from .cluster.host_rules import Host
    from .running_rules import Loaded


class Slurmd(NamedTuple):
    """What tells which node a host's slurmd is, or will be."""

    given_name: str = ""  # by its flags
    found_name: str = ""  # in its own slurm.conf
    is_dynamic: bool = False
    is_mapped: bool = False  # the controller picks one of its FUTURE nodes
    aliases: Sequence[str] = ()
    addresses: Sequence[str] = ()


def by_host_name(main: Document) -> dict[str, str]:
    """Map each NodeHostname to its node. It is the node's own name, unless the record says otherwise."""
    return _by_key(main, "nodehostname")


def _by_key(main: Document, key: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, record in main.nodes.items():
        if name == record.names[0]:
            values = record.entry.hosts(key) if key in record.entry.statement.values else record.names
            for value, node in zip(values, record.names):
                found.setdefault(value, node)
    return found


def nodes_by_name(main: Document, loaded: Loaded, hosts: Sequence[Host]) -> dict[str, Host]:
    finder = _NodeFinder(main, loaded)
    found: dict[str, Host] = {}
    for host in (host for host in hosts if host.is_node):
        name = finder.running_name(host) if host.runs_slurmd else finder.coming_name(host)
        first = found.setdefault(name, host)
        if first is not host:
            raise GpufleetError(
                f"{first.name} and {host.name} would both be Slurm's node {name}, so no file of Slurm's was "
                "changed. Give each a host name of its own, or list the machine once in slurm_nodes."
            )
    return found


class _NodeFinder:
    def __init__(self, main: Document, loaded: Loaded) -> None:
        self.main, self.loaded = main, loaded
        self.by_host = by_host_name(main)
        self.by_address = _by_key(main, "nodeaddr")
        self.by_loaded_host = {node.get("NodeHostName"): name for name, node in loaded.items()}

    def running_name(self, host: Host) -> str:
        slurmd = host.slurmd
        name = slurmd.given_name or slurmd.found_name
        if slurmd.is_mapped:
            name = next(filter(None, map(self.by_loaded_host.get, slurmd.aliases)), "")
        if slurmd.is_dynamic or name in self.main.nodes:
            return name
        if name:
            raise GpufleetError(
                f"{host.name} runs slurmd as the node {name}, which {self.main.path} on Slurm's controller does not "
                "define, so no file of Slurm's was changed. Define the node in that file, or stop slurmd on "
                f"{host.name}."
            )
        raise GpufleetError(
            f"{host.name} runs slurmd, which can no longer find its node in its slurm.conf and would not start "
            "again. No file of Slurm's was changed. Give the host its earlier name back, or start slurmd with -N."
        )

    def coming_name(self, host: Host) -> str:
        slurmd = host.slurmd
        if slurmd.given_name or slurmd.is_mapped:
            return slurmd.given_name or host.host_name
        if name := next(filter(None, map(self.by_host.get, slurmd.aliases)), ""):
            return name
        if host.is_controller and "localhost" in self.by_host:
            return self.by_host["localhost"]
        if host.host_name == "localhost":
            raise GpufleetError(f"{host.name} has the host name localhost. Give it a name of its own for Slurm.")
        self._refuse_second_record(host)
        return host.host_name

    def _refuse_second_record(self, host: Host) -> None:
        short = host.host_name
        if "DYNAMIC_NORM" in self.loaded.get(short, {}).get("State", ""):
            raise GpufleetError(
                f"Slurm has {short} as a dynamic node, and slurmd on {host.name} is not set to start with -Z. No "
                f"file of Slurm's was changed. Add -Z there, or run `scontrol delete NodeName={short}`."
            )
        if short in self.main.nodes:
            raise self.main.nodes[short].entry.fault(
                f"the node {short} has another NodeHostname, so it is not the host {host.name}. Rename the node or the "
                "host."
            )
        for address in (host.address, *host.slurmd.addresses, *host.slurmd.aliases):
            name = self.by_address.get(address)
            values = self.main.nodes[name].values if name else {}
            is_same_daemon = values.get("port", "") in ("", self.main.get("SlurmdPort", "6818"))
            if name and is_same_daemon and values.get("state", "").upper() != "FUTURE":
                raise self.main.nodes[name].entry.fault(
                    f"the node {name} has the address of {host.name}, whose slurmd would not take that name. No "
                    f"file of Slurm's was changed. Add NodeHostname={short} here, or start slurmd with -N {name}."
                )
