"""The files that make one of the lab's roots a given distribution, on a node or in an image."""

from .cache import SOURCE, write
from .packages import KERNEL_STANDIN

# The root that it is made from, and its ID and VERSION_ID where they are not that root's own.
SYSTEMS = {
    "debian13": ("debian13", None),
    "debian12": ("debian12", None),
    "cluster": ("cluster", None),
    "vm": ("vm", None),
    "ubuntu2404": ("debian13", ("ubuntu", "24.04")),
    "rocky8": ("rhel", ("rocky", "8.10")),
    "rocky9": ("rhel", ("rocky", "9.6")),
    "alma10": ("rhel", ("almalinux", "10.0")),
}
_KERNEL_TOOLS = ("lab-boot", "lab-refresh", "lab-mknod", "modprobe", "rmmod", "modinfo", "dmesg")


def dress(tree, system, mirror, root=None):
    """`root` is for a root other than the system's usual one."""
    usual, identity = SYSTEMS[system]
    files = {"etc/hosts": f"127.0.0.1 localhost\n{mirror} mirror.lab\n"}
    if identity:
        files["usr/lib/os-release"] = 'ID="{}"\nVERSION_ID="{}"\n'.format(*identity)
    if usual == "rhel":
        major = identity[1].partition(".")[0]
        files["usr/lib/os-release"] += f'PLATFORM_ID="platform:el{major}"\n'
        files["etc/dnf/vars/releasever"] = f"{major}\n"
        files["etc/yum.repos.d/baseos.repo"] = "[baseos]\nname=BaseOS\nbaseurl=http://mirror.lab/baseos\ngpgcheck=0\n"
    else:
        sources = (f"{root or usual} /", "ubuntu lab main restricted" if identity else "debian lab main")
        files["etc/apt/sources.list"] = "".join(f"deb [trusted=yes] http://mirror.lab/{part}\n" for part in sources)
    for path, text in files.items():
        write(tree / path, text)
    write(tree / KERNEL_STANDIN.relative_to("/"), (SOURCE / "standins/kernel.py").read_text(), 0o755)
    for name in (*_KERNEL_TOOLS, "dracut" if usual == "rhel" else "update-initramfs"):
        # A virtual machine keeps the real tools too, for its other modules.
        link = tree / ("usr/local/sbin" if system == "vm" and not name.startswith("lab-") else "usr/sbin") / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(KERNEL_STANDIN)
