"""All that other features may import from this one."""

from . import cdi, cdi_units, device_links, mode_rules, nvidia_runtime, role, toml_config, toolkit_rules
from .hold_rules import TOOLKIT_FAMILY
from .mode_rules import LEGACY
from .toolkit_rules import CONFIG_PATH

__all__ = [
    "CONFIG_PATH",
    "LEGACY",
    "TOOLKIT_FAMILY",
    "cdi",
    "cdi_units",
    "device_links",
    "mode_rules",
    "nvidia_runtime",
    "role",
    "toml_config",
    "toolkit_rules",
]
