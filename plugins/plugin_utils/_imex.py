"""Works out IMEX's list of nodes from the inventory. A whole group gets the same, whoever is in the play."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TypeVar

from ..module_utils._base.errors import GpufleetError
from ..module_utils._fabric.for_jobs import imex_rules
from ..module_utils._fabric.for_jobs.settings import JobSettings
from ._other_hosts import Variables
from ._step_action import StepAction

SomeSettings = TypeVar("SomeSettings", bound=JobSettings)
_GROUP, _ADDRESS = "gpu_fabric_imex_group", "gpu_fabric_imex_address"


def with_nodes(step: StepAction, settings: SomeSettings) -> SomeSettings:
    """Fill in `imex_nodes` from `imex_group`."""
    group, host = settings.imex_group, step.variables["inventory_hostname"]
    if not group:
        return settings
    if settings.imex_nodes:
        raise GpufleetError(f"{host} has both {_GROUP} and gpu_fabric_imex_nodes. Keep one of them.")
    members = step.variables["groups"].get(group)
    if not members:
        raise GpufleetError(
            f"{_GROUP} of {host} is {group!r}, and the inventory has no hosts in such a group. Correct that variable, "
            "or add the group."
        )
    if host not in members and not step.in_image:
        raise GpufleetError(
            f"{host} is not in {group}, its {_GROUP}. Add the host to that group, or set that variable only for the "
            "group."
        )
    if len(members) > imex_rules.MAX_NODES:
        raise GpufleetError(
            f"The group {group} has {len(members)} hosts, and the limit is {imex_rules.MAX_NODES}. "
            f"Give each NVLink domain a group of its own in {_GROUP}."
        )
    # By name, since a dynamic inventory keeps no order.
    names = sorted(map(str, members), key=_by_number)
    addresses = [_address(step, name, group) for name in names]
    imex_rules.check(addresses, [f"{name}'s {_ADDRESS}" for name in names])
    return replace(settings, imex_nodes=addresses)


def _address(step: StepAction, name: str, group: str) -> str:
    variables = Variables(step, name)
    if (own := str(variables.get(_GROUP) or "")) != group and not step.in_image:
        raise GpufleetError(
            f"{name} is in {group}, but its {_GROUP} is {own or 'not set'}, so the domain's lists would differ. Set "
            f"{_GROUP} in the variables of the group {group}."
        )
    return str(variables.get(_ADDRESS) or variables.get("ansible_host") or name)


def _by_number(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
