"""The steps of the kubernetes_gpu role."""

from __future__ import annotations

from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import Options, lists_of, optional, required

_SETTINGS: Options = {
    **required(str, "kubeconfig", "plugin_image", "mig_strategy"),
    **required(int, "time_slices", "timeout"),
    **required(bool, "isolate", "swap_off"),
}


class ActionModule(StepAction):
    steps = {
        "survey": "_kubernetes.cluster.survey",
        "prepare": "_kubernetes.node.prepare",
        "deploy": "_kubernetes.cluster.deploy",
        "isolate": "_kubernetes.node.isolate",
    }
    if_unreachable = {"survey": "Kubernetes, since its control node {host} cannot be reached."}
    options = {
        "settings": {"type": "dict", "options": _SETTINGS},
        **optional(dict, "cluster"),
        **optional(str, "name"),
        **optional(bool, "toolkit_coming", "is_pending", "allow_container_stop"),
        **lists_of(str, "hosts"),
        **lists_of(dict, "nodes"),
    }
