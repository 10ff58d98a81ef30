"""Loads containerd's files, edits the nvidia runtime in them, and has containerd check and take the result."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ..._base import commands, files, versions
from ..._base.data import lookup, show
from ..._base.errors import ContentError, GpufleetError, about
from ..._base.run import Activation, Run
from ..._base.text import error_at
from ..._editors import toml_scan, toml_text
from ..._system import engine_programs, systemd
from ..._system.flag_text import flags, last_value
from ..activation import check_program, possible_activation
from ..docker.merge_rules import field
from ..request_rules import NAME, RuntimeRequest
from . import containerd_dump_rules, containerd_runtime_rules, cri_client, leftovers, toml_files
from .containerd_config_rules import Config
from .containerd_runtime_rules import DEFAULT, RUNTIMES
from .service import CriService
from .toml_files import TomlFiles
from .toml_source_rules import SourceError, Sources

UNIT = systemd.Unit("containerd.service")
STOCK_SOCKET = "/run/containerd/containerd.sock"
_TEMPLATES = ("config.toml.tmpl", "config-v3.toml.tmpl")
_THEIR_WAY = "Use engine k3s or rke2, and leave the option path out."
_ONE_VERSION = "State one config version, 2 or later, in this file and any imports, and use that version's names."


@dataclass
class Containerd:
    given_path: str | None = None
    root: str = "/"

    @cached_property
    def path(self) -> str:
        return self.given_path or self.unit_path

    @cached_property
    def unit_path(self) -> str:
        return files.under(self.root, self.flag("config") or "/etc/containerd/config.toml")

    @cached_property
    def program(self) -> str | None:
        if self.root != "/":
            return None
        started = self._command_line[0][0] if self._command_line else ""
        return commands.which(started if os.path.basename(started) == "containerd" else "containerd")

    @cached_property
    def version(self) -> versions.Version:
        return versions.parse(engine_programs.version_of(self.program)) if self.program else ()

    def flag(self, name: str) -> str | None:
        return last_value(flags(self._command_line, {"c": "config", "a": "address"}), name)

    def dump(self, path: str) -> commands.Result:
        return commands.run([str(self.program), "--config", path, "config", "dump"], cwd="/")

    @cached_property
    def _command_line(self) -> list[systemd.Argument]:
        return systemd.command_line(UNIT, self.root)


def edit(run: Run, containerd: Containerd, request: RuntimeRequest, activation: Activation | None) -> None:
    activation = possible_activation(run, activation, containerd.root, containerd.path)
    if activation and files.resolve(containerd.path) != files.resolve(containerd.unit_path):
        raise GpufleetError(
            f"{UNIT.name} does not start from {containerd.path}, so that file cannot be activated. Check the option "
            "path."
        )
    with toml_files.opened(run, containerd.root) as group:
        config = _load(group, containerd, create=request.present)
        pruner = leftovers.Pruner(run, group.tables, request)
        request = pruner.of_containerd(config, containerd_runtime_rules.apply(config, request))
        program = field(lookup(config.cri, (*RUNTIMES, NAME, "options")), "BinaryName")
        if program and containerd.program and lookup(config.cri, DEFAULT) == NAME:
            check_program(run, program, containerd.path, live=bool(activation))
        service = activation and _service(run, containerd, config, request, activation)
        if service and not request.present:
            service.refuse_if_runtime_in_use()
        group.save(config, partial(_validate, containerd, group, wants_runtime=request.present))
        if request.present and containerd.program and containerd.version >= (2,) and not group.changed:
            _require_runtime(containerd, containerd.dump(containerd.path))
        if service:
            service.activate(group.changed)
        pruner.settle()


def restart_for(run: Run, behind: Callable[[], list[str]]) -> None:
    """Restart containerd for something outside its files, with the same care as after an edit."""
    containerd = Containerd()
    with toml_files.opened(Run(check_mode=True), "/") as group:
        service = _service(run, containerd, _load(group, containerd, create=False), RuntimeRequest(), Activation())
    replace(service, behind=behind).activate([])


def has_cri_disabled() -> bool:
    with toml_files.opened(Run(check_mode=True), "/") as group:
        return bool(_load(group, Containerd(), create=False).disabling_cri())


def _load(group: TomlFiles, containerd: Containerd, *, create: bool) -> Config:
    """Open the main file and its imports: breadth first, and each once, as containerd does."""
    pending = deque([(containerd.path, "")])
    while pending:
        path, pattern = pending.popleft()
        if any(file.real == files.resolve(path, group.root) for file in group.files.values()):
            continue
        # A pattern that ends in * would also load a backup, or a file half written.
        loads_all = fnmatch.fnmatch(f"{path}.1~", pattern)
        file = group.open(path, create=create, aside=os.path.dirname(containerd.path) if loads_all else None)
        with about(path):
            _refuse_if_generated(path, file.text)
        group.parse(path)
        for entry in map(str, Sources(group.tables).get(path, ("imports",), list) or []):
            pattern = files.under(group.root, entry) if entry.startswith("/") else f"{os.path.dirname(path)}/{entry}"
            imported = _imported(group, containerd, path, entry, os.path.normpath(pattern))
            pending += [(found, pattern) for found in imported]
    return Config(group.tables, containerd.version)


def _imported(group: TomlFiles, containerd: Containerd, importer: str, entry: str, pattern: str) -> list[str]:
    if "*" not in entry:
        if not os.path.exists(files.resolve(pattern, group.root)):
            raise SourceError(
                importer,
                ("imports",),
                f"{pattern} is imported but missing, so containerd does not start. Create that file, or take it "
                "out of imports.",
            )
        return [pattern]
    directory, name = os.path.split(pattern)
    # Unlike Python's, Go's * also matches names that start with a dot.
    found = [
        f"{parent}/{match}"
        for parent in (sorted(glob.glob(directory)) if "*" in directory else [directory])
        for match in fnmatch.filter(files.names_in(files.resolve(parent, group.root)), name)
    ]
    if found and not entry.startswith("/") and () < containerd.version < (2,):
        # Early 1.x releases match a relative pattern in the working directory. Only the program knows if it is one.
        dump = containerd.dump(containerd.path)
        if dump.ok and found[0] not in toml_scan.loads(dump.stdout).get("imports", []):
            group.run.warnings.append(
                f"{importer}: this containerd does not load the relative pattern {entry}, but later ones do, and may "
                "then mask these settings. Make the pattern an absolute path, and run again."
            )
            return []
    return found


def _refuse_if_generated(path: str, text: str) -> None:
    action = re.search(r"^[^#\"'\n]*?(\{\{)", text, re.M)
    if path.endswith(".tmpl") or action:
        message = f"this is a Go template, as k3s and RKE2 have, and not TOML. {_THEIR_WAY}"
        raise error_at(text, action.start(1), message) if action else ContentError(message)
    if os.path.exists(template := f"{path.removesuffix('.toml')}-template.toml"):
        raise ContentError(
            f"MicroK8s writes this file anew from {template} at each start. Run `microk8s enable nvidia` instead."
        )
    if re.match(r"\s*#\s*k0s_managed=true", text) or path.endswith("/run/k0s/containerd-cri.toml"):
        raise ContentError(
            "k0s writes this file anew at each start. Set the option path to a file in /etc/k0s/containerd.d."
        )
    beside_template = any(os.path.exists(os.path.join(os.path.dirname(path), name)) for name in _TEMPLATES)
    says_so = re.match(r"\s*# File generated by (k3s|rke2)", text)
    if beside_template or says_so or "/agent/etc/containerd/config.toml" in path:
        raise ContentError(f"k3s or RKE2 writes this file anew from a template at each start. {_THEIR_WAY}")


def _validate(containerd: Containerd, group: TomlFiles, texts: Mapping[str, str], *, wants_runtime: bool) -> None:
    if not containerd.program:
        return
    after = _dump_of(containerd, texts)
    if not after.ok:
        raise GpufleetError(
            f"{_rejected_file(containerd, texts)}: containerd rejects the result, so nothing was written. "
            f"Correct what it names: {after.tail(3)}"
        )
    before = _dump_of(containerd, {path: group.files[path].text for path in texts})
    _require_rest_unchanged(containerd, before, after)
    if wants_runtime:
        _require_runtime(containerd, after)


def _rejected_file(containerd: Containerd, texts: Mapping[str, str]) -> str:
    """Find the last import without which containerd loads the rest, or else blame the main file."""
    for path in reversed(list(texts)[1:]):
        if _dump_of(containerd, {other: text for other, text in texts.items() if other != path}).ok:
            return path
    return containerd.path


def _require_rest_unchanged(containerd: Containerd, before: commands.Result, after: commands.Result) -> None:
    if not before.ok:
        raise GpufleetError(
            f"{containerd.path}: containerd cannot load the present files, so what else an edit would change is not "
            f"known, and nothing was written. Correct what it names: {before.tail(3)}"
        )
    if moved := containerd_dump_rules.moved(toml_scan.loads(before.stdout), toml_scan.loads(after.stdout)):
        raise GpufleetError(
            f"{containerd.path}: with the edit, containerd would also change {', '.join(map(show, moved[:3]))}, "
            f"so nothing was written. {_ONE_VERSION}"
        )


def _require_runtime(containerd: Containerd, dump: commands.Result) -> None:
    if dump.ok and not containerd_dump_rules.has_runtime(toml_scan.loads(dump.stdout)):
        raise GpufleetError(
            f"{containerd.path}: containerd ignores the nvidia runtime in these files, so nothing was written. "
            + _ONE_VERSION
        )


def _dump_of(containerd: Containerd, texts: Mapping[str, str]) -> commands.Result:
    """Have containerd judge copies of the files, of which the first imports all the others."""
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        copies = {path: f"{scratch}/{index}.toml" for index, path in enumerate(texts)}
        for path, copy in copies.items():
            old = new = toml_text.parse(texts[path])
            if "imports" in old:
                new = {**old, "imports": list(copies.values())[1:] if path == containerd.path else []}
            text = toml_text.rewrite(texts[path], old, new)
            files.replace(copy, text.encode())
        result = containerd.dump(copies[containerd.path])
    complaint = re.sub(rf"{re.escape(scratch)}/(\d+)\.toml", lambda match: [*texts][int(match[1])], result.stderr)
    return result._replace(stderr=complaint)


def _service(
    run: Run, containerd: Containerd, config: Config, request: RuntimeRequest, activation: Activation
) -> CriService:
    address = config.top_level("plugins", "io.containerd.server.v1.grpc", "address")
    address = address or config.top_level("grpc", "address")
    socket_path = containerd.flag("address") or address or STOCK_SOCKET

    def behind() -> list[str]:
        if loaded := cri_client.loaded_config(socket_path):
            return containerd_runtime_rules.differences(config, request, loaded)
        return ["the CRI plugin"] if request.present else []

    def hazard() -> str | None:
        # A restart takes every edit in the files, the site's own unapplied ones too.
        loaded = cri_client.loaded_config(socket_path) or {}
        for key, stock in (("root", "/var/lib/containerd"), ("state", "/run/containerd")):
            wanted = containerd.flag(key) or config.top_level(key) or stock
            reported = loaded.get(f"{key}Dir")
            if reported and os.path.dirname(reported) != os.path.normpath(wanted):
                return f"it would also move containerd's {key} to {wanted}"
        snapshotter = lookup(loaded, ("containerd", "snapshotter"))
        if snapshotter and snapshotter != (lookup(config.cri, ("containerd", "snapshotter")) or "overlayfs"):
            return "it would also change the snapshotter"
        return systemd.kill_mode_hazard(UNIT.state())

    return CriService(run, UNIT, socket_path, activation, behind, hazard)
