"""The steps of the role image_registry. `server` is the inventory's name for the host that serves."""

from __future__ import annotations

from ...module_utils._base.errors import GpufleetError
from ...module_utils._registry.settings import RegistrySettings
from .._step_action import Result, StepAction, skipped

ROLE = "image_registry"


def serve(step: StepAction, server: str) -> Result:
    """Serve the registry, if this is its host. Every host checks that there is one."""
    if not step.variable("image_registry_certificate") and server not in step.variables["groups"]["all"]:
        raise GpufleetError(
            "The inventory names no host for the registry. Put that host into the group image_registries, or set "
            "image_registry_host."
        )
    if step.host != server:
        return skipped("it is not the registry's host")
    return step.call("_registry.server.ensure", {"settings": step.read(RegistrySettings)})


def describe(step: StepAction) -> Result:
    pending = "trusting the registry, since its host {host} cannot be reached. Run again once that host is back."
    return step.call("_registry.server.describe", if_unreachable=pending)


def trust(step: StepAction, server: str, described: Result) -> Result:
    if described.get("is_unreachable"):
        return skipped("the registry's host cannot be reached")
    if step.notes.is_taken:
        return skipped(step.notes.skip)
    if step.notes.host_name and not step.notes.python:
        return skipped("it has no Python")
    found = described
    if "address" not in found and server in step.variables["groups"]["all"]:
        found = step.variables["hostvars"][server].get("__image_registry_served", {})
    # Not with step.read, which would send the logins along to every node, for masking.
    arguments = {
        name: str(step.variable(f"image_registry_{name}") or found.get(name, "")) for name in ("address", "certificate")
    }
    return step.call("_registry.trust.ensure", arguments)
