"""Runs gpu_settings with its query answered."""

from __future__ import annotations

from typing import Any

from ..plugin_utils import _gpu_choice
from ..plugin_utils._carrying_action import CarryingAction


class ActionModule(CarryingAction):
    required = ("pynvml",)

    def prepared(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return _gpu_choice.with_uuids([arguments], lambda: self.run_carrying("gpufleet.core.gpu_facts", {}))[0]
