"""Runs container_runtime with the controller's tomli and PyYAML, and its pynvml for Podman's CDI spec."""

from __future__ import annotations

from ..plugin_utils._carrying_action import CarryingAction


class ActionModule(CarryingAction):
    optional = ("tomli", "pynvml", "yaml")
