"""Kernels on disk, their modules and their initramfs."""

from __future__ import annotations

import glob
import os
import re
from typing import NamedTuple

from .._base import commands, files, versions

_MODULE_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open")  # Debian's own packages rename the module
_LIBRARIES = ("/usr/lib64/libnvidia-ml.so", "/usr/lib/*-linux-gnu/libnvidia-ml.so")


class Module(NamedTuple):
    version: str
    modules: str  # open or proprietary
    path: str = ""
    signer: str = ""


def running() -> str:
    return os.uname().release


def installed(root: str = "/") -> list[str]:
    """List the kernels that have an image. Headers and removed kernels leave only directories."""

    def place(path: str) -> str:
        return files.resolve(files.under(root, path), root)

    return [
        name
        for name in files.names_in(place("/lib/modules"))
        if os.path.exists(place(f"/boot/vmlinuz-{name}")) or os.path.exists(place(f"/lib/modules/{name}/vmlinuz"))
    ]


def is_debians(root: str = "/") -> bool:
    """Tell whether a system's kernel releases are ordered as dpkg does, and not as rpm."""
    return os.path.exists(files.under(root, "/etc/debian_version"))


def has_headers(kernel: str) -> bool:
    return os.path.isdir(f"/lib/modules/{kernel}/build")


_found: dict[str, tuple[Module, list[tuple[int, int] | None]]] = {}


def nvidia_module(kernel: str) -> Module | None:
    # modinfo reads the whole of a large file, so its answer is kept while that and depmod's index stay the same.
    module, stamps = _found.get(kernel, (None, []))
    if module and stamps[0] and stamps == _stamps(kernel, module):
        return module
    if module := _ask_modinfo("-k", kernel):
        _found[kernel] = module, _stamps(kernel, module)
    return module


def _stamps(kernel: str, module: Module) -> list[tuple[int, int] | None]:
    return [files.stamp(module.path), files.stamp(f"/lib/modules/{kernel}/modules.dep")]


def loadable_module() -> Module | None:
    """Describe the module that modprobe would load."""
    return _ask_modinfo()


def _ask_modinfo(*options: str) -> Module | None:
    for name in _MODULE_NAMES:
        lines = commands.run(["modinfo", *options, name]).stdout.splitlines()
        fields = {field: value.strip() for field, _separator, value in (line.partition(":") for line in lines)}
        if "version" in fields:
            flavour = "open" if "GPL" in fields.get("license", "") else "proprietary"
            return Module(fields["version"], flavour, fields.get("filename", ""), fields.get("signer", ""))
    return None


def library_versions() -> list[str]:
    """List the versions of the driver's libraries on disk, whoever put them there."""
    return sorted(path.rpartition(".so.")[2] for stem in _LIBRARIES for path in glob.glob(f"{stem}.*.*"))


def library_in_use() -> str | None:
    """Find the version that programs link to."""
    for stem in _LIBRARIES:
        for path in glob.glob(f"{stem}.1"):
            version = versions.find(os.path.basename(os.path.realpath(path)))
            if version and "i386" not in path and os.path.exists(path):
                return version
    return None


def modprobe_settings(without: str = "") -> str:
    """Join all of modprobe's files, without the comments."""
    paths = (path for base in ("/etc", "/usr/lib", "/lib") for path in glob.glob(f"{base}/modprobe.d/*.conf"))
    return re.sub(r"(?m)^[ \t]*#.*", "", "\n".join(files.peek(path) for path in paths if path != without))


def blacklisted() -> list[str]:
    return re.findall(r"^[ \t]*blacklist[ \t]+(\S+)", modprobe_settings(), re.M)


def configuration(kernel: str) -> str:
    return files.peek(f"/boot/config-{kernel}") or files.peek(f"/lib/modules/{kernel}/build/.config")


def is_loaded(module: str) -> bool:
    return os.path.isdir(f"/sys/module/{module.replace('-', '_')}")


def build_modules(kernel: str) -> commands.Result:
    return commands.run(["dkms", "autoinstall", "-k", kernel], timeout=3600)


def failed_build_log(since: float) -> str | None:
    """Find the newest log of a failed build. DKMS moves that of one that worked."""
    logs = [path for path in glob.glob("/var/lib/dkms/nvidia*/*/build/make.log") if os.path.getmtime(path) >= since]
    return max(logs, key=os.path.getmtime, default=None)


def initramfs(kernel: str) -> str | None:
    return next(filter(os.path.exists, (f"/boot/initrd.img-{kernel}", f"/boot/initramfs-{kernel}.img")), None)


def rebuild_initramfs(kernel: str, path: str, *, for_any_host: bool) -> None:
    if "initrd.img" in path and commands.which("update-initramfs"):
        commands.output(["update-initramfs", "-u", "-k", kernel], timeout=900)
    else:
        options = ["--no-hostonly"] if for_any_host else []
        commands.output(["dracut", "--force", *options, path, kernel], timeout=900)
