"""Gathering what each role said it needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..module_utils._packages import needs_rules

DOCUMENTATION = r"""
name: _needs_report
short_description: Merge the roles' needs by system (internal)
description:
  - Serves the C(needs) playbook, and may change in any release.
author: The gpufleet project
positional: hostvars, asked
options:
  _input:
    description: The hosts.
    type: list
    elements: str
    required: true
  hostvars:
    description: Ansible's variable of that name.
    type: dict
    required: true
  asked:
    description: The hosts, and those that have failed.
    type: list
    elements: str
    required: true
"""

RETURN = r"""
_value:
  description: The report.
  type: dict
"""

_ROLES = (
    "nvidia_driver",
    "nvidia_container_toolkit",
    "gpu_runtime",
    "gpu_health",
    "dgx_image",
    "slurm_gpu",
    "apptainer",
)
_RESULTS = ("__platform", *(f"__{role}_result" for role in _ROLES))


def needs_report(
    hosts: Sequence[str], hostvars: Mapping[str, Mapping[str, Any]], asked: Sequence[str]
) -> dict[str, Any]:
    results = {host: [hostvars[host].get(name, {}) for name in _RESULTS] for host in hosts}
    by_host = {host: [one["needs"] for one in found if "needs" in one] for host, found in results.items()}
    return needs_rules.report(by_host, [host for host in asked if host not in by_host])


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_needs_report": needs_report}
