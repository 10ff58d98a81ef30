"""Edits the nvidia runtime in CRI-O, by a drop-in."""

from __future__ import annotations

import os

from ..._base import commands, files, socket_http
from ..._base.data import lookup, nested
from ..._base.errors import GpufleetError
from ..._base.run import Activation, Run
from ..._editors import toml_scan
from ..._system import systemd
from ..._toolkit.api import toml_config, toolkit_rules
from ..activation import check_program, possible_activation
from ..request_rules import PROGRAM, RuntimeRequest
from . import crio_rules, leftovers, toml_files
from .service import CriService
from .toml_source_rules import Sources

UNIT = systemd.Unit("crio.service")
_DIRECTORY = "/etc/crio/crio.conf.d"
_DROP_IN = "99-nvidia.toml"  # nvidia-ctk's name, so that the two tools share one file
_LOW_LEVEL = ("nvidia-container-runtime", "runtimes")


def edit(run: Run, path: str | None, root: str, request: RuntimeRequest, activation: Activation | None) -> None:
    path = path or files.under(root, f"{_DIRECTORY}/{_DROP_IN}")
    activation = possible_activation(run, activation, root, path)
    directory = os.path.dirname(path)
    if os.path.basename(path) == "crio.conf":
        raise GpufleetError(
            f"{path}: CRI-O is configured by drop-in. Leave the option path out, or name a file in crio.conf.d."
        )
    if activation and files.resolve(directory) != files.resolve(_DIRECTORY):
        raise GpufleetError(
            f"{UNIT.name} does not read {path}, so that file cannot be activated. Name a file in {_DIRECTORY}."
        )

    with toml_files.opened(run, root) as group:
        # CRI-O loads every file under the directory, whatever its name, so backups and drafts go one level up.
        above = os.path.dirname(directory)
        group.open(path, create=request.present, aside=above)
        real = files.resolve(directory, root)
        found = (
            os.path.relpath(f"{parent}/{name}", real) for parent, _unused, names in os.walk(real) for name in names
        )
        in_order = sorted({*found, os.path.basename(path)}, key=lambda name: name.split("/"))
        for other in (f"{above}/crio.conf", *(f"{directory}/{name}" for name in in_order)):
            if other != path and os.path.isfile(files.resolve(other, root)):
                group.open(other, aside=above)
            if other in group.files:
                group.parse(other)
        sources = Sources(group.tables)
        pruner = leftovers.Pruner(run, group.tables, request)
        request = pruner.of_crio(sources, crio_rules.apply(sources, path, request))
        if os.path.exists(stray := f"{above}/conf.d/{_DROP_IN}"):
            run.warnings.append(f"{stray} was left by nvidia-ctk 1.18 or 1.19.0. CRI-O does not read it; remove it.")
        if request.present and root == "/" and commands.which("crio"):
            _offer_low_level_runtime(run, sources, live=bool(activation))
            check_program(run, crio_rules.program(sources), path, live=bool(activation))

        service = activation and _service(run, sources, request, activation)
        if service and not request.present:
            service.refuse_if_runtime_in_use()
        group.save(sources, ours=path)
        if service:
            service.activate(group.changed)
        pruner.settle()


def _offer_low_level_runtime(run: Run, sources: Sources, *, live: bool) -> None:
    """Tell the nvidia runtime where CRI-O's own runc or crun is, since its packages keep that off the PATH."""
    if crio_rules.program(sources) != PROGRAM:
        return
    listed = lookup(toml_config.load(toolkit_rules.CONFIG_PATH), _LOW_LEVEL, ["runc", "crun"])
    if any(map(commands.which, listed)) or not (own := crio_rules.base_runtime(sources).get("runtime_path")):
        return
    if live:
        toml_config.edit(run, toolkit_rules.CONFIG_PATH, nested(_LOW_LEVEL, [*listed, own]))
    else:
        run.warnings.append(
            f"The nvidia runtime finds no runc or crun. Add {own} to runtimes in {toolkit_rules.CONFIG_PATH}."
        )


def _service(run: Run, sources: Sources, request: RuntimeRequest, activation: Activation) -> CriService:
    listen = (sources.get(path, ("crio", "api", "listen"), str) for path in reversed(sources.tables))
    socket_path = next(filter(None, listen), "/var/run/crio/crio.sock")

    def behind() -> list[str]:
        loaded = toml_scan.loads(socket_http.get("CRI-O", socket_path, "/config").decode())
        if lacking := crio_rules.differences(sources, request, loaded):
            return lacking
        # After a reload it reports the runtime, and cannot start a pod with it.
        written = max(map(files.changed_at, crio_rules.files_with_runtime(sources)), default=0)
        return ["the nvidia runtime"] if written > UNIT.state().started_at else []

    return CriService(run, UNIT, socket_path, activation, behind)
