"""Asks one node for its InfiniBand ports and its NVLink domain."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from ..._base import commands
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._cabling.api import HostPort, own_ports
from ..._system import nvlink_domain
from ..._system.settings import SharedSettings
from .. import daemons, identity
from .survey_rules import Sighting


def look(
    run: Run, shared: SharedSettings, host: str, rails: list[str], *, needs_name: bool, discovers: bool
) -> dict[str, Sighting]:
    """`rails` is this host's gpufleet_rails, since `shared` may be another's."""
    node = domain = ""
    if needs_name and daemons.program("slurmd"):
        with suppress(GpufleetError):  # the plan then goes by the host's names
            node = identity.node()[0]
    if not discovers:
        return {"sighting": Sighting(node=node)}
    try:
        domain = nvlink_domain.find()
    except GpufleetError as error:
        run.digest.notices.append(f"The node's NVLink domain is not known: {error}. Run doctor.yml on the node.")
    ports = [HostPort(host, **port) for port in own_ports.describe(replace(shared, rails=rails))["ports"]]
    can_read = bool(commands.which("ibnetdiscover"))
    return {"sighting": Sighting(node=node, ports=ports, can_read=can_read, domain=domain)}
