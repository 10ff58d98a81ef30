"""The drain's functions, as a playbook's steps call them."""

from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

DEFAULTS = SharedSettings()
OURS = "gpufleet upgrade: why"
SAYS_NOTHING = "\n"


def take_out(shared=DEFAULTS, purpose="upgrade", why="why", check_mode=False):
    drain.drain(run := Run(check_mode), purpose, why, shared)
    return run


def put_back(shared=DEFAULTS, purpose="upgrade", check_mode=False):
    drain.resume(run := Run(check_mode), purpose, shared)
    return run


def look(shared=DEFAULTS):
    return drain.outlook(shared, Situation(), every=False)


def kill(shared=DEFAULTS, check_mode=False):
    return drain.wait(Run(check_mode), shared, Situation(), every=False, kill=True, seconds=0)["work"]


def absent(shared=DEFAULTS):
    return {one.node: one.purpose for one in drain.out_of_service(shared)["absences"]}
