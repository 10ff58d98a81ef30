"""What a running container's OCI spec says of it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.data import lookup

Spec = Mapping[str, Any]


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
