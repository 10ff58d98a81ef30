"""The steps of the image_registry role."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import lists_of, optional, secret


class ActionModule(StepAction):
    steps = {
        "serve": "_registry.server.ensure",
        "describe": "_registry.server.describe",
        "trust": "_registry.trust.ensure",
    }
    if_unreachable = {"describe": "trusting the registry, since its host {host} cannot be reached."}
    options = {
        **optional(str, "name", "storage", "package", "address", "certificate"),
        **optional(int, "port", "push_port", "lock_timeout"),
        **lists_of(str, "other_names", "images"),
        **secret(str, "ngc_api_key"),
        **secret(dict, "logins"),
        "root": {"type": "str", "default": "/"},
    }
