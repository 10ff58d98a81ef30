"""All that other features may import from this one."""

from . import choice_rules, driver_boot, driver_install, driver_removal, package_rules, request_rules, role
from .choice_rules import is_before_turing
from .driver_removal import HOLDING_MODULES

__all__ = [
    "HOLDING_MODULES",
    "choice_rules",
    "driver_boot",
    "driver_install",
    "driver_removal",
    "is_before_turing",
    "package_rules",
    "request_rules",
    "role",
]
