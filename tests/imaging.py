"""Running image.yml, and looking at what it leaves. Needs root."""

import subprocess
import time
from pathlib import Path

from tests.lab.cache import run
from tests.playing import play

PLAYBOOK = "playbooks/image.yml"


def build(lab, root, *arguments, gpu="dgx-h100", **variables):
    variables = {"gpufleet_image_root": str(root), "gpufleet_image_gpu": gpu, **variables}
    return play(lab.inventory, PLAYBOOK, *arguments, variables=variables)


def inside(root, *argv):
    return run("chroot", root, *argv).strip()


def fingerprint(root):
    """Differs if a file has changed."""
    pruned = ("(", "-name", "__pycache__", "-o", "-name", "rpmdb.sqlite-*", ")", "-prune", "-o")
    return sorted(run("find", root, *pruned, "!", "-type", "d", "-printf", r"%P %s %m %C@\n").splitlines())


def traces(root):
    """The mounts under an image, in any namespace, and the processes in it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "root").readlink() == root or f" {root}" in (process / "mountinfo").read_text():
                found.append((process / "cmdline").read_text())
        except OSError:
            continue
    return found


def build_host():
    """Differs if the build host's settings, packages or mounts have changed."""
    listing = subprocess.run(["find", "/etc", "/boot", "/var/lib/dpkg", "-printf", r"%p %C@\n"], capture_output=True)
    # Another lab may run meanwhile, and its network namespaces are mounts too.
    mounts = [line for line in Path("/proc/self/mounts").read_text().splitlines() if " /run/netns" not in line]
    return sorted(listing.stdout.decode().splitlines()), mounts


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
