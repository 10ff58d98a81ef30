"""Puts the nvidia runtime, and the gpu_runtime role's settings for Docker, into daemon.json's settings."""

from __future__ import annotations

from ..._base.data import Table, lookup, without
from ..._base.versions import Version
from ..request_rules import NAME, RuntimeRequest
from ..settings import EngineSettings
from . import merge_rules

_FIRST_WITH_CDI = (25,)
_FIRST_WITH_CDI_ON = (28, 2)
_CDI = ("features", "cdi")


def reads_cdi(version: Version) -> bool:
    return not version or version >= _FIRST_WITH_CDI


def cdi_is_on(config: Table, version: Version) -> bool:
    return bool(lookup(config, _CDI, version >= _FIRST_WITH_CDI_ON))


def resolved(request: RuntimeRequest, config: Table, *, default_by_flag: bool) -> RuntimeRequest:
    chosen = "a flag's" if default_by_flag else config.get("default-runtime")
    return request.resolved(chosen, cdi_turned_off=lookup(config, _CDI) is False)


def asked_keys(request: RuntimeRequest) -> list[str]:
    """List the keys that the running daemon is held to."""
    keys = ["runtimes"]
    if request.default is not None or not request.present:
        keys.append("default-runtime")
    if request.cdi is not None:
        keys.append("features.cdi")
    return keys


def apply(config: Table, request: RuntimeRequest, version: Version, program: str) -> Table:
    if config.get("default-runtime") == NAME and request.drops_default:
        config = without(config, ("default-runtime",))
    if not request.present:
        config = without(config, ("runtimes", NAME), prune=True)
        return dict(without(config, _CDI, prune=True)) if request.cdi and lookup(config, _CDI) else config

    settings: Table = {}
    # An entry that exists stays as it is, so that this and nvidia-ctk do not undo each other.
    if lookup(config, ("runtimes", NAME)) is None:
        settings["runtimes"] = {NAME: {"path": program}}
    if request.default:
        settings["default-runtime"] = NAME
    cdi = cdi_is_on(config, version) if version else lookup(config, _CDI)
    if request.cdi is not None and reads_cdi(version) and cdi != request.cdi:
        settings["features"] = {"cdi": request.cdi}
    return merge_rules.apply(config, settings)


def role_settings(role: EngineSettings) -> Table:
    settings: Table = {}
    if role.docker_shm_size:
        settings["default-shm-size"] = role.docker_shm_size
    if role.docker_ulimits:
        limits = role.docker_ulimits.items()
        settings["default-ulimits"] = {name: {"Name": name, "Soft": limit, "Hard": limit} for name, limit in limits}
    if role.docker_cgroup_driver:
        settings["exec-opts"] = [f"native.cgroupdriver={role.docker_cgroup_driver}"]
    return merge_rules.apply(settings, role.docker_settings)
