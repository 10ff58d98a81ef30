"""Appends each task's result to the file that RESULTS_FILE names, for the tests to read."""

import gc
import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "results_file"

    def __init__(self):
        super().__init__()
        gc.disable()  # the collector makes each task's process copy Ansible's memory, and a test's play is short

    def _note(self, result, failed):
        entry = {**result._result, "host": result._host.name, "action": result._task.action, "failed": failed}
        entry["step"] = str(result._task.args.get("name", ""))
        with open(os.environ["RESULTS_FILE"], "a") as file:
            file.write(json.dumps(entry, default=str) + "\n")

    def v2_runner_on_ok(self, result):
        self._note(result, False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._note(result, True)

    v2_runner_on_unreachable = v2_runner_on_failed
