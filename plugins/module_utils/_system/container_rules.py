"""What a running container's OCI spec says of it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.data import lookup
from .._base.text import assignments

Spec = Mapping[str, Any]


def has_gpus(spec: Spec) -> bool:
    """Tell whether a container was given GPUs, by the toolkit's hook or as devices."""
    hooks = [hook.get("path", "") for stage in (spec.get("hooks") or {}).values() for hook in stage or []]
    if any(path.endswith(("nvidia-container-runtime-hook", "nvidia-container-toolkit")) for path in hooks):
        environment = assignments(lookup(spec, ("process", "env")) or [])
        if environment.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none"):
            return True
    return any(device.get("path") == "/dev/nvidiactl" for device in lookup(spec, ("linux", "devices")) or [])


def is_pod(spec: Spec) -> bool:
    # Podman gives its own containers some of CRI-O's annotations.
    annotations = spec.get("annotations") or {}
    is_podmans = annotations.get("io.container.manager") == "libpod"
    return not is_podmans and any(name.startswith("io.kubernetes.") for name in annotations)


def is_device_plugin(spec: Spec) -> bool:
    return any(mount.get("destination") == "/var/lib/kubelet/device-plugins" for mount in spec.get("mounts") or [])


def gpu_scope(spec: Spec) -> str | None:
    """Name the systemd unit of a container that was given GPUs."""
    # slice:prefix:name is the form that the systemd cgroup driver has.
    parts = lookup(spec, ("linux", "cgroupsPath"), "").split(":")
    return f"{parts[1]}-{parts[2]}.scope" if has_gpus(spec) and len(parts) == 3 else None


def is_revoked_on_reload(device_rules: Sequence[str]) -> bool:
    """Tell from what `systemctl show` prints whether systemd, not told of the GPUs, would take them back."""
    grants = re.compile(r"DeviceAllow=(?:/dev/char/195:255|/dev/nvidiactl|char-(?:195|nvidia\S*|\*)) r")
    return "DevicePolicy=strict" in device_rules and not any(map(grants.match, device_rules))
