"""Canonical's signed modules and kernels, with the relations that `apt-cache show` gives for them on Ubuntu.

A test publishes its own archive of them, since what matters is how that changes: it keeps only the newest driver.
"""

import json
import tempfile
from pathlib import Path

from . import debs, packages
from .cache import SOURCE
from .packages import KERNEL_STANDIN, Package

REVISION = "0ubuntu0.24.04.1"
_UNAME = """\
import os
real = os.uname()
os.uname = lambda: os.uname_result((*real[:2], open("/etc/lab/uname").read(), *real[3:]))
"""
_MODULE = "updates/dkms/nvidia.ko"  # the one place in which the stand-in for modprobe looks


def driver(version):
    """The libraries, tools and DKMS source of the series for servers. The firmware has the version in its name."""
    series, release = f"{version[:3]}-server", f"{version}-{REVISION}"
    firmware = f"nvidia-firmware-{series}-{version}"
    common, *others, _ = packages.canonicals_driver(version, series)
    dkms = f"nvidia-dkms-{series}-open"
    needs = (f"nvidia-utils-{series} (= {release})", f"{dkms} (<= {version}-1)", f"{dkms} (>= {version})")
    return [
        common._replace(depends=(firmware,)),
        Package(firmware, release, (), {f"usr/lib/firmware/nvidia/{version}/gsp_ga10x.bin": version}),
        Package(f"nvidia-driver-{series}-open", release, needs),
        *others,
    ]


def modules(version, kernel, build):
    """`build` is the kernel's version, with +1 where they were built again for a later driver."""
    series = f"{version[:3]}-server"
    common, objects = f"nvidia-kernel-common-{series}", f"linux-objects-nvidia-{series}-open-{kernel}"
    signatures, folder = f"linux-signatures-nvidia-{kernel}", f"/usr/lib/modules/{kernel}"
    bits = f"{folder}/kernel/nvidia-{version[:3]}srv-open/bits/nvidia.o"
    needs = (
        f"linux-image-{kernel} | linux-image-unsigned-{kernel}",
        f"{signatures} (= {build})",
        f"{objects} (= {build})",
        f"{common} (<= {version}-1)",
        f"{common} (>= {version})",
    )
    # The module belongs to no package: it is linked on the node, and its signature added.
    link = (f"install -D {bits} {folder}/{_MODULE}", f"echo {_MODULE}: >{folder}/modules.dep")
    return [
        Package(objects, build, (), {bits[1:]: json.dumps({"version": version, "open": True, "signer": "Canonical"})}),
        Package(signatures, build),
        Package(f"linux-modules-nvidia-{series}-open-{kernel}", build, needs, (), link, (f"rm -f {folder}/{_MODULE}",)),
    ]


def modules_metapackage(version, kernel, build, line="generic"):
    """It stands in for the DKMS package, on which nvidia-driver depends."""
    series = f"{version[:3]}-server"
    stem = f"linux-modules-nvidia-{series}-open"
    needs = (f"{stem}-{kernel} (= {build})", f"nvidia-kernel-common-{series} (>= {version})")
    provides = (f"nvidia-dkms-{series}-open (= {version}-{REVISION})", "nvidia-prebuilt-kernel")
    return [Package(f"{stem}-{line}", build, needs, provides=provides)]


def kernel(release, version, **image):
    return [
        Package(f"linux-image-{release}", version, (f"linux-modules-{release}",), **image),
        Package(f"linux-modules-{release}", version),
        Package(f"linux-modules-extra-{release}", version, (f"linux-image-{release}",)),
    ]


def kernel_metapackages(release, version, line="generic"):
    return [
        Package(f"linux-image-{line}", version, (f"linux-image-{release}", f"linux-modules-extra-{release}")),
        Package(f"linux-{line}", version, (f"linux-image-{line} (= {version})",)),
    ]


def current(version, release, build, line="generic"):
    """What the archive has for a driver and the kernel that is newest, less that kernel's own packages."""
    return [
        *driver(version),
        *modules(version, release, build),
        *modules_metapackage(version, release, build, line),
        *kernel_metapackages(release, build.partition("+")[0], line),
    ]


def publish(node, offered):
    """Makes these all that Ubuntu's archive offers to the node."""
    with tempfile.TemporaryDirectory() as scratch:
        debs.publish_archive(Path(scratch), "Ubuntu", {"main": offered})
        node.sh("rm -rf /srv/ubuntu /var/lib/apt/lists/*ubuntu*")
        node.copy_in(scratch, "/srv/ubuntu")
    # A virtual machine's clock lags.
    node.write("/etc/apt/sources.list", "deb [trusted=yes check-date=no] file:/srv/ubuntu lab main\n")
    node.sh("chmod -R a+rX /srv/ubuntu")


def boot_by_standin(node, release):
    """Lets a container change its kernel at a reboot, as far as Python and the other stand-ins can tell."""
    node.write("/etc/lab/uname", release)
    node.write("/usr/local/lib/lab/grub.py", (SOURCE / "standins/grub.py").read_text())
    node.write("/etc/systemd/system/lab-boot.service.d/grub.conf", "[Service]\nExecStartPre=/usr/sbin/grub-boot\n")
    node.sh("cat >$(ls -d /etc/python3.* | tail -1)/sitecustomize.py", _UNAME)
    node.sh(
        "chmod +x /usr/local/lib/lab/grub.py; for name in update-grub grub-{reboot,editenv,boot}; "
        "do ln -s /usr/local/lib/lab/grub.py /usr/sbin/$name; done; "
        f"sed -i 's|^UNAME = .*|UNAME = Path(\"/etc/lab/uname\").read_text()|' {KERNEL_STANDIN}"
    )
