"""Cutting a run short on a node. See standins/cutter.py."""

import json

from .cache import SOURCE

_LIBRARIES = "/usr/lib/python3/dist-packages"


def arm(node, **plan):
    node.write(f"{_LIBRARIES}/lab_cutter.py", (SOURCE / "standins/cutter.py").read_text())
    node.sh(f"echo 'import lab_cutter' >{_LIBRARIES}/lab_cutter.pth; : >/var/log/lab-cuts")
    node.write("/etc/lab/cut.json", json.dumps(plan))


def disarm(node):
    node.sh("rm -f /etc/lab/cut.json")


def made(node):
    """Since it was armed: each action, and what the step was about to do."""
    return [json.loads(line) for line in node.sh("cat /var/log/lab-cuts").splitlines()]
