"""The steps of a drain. A wait goes on in rounds, with a line of progress after each."""

from __future__ import annotations

import os
import time

from ..module_utils._base import printable
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, optional

_SECONDS_TO_DIE = 180


class ActionModule(StepAction):
    steps = {
        "drain": "_drain.drain.drain",
        "wait": "_drain.drain.wait",
        "resume": "_drain.drain.resume",
        "cordon": "_kubernetes.cordon.cordon",
        "wait_for_pods": "_kubernetes.cordon.wait",
        "uncordon": "_kubernetes.cordon.uncordon",
        "leave_kubernetes": "_kubernetes.cordon.remove",
    }
    options = {
        **optional(str, "purpose", "reason", "kubeconfig", "node_name", "host_name"),
        **optional(bool, "every", "kill", "ran_slurmd"),
        **PLATFORM,
        **optional(int, "seconds"),
    }

    def perform(self, options: Options) -> Options:
        # The other steps run where kubectl is, and a preview has taken no lock.
        self.heeds_lock = self.steps[options["step"]].startswith("_drain.") and not self._task.check_mode
        if not options["step"].startswith("wait") or self._task.check_mode:
            return super().perform({**options, "seconds": 0})
        start, playbook = time.monotonic(), os.getppid()
        limit, may_kill, actions = options["seconds"], options["kill"], []
        while os.getppid() == playbook:  # this worker outlives one that was killed
            is_late = (spent := time.monotonic() - start) >= limit
            turn = {"kill": may_kill if is_late else False, "seconds": 20 if is_late else max(1, int(limit - spent))}
            result = super().perform({**options, **turn})
            actions += result.get("actions", [])
            result |= {"actions": actions, "changed": bool(actions)}
            if result.get("failed") or not result["work"]:
                return result
            work, spent = printable.line(", ".join(result["work"]), 300), time.monotonic() - start
            if spent >= limit + _SECONDS_TO_DIE * bool(may_kill):
                remedy = "Raise gpufleet_drain_timeout, or set gpufleet_drain_kill"
                return {**result, "failed": True, "msg": f"After {spent:.0f} s the node still has {work}. {remedy}."}
            self._display.display(
                f"{self.variables['inventory_hostname']}: {spent:.0f} of {limit} s, waiting for {work}"
            )
        return {"failed": True, "msg": "Ansible has ended."}
