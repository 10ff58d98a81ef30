"""Root directories for image.yml, as a site would have them before the build. Needs root."""

import json
import os

from . import roots, systems
from .cache import run, write
from .lifecycle import LABS
from .packages import IMAGE_KERNEL


def folder(lab):
    """It goes when the lab is stopped."""
    (path := LABS / lab / "images").mkdir(exist_ok=True)
    return path


def fresh(lab, name, system="debian13", is_captured=False):
    """Debian 13 has neither Python nor sshd, unless it is captured from a node.

    The lab must be up, with a node of the same family, for its mirror.
    """
    root = "image" if system == "debian13" and not is_captured else systems.SYSTEMS[system][0]
    base = roots.root(root)
    tree, served = folder(lab) / name, LABS / lab / "mirror" / root
    if not os.path.lexists(served):
        served.symlink_to(base / "debian")
    run("cp", "--archive", "--reflink=auto", base / "root", tree)
    systems.dress(tree, system, json.loads((LABS / lab / "addresses.json").read_text())["mirror.lab"], root)
    initramfs = f"initramfs-{IMAGE_KERNEL}.img" if root == "rhel" else f"initrd.img-{IMAGE_KERNEL}"
    for path in (f"boot/vmlinuz-{IMAGE_KERNEL}", f"boot/{initramfs}", f"usr/lib/modules/{IMAGE_KERNEL}/modules.dep"):
        write(tree / path, "")
    write(tree / "etc/machine-id", "")
    return tree
