"""Decisions about the NVIDIA Container Toolkit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._base import versions
from .._base.data import lookup
from .._base.errors import GpufleetError

Spec = Mapping[str, Any]  # a container's, as OCI has it
PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)
CONFIG_PATH = "/etc/nvidia-container-runtime/config.toml"
MINIMUM_SAFE = "1.19.1"
_FIRST_WITH_HOSTS_LDCONFIG = (1, 17, 3)
_MODES = ("auto", "legacy", "cdi", "jit-cdi", "csv")


def kept_version(installed: Mapping[str, str], asked: str) -> str | None:
    """The installed version that satisfies `asked`, if there is one."""
    present = [installed[name] for name in PACKAGES if name in installed]
    newest = max(present, key=versions.parse, default=None)
    return newest if newest and (not asked or _matches(newest, asked)) else None


def choose_version(offered: Mapping[str, Sequence[str]], asked: str) -> str:
    """The newest version that all four packages share, and that satisfies `asked`."""
    shared = [version for version in offered[PACKAGES[0]] if all(version in offered[name] for name in PACKAGES)]
    for version in shared:
        if _matches(version, asked) if asked not in ("", "latest") else "~" not in version:
            return version
    raise GpufleetError(
        f"No repository offers the toolkit's four packages at {asked or 'one version'}. "
        f"On offer: {', '.join(shared[:8]) or 'nothing'}. Check nvidia_container_toolkit_version and the repository."
    )


def mode_fault(config: Mapping[str, Any]) -> str | None:
    mode = lookup(config, ("nvidia-container-runtime", "mode"), "auto")
    return None if mode in _MODES else f"mode is {mode!r}, and must be one of {', '.join(_MODES)}"


def runtime_reason(output: str) -> str:
    """The gist of what the runtime has logged."""
    messages = re.findall(r'msg="((?:[^"\\]|\\.)*)"', output)
    return " ".join((messages[-1] if messages else output).replace("\\n", ": ").replace('\\"', '"').split())


def lacks_runc(reason: str | None) -> bool:
    """The runtime has then taken its settings, and finds none of the `runtimes` that they name."""
    return "no runtime binary found" in (reason or "")


def check_upgrade(config: Mapping[str, Any], old: str, new: str) -> None:
    """The new runtime cannot be asked before it is there, and from then on no container would start."""
    ldconfig = str(lookup(config, ("nvidia-container-cli", "ldconfig"), "@"))
    is_allowed = ldconfig.startswith("@") or lookup(config, ("features", "allow-ldconfig-from-container"))
    if versions.parse(old) < _FIRST_WITH_HOSTS_LDCONFIG <= versions.parse(new) and not is_allowed:
        raise GpufleetError(
            f"{CONFIG_PATH}: toolkit {new} rejects ldconfig = {ldconfig!r}, and would start no container, so {old} "
            "was kept. Put an @ before that path, and run again."
        )


def _matches(version: str, asked: str) -> bool:
    return asked in (version, version.rpartition("-")[0])


def _environment(spec: Mapping[str, Any]) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in lookup(spec, ("process", "env")) or [])


def has_gpus(spec: Mapping[str, Any]) -> bool:
    """By the hook, or in the container's OCI spec."""
    hooks = [hook.get("path", "") for stage in (spec.get("hooks") or {}).values() for hook in stage or []]
    by_hook = any(path.endswith(("nvidia-container-runtime-hook", "nvidia-container-toolkit")) for path in hooks)
    return (by_hook and _environment(spec).get("NVIDIA_VISIBLE_DEVICES", "void") not in ("", "void", "none")) or any(
        device.get("path") == "/dev/nvidiactl" for device in lookup(spec, ("linux", "devices")) or []
    )


def is_pod(spec: Mapping[str, Any]) -> bool:
    """Podman gives its own containers some of CRI-O's annotations."""
    annotations = spec.get("annotations") or {}
    is_podmans = annotations.get("io.container.manager") == "libpod"
    return not is_podmans and any(name.startswith("io.kubernetes.") for name in annotations)


def is_device_plugin(spec: Mapping[str, Any]) -> bool:
    return any(mount.get("destination") == "/var/lib/kubelet/device-plugins" for mount in spec.get("mounts") or [])


def gpu_scope(spec: Mapping[str, Any]) -> str | None:
    """The systemd unit of a container that was given GPUs."""
    # slice:prefix:name is the form that the systemd cgroup driver has.
    parts = lookup(spec, ("linux", "cgroupsPath"), "").split(":")
    return f"{parts[1]}-{parts[2]}.scope" if has_gpus(spec) and len(parts) == 3 else None


def is_revoked_on_reload(device_rules: Sequence[str]) -> bool:
    """systemd takes back the devices that it was not told of. The rules are as `systemctl show` prints them."""
    grants = re.compile(r"DeviceAllow=(?:/dev/char/195:255|/dev/nvidiactl|char-(?:195|nvidia\S*|\*)) r")
    return "DevicePolicy=strict" in device_rules and not any(map(grants.match, device_rules))
