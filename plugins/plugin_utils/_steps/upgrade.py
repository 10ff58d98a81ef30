"""The steps of upgrade.yml. `side` is "new" on the way forward, and "old" on the way back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...module_utils._base.errors import GpufleetError
from ...module_utils._driver.settings import DriverSettings
from ...module_utils._upgrade.settings import UpgradeSettings
from .. import _declarations, _run_identity
from .._step_action import Result, StepAction, skipped
from .drain import kubectl_host
from .node import doctor_ignores

_LEFT_ALONE = ("remove.yml",)


def preview(step: StepAction) -> Result:
    if step.notes.skip:
        return {**skipped(step.notes.skip), "is_due": False}
    settings = step.read(UpgradeSettings)
    if settings.reboot:
        _require_remote(step)
    result = _call(step, "_upgrade.plan.preview", {"settings": settings}, is_before_lock=True)
    return {**result, "kubectl_host": kubectl_host(step)}


def fetch(step: StepAction) -> Result:
    return _call(step, "_upgrade.plan.fetch", {"settings": step.read(UpgradeSettings)}, is_before_lock=True)


def begin(step: StepAction, reboots: bool) -> Result:
    if reboots:
        _require_remote(step)
    arguments = {"reboots": reboots, "cancels": step.read(UpgradeSettings).cancel}
    return _call(step, "_upgrade.course.begin", arguments, is_before_lock=True)


def install(step: StepAction, side: str) -> Result:
    driver = _declarations.read(DriverSettings, {"nvidia_driver_hold"} & step.variables.keys(), step.variable)
    return _call(step, "_upgrade.move.install", {"side": side, "holds": driver.hold})


def bring_up(step: StepAction, side: str) -> Result:
    arguments = {"side": side, "timeout": step.read(UpgradeSettings).timeout, "ignore": doctor_ignores(step)}
    return _call(step, "_upgrade.move.bring_up", arguments)


def end(step: StepAction, failure: str, stays_drained: bool) -> Result:
    """Unlock the node, and stop the rollout after a `failure`. A node that stays drained is left to a later run."""
    cancels = step.read(UpgradeSettings).cancel
    if stays_drained:
        result = _call(step, "_upgrade.course.leave", {})
    else:
        result = _call(step, "_upgrade.course.end", {"side": "old" if cancels or failure else "new"})
    if result.get("failed"):
        return result
    if failure:
        raise GpufleetError(f"{failure} {'It stays drained.' if stays_drained else 'It has its earlier versions.'}")
    return {**result, "ending": f"{'Called off' if cancels else 'Finished'}: {result['line']}."}


def _require_remote(step: StepAction) -> None:
    if step.is_local:
        raise GpufleetError("Ansible cannot reboot the node it runs on. Unset gpu_upgrade_reboot, or use SSH.")


def _call(step: StepAction, function: str, arguments: Mapping[str, Any], *, is_before_lock: bool = False) -> Result:
    may_displace = partial(_run_identity.may_displace, step, is_before_lock=is_before_lock, leaves_alone=_LEFT_ALONE)
    return step.call(function, arguments, heeds_lock=True, may_displace=may_displace)
