"""The last step of needs.yml."""

from __future__ import annotations

from ...module_utils._packages import needs_rules
from .. import _notes
from .._step_action import Result, StepAction


def gather(step: StepAction) -> Result:
    """Merge what the roles have said that each host needs. It asks no host."""
    answered, asked = step.variable("ansible_play_hosts"), step.variable("ansible_play_hosts_all")
    by_host = {host: _notes.load(host).needs + _notes.load(host, in_image=True).needs for host in answered}
    return {"changed": False, "report": needs_rules.report(by_host, [host for host in asked if host not in by_host])}
