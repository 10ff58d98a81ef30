"""All that other features may import from this one."""

from . import boot, devices, mig_rules
from .tuning_rules import NAMES

__all__ = ["NAMES", "boot", "devices", "mig_rules"]
