"""Puts the nvidia runtime into containerd's CRI section, or takes it out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._base.data import Table, lookup, merged
from ..docker.merge_rules import field
from ..request_rules import NAME, PROGRAM, RuntimeRequest
from .containerd_config_rules import Config
from .toml_source_rules import SourceError

RUNTIMES = ("containerd", "runtimes")
DEFAULT = ("containerd", "default_runtime_name")
_NVIDIA = (*RUNTIMES, NAME)
_CDI = ("enable_cdi",)
_RUNC_SHIM, _OLD_SHIM = "io.containerd.runc.v2", "io.containerd.runtime.v1.linux"
_CGROUP = "SystemdCgroup"
_OWN_OPTIONS = ("binaryname", "systemdcgroup", "runtime")  # not copied from runc's


def apply(config: Config, request: RuntimeRequest) -> RuntimeRequest:
    """Change `config`, and give the request with what was automatic resolved."""
    _check_types(config)
    # `containerd config default` writes runc and enable_cdi = false, so neither is a sign of a choice.
    chosen = lookup(config.cri, DEFAULT)
    cdi_turned_off = config.merges and not cdi_is_on(config)
    request = request.resolved(None if chosen == "runc" else chosen, cdi_turned_off=cdi_turned_off)
    for path in config.tables:
        if request.drops_default and config.cri_value(path, DEFAULT, str) == NAME:
            _remove(config, path, DEFAULT)
        if not request.present:
            _remove(config, path, _NVIDIA)
            if request.cdi and config.cri_value(path, _CDI, bool):
                _remove(config, path, _CDI)
    if request.present:
        _enable_cri(config, allowed=request.enable_cri)
        _add(config, request)
    if chosen == NAME and request.drops_default:
        _keep_a_default(config)
    return request


def cdi_is_on(config: Config) -> bool:
    return bool(config.cri.get("enable_cdi", config.merges))  # the versions that merge also have it on by default


def differences(config: Config, request: RuntimeRequest, loaded: Mapping[str, Any]) -> list[str]:
    """Say how the running CRI plugin, by its own report, differs from the files in what was asked."""
    wanted, running = lookup(config.cri, _NVIDIA), lookup(loaded, _NVIDIA)
    agreement = {"the nvidia runtime": (wanted is None) == (running is None)}
    if wanted and running:
        for option in ("BinaryName", _CGROUP):
            in_files, in_daemon = (field(one.get("options"), option) or None for one in (wanted, running))
            agreement[option] = in_files == in_daemon
    if request.default or request.drops_default:
        is_default = lookup(loaded, ("containerd", "defaultRuntimeName")) == NAME
        agreement["the default runtime"] = is_default == (lookup(config.cri, DEFAULT) == NAME)
    if request.cdi is not None and isinstance(loaded.get("enableCDI"), bool):
        agreement["CDI"] = loaded["enableCDI"] == cdi_is_on(config)
    return [name for name, agrees in agreement.items() if not agrees]


def _check_types(config: Config) -> None:
    for path in config.cri_files:
        config.cri_value(path, DEFAULT, str)
        for name in config.cri_value(path, RUNTIMES, dict) or {}:
            config.cri_value(path, (*RUNTIMES, name, "options"), dict)
            config.cri_value(path, (*RUNTIMES, name, "runtime_type"), str)


def _put(config: Config, key: tuple[str, ...], value: Any) -> None:
    if lookup(config.cri, key) != value:
        path = config.owner(key, _NVIDIA)
        config.put(path, (*config.cri_key(path), *key), value)


def _remove(config: Config, path: str, key: tuple[str, ...]) -> None:
    masks_others = not config.merges and path in config.cri_files and config.masked_files
    config.remove(path, (*config.cri_key(path), *key))
    if masks_others:  # even empty, the section must stay, or the masked ones would come into force
        config.put(path, config.cri_key(path), {})


def _keep_a_default(config: Config) -> None:
    """Replace nvidia as the default. In 1.x any runtime table does away with the built-in runc."""
    runtimes = lookup(config.cri, RUNTIMES, {})
    if config.merges or not runtimes or "runc" in runtimes:
        return
    if heir := next((name for name, runtime in runtimes.items() if _runs_runc(name, runtime)), None):
        _put(config, DEFAULT, heir)
    else:
        _add_runc(config)


def _add_runc(config: Config) -> None:
    runc: Table = {"runtime_type": _RUNC_SHIM}
    if config.installed[:2] == (1, 7):
        runc["sandbox_mode"] = "podsandbox"
    if (systemd := _systemd_cgroup(config, NAME)) is not None:
        runc["options"] = {_CGROUP: systemd}
    _put(config, (*RUNTIMES, "runc"), runc)


def _enable_cri(config: Config, *, allowed: bool) -> None:
    for path, names in config.disabling_cri().items():
        if not allowed:
            raise SourceError(
                path,
                ("disabled_plugins",),
                f"disabled_plugins turns CRI off ({names[0]}), so no runtime here would be used. For Kubernetes, set "
                "gpu_runtime_enable_cri (in a module, enable_cri). Docker does not read these settings, so for "
                "Docker configure engine docker instead.",
            )
        config.put(path, ("disabled_plugins",), [n for n in config.tables[path]["disabled_plugins"] if n not in names])


def _add(config: Config, request: RuntimeRequest) -> None:
    _check_mix(config)
    if config.needs_version or not config.tables[config.main]:
        config.put(config.main, ("version",), config.version)
    _check_old_keys(config, request)
    if masked := config.masked_files:
        config.warnings.append(
            f"In containerd 1.x the CRI section of {config.cri_files[0]} replaces that of {', '.join(masked)}, whose "
            f"settings have no effect. Move them into {config.cri_files[0]}."
        )
    may_be_on = not config.installed and "enable_cdi" not in config.cri
    if request.cdi is not None and (cdi_is_on(config) != request.cdi or (may_be_on and not request.cdi)):
        if not () < config.installed < (1, 7):
            _put(config, _CDI, request.cdi)
        elif not request.auto_cdi:
            config.warnings.append("containerd has no CDI before 1.7. The nvidia runtime works without CDI.")
    earlier_default = lookup(config.cri, DEFAULT)
    if request.default:
        _put(config, DEFAULT, NAME)

    runtimes = lookup(config.cri, RUNTIMES, {})
    # In 1.x any runtime table does away with the built-in runc.
    if "runc" not in runtimes and not config.merges and runtimes.keys() <= {NAME}:
        _add_runc(config)
    _add_runtime(config, runtimes, earlier_default)


def _add_runtime(config: Config, runtimes: Table, default: str | None) -> None:
    candidates = ("runc", default, *runtimes)
    base = next((name for name in candidates if name != NAME and name and _runs_runc(name, runtimes.get(name))), None)
    systemd = _systemd_cgroup(config, base) if base else None
    if systemd is None and default and _runs_runc(default, runtimes.get(default)):
        systemd = _systemd_cgroup(config, default)
    if NAME not in runtimes:
        entry = dict(runtimes[base]) if base else {}
        options = {name: value for name, value in entry.pop("options", {}).items() if name.lower() not in _OWN_OPTIONS}
        _put(config, _NVIDIA, merged({"runtime_type": _RUNC_SHIM, **entry}, {"options": options}))
        if systemd is None:
            config.warnings.append(
                f"{config.owner(_NVIDIA)}: the cgroup driver could not be inferred, as runc has no SystemdCgroup. If "
                "the kubelet uses the systemd driver, set SystemdCgroup = true for runc, and run again."
            )

    nvidia = lookup(config.cri, _NVIDIA)
    _check_one_program(config, nvidia.get("options", {}))
    if not nvidia.get("runtime_type"):
        _put(config, (*_NVIDIA, "runtime_type"), _RUNC_SHIM)
    program_key = "Runtime" if nvidia.get("runtime_type") == _OLD_SHIM else "BinaryName"
    if not field(nvidia.get("options"), program_key):
        _put(config, (*_NVIDIA, "options", program_key), PROGRAM)
    if systemd is not None and systemd != _systemd_cgroup(config, NAME):
        spelling = next((key for key in nvidia.get("options", {}) if key.lower() == _CGROUP.lower()), _CGROUP)
        _put(config, (*_NVIDIA, "options", spelling), systemd)


def _check_mix(config: Config) -> None:
    migrated = config.migrated_files
    if migrated and (newer := [path for path in config.runtime_files if path not in migrated]):
        raise config.cri_error(
            migrated[0],
            ("containerd",),
            f"containerd ignores this table of version 2, because {newer[0]} has one of version {config.version}. "
            "Move the runtimes of both into one file.",
        )


def _check_one_program(config: Config, options: Table) -> None:
    spellings = [name for name in options if name.lower() == "binaryname"]
    if any(options[name] != options[spellings[0]] for name in spellings):
        stray = next(name for name in spellings if name != "BinaryName")
        key = (*_NVIDIA, "options", stray)
        path = config.owner(key)
        message = f"{NAME} has {' and '.join(spellings)}, with different values, so pods may get no GPU."
        raise config.cri_error(path, key, f"{message} Remove {stray}.")


def _runs_runc(name: str | None, runtime: Table | None) -> bool:
    """Say whether a runtime can be the model of ours. The options of another shim, such as Kata's, do not suit."""
    kind = (runtime or {}).get("runtime_type") or (_RUNC_SHIM if name == "runc" else "")
    return runtime is not None and kind.startswith(("io.containerd.runc.", _OLD_SHIM)) and NAME not in str(name)


