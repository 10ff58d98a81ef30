"""Runs gpu_wait with the controller's pynvml, PyYAML and tomli."""

from __future__ import annotations

from ..plugin_utils._carrying_action import CarryingAction


class ActionModule(CarryingAction):
    required = ("pynvml", "yaml")
    optional = ("tomli",)
