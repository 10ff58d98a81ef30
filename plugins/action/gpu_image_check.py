"""Runs gpu_image_check with the controller's pynvml and tomli."""

from __future__ import annotations

from ..plugin_utils._carrying_action import CarryingAction


class ActionModule(CarryingAction):
    required = ("pynvml",)
    optional = ("tomli",)