def _systemd_cgroup(config: Config, runtime: str) -> bool | None:
    key = (*RUNTIMES, runtime, "options")
    values = set()
    for spelling in (name for name in lookup(config.cri, key, {}) if name.lower() == _CGROUP.lower()):
        path = config.owner((*key, spelling))
        values.add(config.cri_value(path, (*key, spelling), bool))
        if len(values) > 1:
            message = f"{runtime} has {_CGROUP} in two spellings, with opposite values. Keep one."
            raise config.cri_error(path, (*key, spelling), message)
        if spelling != _CGROUP:
            config.warnings.append(
                f"{path}: {runtime} has {spelling}, which containerd may ignore. Spell it {_CGROUP}."
            )
    return values.pop() if values else None


def _check_old_keys(config: Config, request: RuntimeRequest) -> None:
    cri = config.cri
    path = config.owner(("systemd_cgroup",))
    old_default = lookup(cri, ("containerd", "default_runtime", "runtime_type"))
    shim = old_default or lookup(cri, (*RUNTIMES, lookup(cri, DEFAULT, "runc"), "runtime_type"))
    if cri.get("systemd_cgroup") and shim != _OLD_SHIM:
        advice = "Remove it, and set SystemdCgroup = true in runc's options."
        if not config.merges:
            message = f"with systemd_cgroup = true the CRI plugin does not load. {advice}"
            raise config.cri_error(path, ("systemd_cgroup",), message)
        config.warnings.append(f"{path}: containerd ignores systemd_cgroup. {advice}")
    if old_default and request.default and not config.merges:
        message = "this deprecated table overrides any default runtime. Move it under runtimes."
        raise config.cri_error(path, ("containerd", "default_runtime"), message)
