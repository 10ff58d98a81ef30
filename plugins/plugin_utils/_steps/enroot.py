"""The steps of the role enroot."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._enroot.settings import EnrootSettings
from ...module_utils._slurm.settings import HostSettings
from .._step_action import Result, StepAction, skipped

ROLE = "enroot"


def install(step: StepAction) -> Result:
    settings = step.read(EnrootSettings)
    if not step.notes.python:
        return skipped("it has no Python")
    has_logins = settings.logins or settings.ngc_api_key
    if step.in_image:  # whoever can boot or copy an image can read all of it
        settings = replace(settings, ngc_api_key="", logins={})
    result = step.call("_enroot.role.ensure", {"settings": settings, "certificate": _certificate(step)})
    if step.in_image and has_logins:
        result["remarks"] = ["Enroot's logins are kept out of the image. site.yml gives them to the running nodes."]
    return result


def prune(step: StepAction) -> Result:
    if not step.notes.python:
        return skipped("it has no Python")
    of_pyxis = [step.variables.get(name, {}) for name in ("__pyxis_pruned_first", "__pyxis_pruned")]
    if any(result.get("pending") for result in of_pyxis):
        return skipped("Pyxis, which calls Enroot, has to go first")
    arguments = {
        "config": step.read(HostSettings).config_path,
        "pyxis_is_pruned": any(result.get("changed") for result in of_pyxis),
    }
    return step.call("_remove.enroot.prune", arguments)


def _certificate(step: StepAction) -> str:
    """Give the registry's, which a node does not have yet in a preview, nor an image before that role has run."""
    if stated := step.variable("image_registry_certificate"):
        return str(stated)
    servers = step.variables["groups"].get("image_registries", [])
    server = step.variable("image_registry_host") or next(iter(servers), "")
    if step.in_image or server not in step.variables["groups"]["all"]:
        return ""
    described = step.variables.get("__image_registry_described", {})
    served = step.variables["hostvars"][server].get("__image_registry_served", {})
    return str(described.get("certificate") or served.get("certificate", ""))
