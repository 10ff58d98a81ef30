"""What is asked of a node: the role's variables, or where the site has not set them, the inventory's pins."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._upgrade.settings import UpgradeSettings
from .. import _pins
from .._step_action import StepAction
from . import planning
from .book import Request


def request(step: StepAction) -> Request:
    settings = step.read(UpgradeSettings)
    planning.limit_of(settings.max_unavailable, settings.batch, 1)  # a wrong one is refused before any download
    if settings.cancel:  # which has to work with a damaged lock too
        return Request(settings)
    pins, origin = _pins.of_host(step), {}
    stated = [part for part in ("driver", "toolkit") if is_stated(step, part)]
    if pins.driver and "driver" not in stated:
        settings, origin["driver"] = replace(settings, driver=pins.driver), pins.driver_origin
    if pins.toolkit and "toolkit" not in stated:
        settings, origin["toolkit"] = replace(settings, toolkit=pins.toolkit), pins.toolkit_origin
    return Request(settings, origin, replans=bool(stated or origin))


def is_stated(step: StepAction, field: str) -> bool:
    """Tell a text that the site has set from the role's default, even an equal one."""
    name, role = UpgradeSettings.PREFIX + field, step._task._role
    defaults = role.get_default_vars() if role else {}
    return name in step.variables and step.variables[name] is not defaults.get(name)
