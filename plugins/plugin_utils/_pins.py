"""The versions that the inventory asks of a host: by the roles' own variables, or else by the lock."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..module_utils._driver import request_rules
from ..module_utils._driver.settings import DriverSettings
from ..module_utils._toolkit.settings import ToolkitSettings
from . import _declarations
from ._lock import finding

if TYPE_CHECKING:
    from ._step_action import StepAction

_DRIVER_FIELDS = ("branch", "ubuntu_branch", "rhel_branch", "package_version", "package_state")


class Pins(NamedTuple):
    driver: str = ""  # a version such as 595.71.05, a branch, or empty
    toolkit: str = ""  # a version, or empty
    driver_origin: str = ""  # the name of the variable or of the lock file, for messages
    toolkit_origin: str = ""
    locked: frozenset[str] = frozenset()  # those of "driver" and "toolkit" that are the lock's


def of_host(step: StepAction) -> Pins:
    """Give the pins of the task's own host, which has been probed. A damaged lock is refused."""
    driver, toolkit = _read(step, DriverSettings, *_DRIVER_FIELDS), _read(step, ToolkitSettings, "version")
    pin, variable = request_rules.pin(driver, step.notes.family)
    pins = Pins(driver=pin, driver_origin=variable)
    if toolkit.version not in ("", "latest"):
        pins = pins._replace(toolkit=toolkit.version, toolkit_origin="nvidia_container_toolkit_version")
    if not (lock := finding.in_force(step)):
        return pins
    place = (step.variables["inventory_hostname"], step.variables["group_names"], step.variables["groups"])
    if driver.package_state == "present" and "." not in pin:
        version = lock.version("driver", *place)
        if version and version != pin and version.startswith(pin):  # it may name a version of the site's branch
            pins = pins._replace(driver=version, driver_origin=lock.name, locked=pins.locked | {"driver"})
    if not toolkit.version and (version := lock.version("toolkit", *place)):
        pins = pins._replace(toolkit=version, toolkit_origin=lock.name, locked=pins.locked | {"toolkit"})
    return pins


def _read(step: StepAction, kind: type[_declarations.SomeSettings], *fields: str) -> _declarations.SomeSettings:
    """Read only these variables, since others may need a host's facts."""
    return _declarations.read(kind, {kind.PREFIX + name for name in fields} & step.variables.keys(), step.variable)
