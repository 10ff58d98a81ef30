"""Configures k3s and RKE2, which find the nvidia runtime themselves, and rewrite containerd's file at each start."""

from __future__ import annotations

import os
import re
from functools import partial

from ..._base import files
from ..._base.config_file import editing
from ..._base.data import lookup
from ..._base.errors import GpufleetError, about
from ..._base.run import Activation, Run
from ..._editors import yaml_text
from ..._system import systemd
from ..._system.flag_text import flag_values, flags, last_value
from ..._toolkit.api import toml_config
from ..activation import check_program, possible_activation
from ..request_rules import NAME, PROGRAM, RuntimeRequest
from . import leftovers
from .containerd_config_rules import Config
from .containerd_runtime_rules import DEFAULT, RUNTIMES
from .service import CriService

_UNITS = {"k3s": ("k3s", "k3s-agent"), "rke2": ("rke2-server", "rke2-agent")}
SOCKET = "/run/k3s/containerd/containerd.sock"
_DROP_IN_TEXT = f"default-runtime: {NAME}\n"
_TEMPLATE_COMMENT = re.compile(r"#[^\r\n]*|\{\{-?\s*/\*.*?\*/", re.S)
_OFFERS_RUNTIME = rf"""\.ExtraRuntimes|runtimes\.["']?{NAME}["']?[].]"""
_SETS_DEFAULT = rf"""\.DefaultRuntime|default_runtime_name\s*=\s*["']{NAME}["']"""


def installed(root: str = "/") -> list[str]:
    return [name for name in _UNITS if any(systemd.command_line(unit, root) for unit in units_of(name))]


def edit(run: Run, name: str, root: str, request: RuntimeRequest, activation: Activation | None) -> None:
    activation = possible_activation(run, activation, root, files.under(root, f"/etc/rancher/{name}"))
    # RKE2 installs both of its units, and a node uses one: the one that runs, or else one that is there.
    running = [unit for unit in units_of(name) if activation and unit.state().active]
    unit = max(running or units_of(name), key=lambda one: bool(systemd.command_line(one, root)))
    site = _SiteSettings(name, unit, root)
    drop_in = site.drop_in
    data_directory = site.value("data-dir") or f"/var/lib/rancher/{name}"
    directory = files.under(root, f"{data_directory}/agent/etc/containerd")
    chosen = site.value("default-runtime")
    request = request.resolved(chosen)
    is_against_site = request.drops_default if chosen == NAME else request.default
    if chosen and is_against_site:
        raise GpufleetError(
            f"{name}'s own settings have default-runtime {chosen} ({site.origin}), which is not what was asked for. "
            "Change it there."
        )
    if request.present and request.cdi is False:
        run.warnings.append(f"The request to turn CDI off was ignored: {name} decides that itself.")
    if request.present:
        _check_template(directory, request)
        if root == "/":
            check_program(run, PROGRAM, drop_in, live=bool(activation))
    else:
        run.warnings.append(f"{name} keeps offering the nvidia runtime for as long as the toolkit is installed.")

    wants_drop_in = bool(request.present and request.default and not chosen)
    with editing(run, drop_in, lambda: wants_drop_in, root) as file:
        if file.text not in ("", _DROP_IN_TEXT):
            raise GpufleetError(f"{drop_in} is gpufleet's, but was edited. Move your settings to another file.")
        if is_pruned := chosen != NAME and leftovers.of_rancher(run, file, request):
            request = request._replace(default=False)
        if wants_drop_in or request.drops_default:
            file.save(_DROP_IN_TEXT if wants_drop_in else None)
        if activation:
            behind = partial(_differences, directory, request)
            service = CriService(run, unit, SOCKET, activation, behind, lambda: systemd.kill_mode_hazard(unit.state()))
            service.activate([file] if drop_in in run.written else [])
        if is_pruned:
            leftovers.settle_rancher(run, file)


def units_of(name: str) -> list[systemd.Unit]:
    return [systemd.Unit(f"{unit}.service") for unit in _UNITS[name]]


def _differences(directory: str, request: RuntimeRequest) -> list[str]:
    """Say what the file that was written at the last start lacks of the request."""
    cri = Config({"": toml_config.load(f"{directory}/config.toml")}, ()).cri
    lacking = []
    if request.present and lookup(cri, (*RUNTIMES, NAME)) is None:
        lacking.append("the nvidia runtime")
    wants_default = not request.drops_default
    if (request.default or request.drops_default) and (lookup(cri, DEFAULT) == NAME) != wants_default:
        lacking.append("the default runtime")
    return lacking


class _SiteSettings:
    """Single values, from the unit's flags, the last YAML file that has them, or the unit's environment."""

    def __init__(self, name: str, unit: systemd.Unit, root: str) -> None:
        self.flags = flags(systemd.command_line(unit, root), {"d": "data-dir", "c": "config"})
        environment = systemd.environment(unit, root)
        self.from_environment = {"data-dir": environment.get(f"{name.upper()}_DATA_DIR")}
        named = environment.get(f"{name.upper()}_CONFIG_FILE") or last_value(self.flags, "config")
        main = files.under(root, named or f"/etc/rancher/{name}/config.yaml")
        self.drop_in = f"{main}.d/99-gpufleet.yaml"
        drop_ins = [
            f"{main}.d/{file}" for file in files.names_in(f"{main}.d") if file.lower().endswith((".yaml", ".yml"))
        ]
        self.texts = {path: files.read_text(path, root) for path in (main, *drop_ins) if path != self.drop_in}
        self.origin = ""  # of the value last asked for

    def value(self, key: str) -> str | None:
        if values := flag_values(self.flags, key):
            self.origin = f"the flag --{key}"
            return values[-1]
        for path, text in reversed(self.texts.items()):
            with about(path):
                value = yaml_text.scalar(text, key)
            if value:
                self.origin = path
                return value
        return self.from_environment.get(key)


def _check_template(directory: str, request: RuntimeRequest) -> None:
    for path in (f"{directory}/config-v3.toml.tmpl", f"{directory}/config.toml.tmpl"):
        if os.path.exists(path):
            text = _TEMPLATE_COMMENT.sub("", files.read_text(path))
            needs = [_OFFERS_RUNTIME, _SETS_DEFAULT] if request.default else [_OFFERS_RUNTIME]
            if not re.search(r'template\s+"base"', text) and not all(re.search(need, text) for need in needs):
                raise GpufleetError(
                    f"{path} replaces the stock template, so the nvidia runtime would not be set up. "
                    'Begin it with {{ template "base" . }} and keep only your additions.'
                )
            return
