"""The steps of an image's build, in their order. image.yml and the bright role share them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.validation import check_type_path

from ...module_utils._base.errors import GpufleetError
from ...module_utils._driver.settings import DriverSettings
from ...module_utils._registry.settings import RegistrySettings
from ...module_utils._slurm.settings import SlurmSettings
from ...module_utils._toolkit.settings import ToolkitSettings
from .. import _image_settings, _run_identity
from .._lock import finding
from .._step_action import Result, StepAction, skipped


def read_manifest(step: StepAction) -> Result:
    """Give the variables and the pins of a build that is to be repeated. It asks no host."""
    path = os.path.abspath(check_type_path(step.shared.image_manifest))
    manifest = _image_settings.read_manifest(path)
    settings = _image_settings.to_repeat(manifest, path, step.variable)
    pins = {name: manifest[name] for name in ("kernel", "driver", "packages")}
    return {
        "changed": False,
        "settings": {"gpufleet_image_gpu": manifest["gpu"], **settings},
        "fixed": _image_settings.choosing_versions(settings) if "settings" in manifest else {},
        "pins": {**pins, "tarball_sha256": manifest.get("tarball", {}).get("sha256", "")},
    }


def refuse_other_versions(step: StepAction, fixed: Mapping[str, Any]) -> Result:
    """Refuse an extra variable that has outranked one of the manifest's versions."""
    for name, value in fixed.items():
        if str(step.variable(name, value)) != str(value):
            raise GpufleetError(
                f"A repeated build takes {name} from the manifest. Leave out that extra variable, or unset "
                "gpufleet_image_manifest."
            )
    return {"changed": False}


def claim(step: StepAction, root: str) -> Result:
    """Keep other builds off the root. Take it over from one that has died."""
    _check_lock(step)
    arguments = {"root": root, "builder": _run_identity.owner()}
    result = step.call("_image.root_directory.claim", arguments, keeps_record=False)
    holder = result.get("holder")
    if holder and (step.shared.break_lock or _run_identity.is_over(holder)):
        return step.call("_image.root_directory.claim", {**arguments, "displaced": holder["run"]}, keeps_record=False)
    return result


def release(step: StepAction, root: str) -> Result:
    arguments = {"root": root, "builder": _run_identity.owner()}
    return step.call("_image.root_directory.release", arguments, keeps_record=False)


def _check_lock(step: StepAction) -> None:
    """Refuse a damaged lock of versions before the root is touched. A build that is repeated does not read it."""
    if not step.shared.image_manifest:
        finding.in_force(step)


def unpack(step: StepAction) -> Result:
    _check_lock(step)
    if not step.shared.image_tarball:
        return skipped("gpufleet_image_tarball is not set")
    arguments = {"root": step.shared.image_root, "tarball": check_type_path(step.shared.image_tarball)}
    return step.call("_image.root_directory.unpack", arguments, keeps_record=False)


def choose_roles(step: StepAction) -> Result:
    """List the roles that the image gets after the driver, the toolkit and the engines."""
    shared, has_driver = step.shared, _has_driver(step)
    is_dgx = shared.image_gpu.lower().startswith("dgx") if shared.image_dgx is None else shared.image_dgx
    is_chosen = {
        "dgx_image": is_dgx and has_driver,
        "gpu_fabric": shared.fabric and has_driver,
        "slurm_gpu": shared.image_slurm,
        "apptainer": shared.apptainer,
        "enroot": shared.wants_enroot,
        "pyxis": shared.pyxis,
        "image_registry": step.read(RegistrySettings).certificate and _is_being_built(step),
        "gpu_config": has_driver,
        "gpu_health": shared.health and has_driver,
    }
    return {"changed": False, "roles": [role for role in is_chosen if is_chosen[role]]}


def finish(step: StepAction) -> Result:
    """Give the image its first-boot units and its manifest."""
    if not _is_being_built(step):
        return skipped(step.notes.skip or "only its needs are listed")
    arguments = {
        "has_driver": _has_driver(step),
        "makes_cdi_spec": step.read(ToolkitSettings).cdi,
        "keeps_munge_key": step.shared.image_slurm and bool(step.read(SlurmSettings).munge_key_in_image),
        "stated": _image_settings.stated(step.variable),
    }
    return step.call("_image.finishing.finish", arguments)


def _has_driver(step: StepAction) -> bool:
    return step.read(DriverSettings).package_state != "absent"


def _is_being_built(step: StepAction) -> bool:
    return not step.notes.skip and not step.situation.lists_needs
