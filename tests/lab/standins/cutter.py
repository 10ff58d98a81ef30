"""Ends a step on a node as a lost connection would, with no clean-up. Python loads it at each start.

/etc/lab/cut.json has either `at`, a pattern for an action, a command or a file that is about to be replaced; or a
`seed`, by which each action that is new is cut once, from 0 to 3 effects after it was announced.
"""

import atexit
import json
import os
import random
import re
import sys

PLAN, LOG = "/etc/lab/cut.json", "/var/log/lab-cuts"
_UNREACHABLE = 255


class Cutter:
    def __init__(self, plan):
        self.plan, self.pid, self.action, self.effects_left, self.is_attached = plan, os.getpid(), None, None, False

    def on_event(self, event, arguments):
        if event not in ("subprocess.Popen", "os.rename", "open") or os.getpid() != self.pid:
            return
        if not hasattr(module := sys.modules.get("gpufleet._base.run"), "Run"):
            return
        if not self.is_attached:
            self.attach(module.Run)
        if event != "open":
            self.on_effect(" ".join(map(str, arguments[1])) if event == "subprocess.Popen" else arguments[1])

    def attach(self, run_class):
        self.is_attached, act = True, run_class.act

        def announced(run, description, **details):
            if not run.check_mode:
                self.on_action(description)
            return act(run, description, **details)

        run_class.act = announced
        atexit.register(lambda: self.action and self.cut("the step's end"))

    def on_action(self, description):
        if "at" in self.plan:
            return self.on_effect(description)
        if self.action:
            self.cut(description)
        with open(LOG, "a+") as log:
            log.seek(0)
            if description in [json.loads(line)[0] for line in log]:
                return None
        self.action = description
        self.effects_left = random.Random(f"{self.plan['seed']} {description}").randrange(4)
        return self.on_effect("its start")

    def on_effect(self, effect):
        if "at" in self.plan and re.search(self.plan["at"], effect):
            os.remove(PLAN)
            self.cut(effect)
        if self.action:
            if not self.effects_left:
                self.cut(effect)
            self.effects_left -= 1

    def cut(self, before):
        with open(LOG, "a") as log:
            print(json.dumps([self.action, before]), file=log)
        os._exit(_UNREACHABLE)


if os.path.exists(PLAN):
    with open(PLAN) as file:
        sys.addaudithook(Cutter(json.load(file)).on_event)
