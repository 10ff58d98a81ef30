"""Makes the running Docker take daemon.json, with its containers kept alive."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from ..._base import commands, files
from ..._base.config_file import ConfigFile
from ..._base.data import Table
from ..._base.errors import GpufleetError
from ..._base.run import Activation, Run
from ..._editors import json_text
from ..._system import systemd
from ..._system.flag_text import flag_values
from ..activation import follower_hazard, postpone_restart, restart_action, runtime_in_use, should_start
from . import activation_rules, service_note
from .activation_rules import RELOADABLE, Daemon, Info
from .client import DockerApi, client_processes
from .fault_rules import flag_runtimes
from .installation import Docker
from .service_note import InterimTexts

_RELOAD_SECONDS = 10
_FOR_GPUS_FLAG = "the toolkit's hook, which --gpus needs"


class _NotTakenError(Exception):
    """Docker rejected the file, or did not come back."""


class DockerService:
    """Used while the file's directory is locked: `prepare` before the edit is saved, `activate` after."""

    def __init__(self, run: Run, file: ConfigFile, docker: Docker, activation: Activation) -> None:
        self.run, self.file, self.docker, self.activation = run, file, docker, activation
        self.unit, self.flags = docker.unit, docker.flags
        self.flag_runtimes = flag_runtimes(self.flags)
        self.state = self.unit.state()
        self.api = DockerApi("")
        self.info: Info = {}
        self.restarted = False
        self.note = service_note.load(self.unit)
        # A run that died can leave the passing text in the file, and containers that only live-restore keeps.
        self.interim = service_note.load_interim(file.real) or InterimTexts(self.note.final, self.note.passing)
        self.starting_text = activation_rules.without_interim_settings(file.text, *self.interim)
        self.interrupted = self.starting_text != file.text
        self.keep_alive = self.interrupted
        if self.state.active and self.note.invocation != self.state.invocation:
            is_ours = file.text in self.interim.passing
            untouched = is_ours or not file.existed or files.changed_at(file.real) < self.state.started_at
            self._note_start(self.state.invocation, self.starting_text if untouched else None)

    def prepare(self, old: Table, new: Table) -> None:
        if not self.state.active:
            return
        self.api = self._api_for(old)
        self.info = self.api.info()
        if not self.docker.is_own(self.info["DockerRootDir"]):
            raise GpufleetError(
                f"Both the Docker snap and the packaged Docker run, and the one on {self.api.socket_path} is not "
                f"{self.unit.name}. Nothing was written. Stop one of them, and restart the other."
            )
        dropped = (old.get("runtimes") or {}).keys() - (new.get("runtimes") or {}).keys()
        containers = self.api.running_containers() if dropped and not self.activation.allow_stop else []
        if users := [container for container in containers if container["HostConfig"]["Runtime"] in dropped]:
            raise runtime_in_use(activation_rules.names(users))

    def note_what_is_loaded(self) -> None:
        """Store the note before any edit, activated or not, since afterwards the file no longer tells."""
        if self.state.active:
            service_note.store(self.unit, self.note)

    def activate(self, text: str, asked: set[str], hook_arrival: float) -> None:
        since = time.time()
        try:
            if self.state.active:
                self._catch_up(text, asked, hook_arrival)
            elif should_start(self.run, self.unit, self.state, file_changed=text != self.file.text):
                self._restart(text)
            if not self.run.check_mode:
                self._forget_interim_texts()
        except _NotTakenError as error:
            log = self.unit.log(since)
            raise GpufleetError(f"{self.file.path}: {error}. {self._roll_back()} Docker's log:\n{log}") from error

    def _catch_up(self, text: str, asked: set[str], hook_arrival: float) -> None:
        config = json_text.parse(text)
        if self.interrupted or self.interim.passing:
            asked |= {"live-restore"}
        # A key that a flag sets is not the file's to decide.
        keys = asked - {flag.name for flag in self.flags}
        stale = activation_rules.stale_keys(config, keys, self._daemon(config, self.info))
        to_reload = stale & RELOADABLE.keys()
        to_restart = stale - to_reload
        # Docker looks for the hook only when it starts.
        if hook_arrival > self.state.started_at:
            to_restart.add(_FOR_GPUS_FLAG)

        hazard = self._hazard(config, to_restart) if to_restart else None
        if to_restart and (not hazard or self.activation.allow_stop):
            busy = bool(self.info["ContainersRunning"])
            if self.run.act(restart_action(self.unit, _listed(stale | to_restart), hazard, busy=busy), interrupts=True):
                self.keep_alive = not hazard and self._can_borrow_live_restore(config)
                if hazard and self.info["LiveRestoreEnabled"] and not flag_values(self.flags, "live-restore"):
                    # Left running, containers would make Docker ignore a network change, or be lost to it.
                    self._signal(text, {"live-restore": False}, {"live-restore"})
                self._restart(text)
                self._confirm(config, stale)
            return
        if to_reload and self.run.act(f"reload {self.unit.name} for {_listed(to_reload)}"):
            self._reload(text, {key: RELOADABLE[key] for key in to_reload if config.get(key) is None}, to_reload)
        if to_restart and hazard:
            postpone_restart(self.run, self.unit, _listed(to_restart), hazard)

    def _hazard(self, config: Table, to_restart: set[str]) -> str | None:
        if followers := follower_hazard(self.unit):
            return followers
        has_clients = self.api.has_clients()
        if has_clients and (pids := client_processes()):
            return f"a docker command is running (process {', '.join(pids[:5])})"
        if not (containers := self.api.running_containers()):
            return None
        if keys := activation_rules.disruptive_keys(config, self._daemon(config, self.info), to_restart):
            return f"{activation_rules.names(containers)} cannot be carried across a change of {_listed(keys)}"
        if self.note.at_start is None:
            return "daemon.json was edited by other means after Docker started, so what a restart would do is unknown"
        if flag_values(self.flags, "live-restore") and not self.info["LiveRestoreEnabled"]:
            return "a flag turns live-restore off"
        hazard = activation_rules.restart_hazard(
            config, self.info, containers, self.docker.version, has_clients=has_clients
        )
        return systemd.kill_mode_hazard(self.state) or hazard

    def _can_borrow_live_restore(self, config: Table) -> bool:
        """Say whether it can be turned on for a restart. An idle host wants that too, as a container may start."""
        is_ruled_out = activation_rules.in_swarm(self.info) or config.get("live-restore") is False
        return not is_ruled_out and not flag_values(self.flags, "live-restore") and self.state.kill_mode == "process"

    def _restart(self, text: str) -> None:
        """Restart Docker. To keep containers alive, both the old daemon and the new one need live-restore on."""
        config = json_text.parse(text)
        borrowed = {"live-restore": True} if self.keep_alive and not config.get("live-restore") else {}
        if self.keep_alive and self.info and not self.info["LiveRestoreEnabled"] and not self.restarted:
            self._signal(text, borrowed, {"live-restore"})
        self._write_with(text, borrowed)
        self.restarted = True
        self.api = self._api_for(config)
        if not (self.unit.control("restart", self.activation.timeout) and self._comes_up()):
            raise _NotTakenError("Docker did not come back")
        self._note_start(self.unit.state().invocation, text)
        if borrowed:
            self._signal(text, {"live-restore": False}, {"live-restore"})
        self._write_final(text)

    def _comes_up(self) -> bool:
        # The snap's unit counts as started before Docker listens.
        commands.wait_until(lambda: self.api.answers() or not self.unit.state().active, self.activation.timeout, 0.2)
        return self.api.answers()

    def _reload(self, text: str, explicit: Table, keys: set[str]) -> None:
        self._signal(text, explicit, keys)
        self.note.at_reload = text
        self._write_final(text)

    def _signal(self, text: str, extra: Table, keys: set[str]) -> None:
        """Have Docker reload `text` with `extra` on top, and confirm that it has taken `keys`."""
        runtimes = {**json_text.parse(text), **extra}.get("runtimes")
        if runtimes is not None:
            # At a reload the file's runtimes replace all others, those from --add-runtime too.
            from_flags = {name: {"path": path} for name, path in self.flag_runtimes.items()}
            extra = {**extra, "runtimes": {**from_flags, **runtimes}}
        shown = self._write_with(text, extra)
        # systemctl reports success as soon as the signal is sent, whatever Docker makes of the file.
        since = time.time()
        self.unit.hang_up()
        if not commands.wait_until(lambda: self.api.reloaded_since(since), _RELOAD_SECONDS):
            raise _NotTakenError("Docker did not take the file on reload")
        self._confirm(shown, keys)

    def _confirm(self, config: Table, keys: set[str]) -> None:
        if ignored := activation_rules.contradicted_keys(config, keys, self._daemon(config, self.api.info())):
            raise _NotTakenError(f"docker info does not show the new {_listed(ignored)}")

    def _write_final(self, text: str) -> None:
        self._write_with(text, {})
        self._forget_interim_texts()
        service_note.store(self.unit, self.note)

    def _forget_interim_texts(self) -> None:
        self.interim = InterimTexts("", [])
        self.note.passing = []
        service_note.store_interim(self.file.real, None)

    def _restore(self) -> None:
        self.file.restore()
        if self.interrupted:
            self.file.put(self.starting_text)
        self._forget_interim_texts()

    def _write_with(self, text: str, extra: Table) -> Table:
        """Put `text` in the file, with `extra` on top until `_write_final`."""
        config = json_text.parse(text)
        shown = json_text.rewrite(text, config, {**config, **extra})
        if shown != text:
            self.interim = InterimTexts(text, [*self.interim.passing, shown])
            service_note.store_interim(self.file.real, self.interim)
        if shown != files.read_text(self.file.real):
            self.file.put(shown)
        return {**config, **extra}

    def _roll_back(self) -> str:
        if not self.restarted:
            with suppress(_NotTakenError):
                self._reload(self.starting_text, self._defaults_for_missing(), set())
            self._restore()
            return "The earlier file was restored, and Docker was not restarted."
        # A run that died before its restart leaves a file that Docker has never started with.
        for text in dict.fromkeys((self.starting_text, self.note.at_reload, self.note.at_start)):
            if text is None:
                continue
            try:
                self._restart(text if text.strip() else "{}")
            except _NotTakenError:
                continue
            if text != self.starting_text:
                kept = files.back_up(self.file.real, self.file.original or b"")
                return f"Docker runs with the file that it last loaded; the one found in its place is now {kept}."
            self._restore()
            return "The earlier file was restored, and Docker runs with it."
        self._restore()
        return "The earlier file was restored, but Docker does not start with that either: it is DOWN."

    def _defaults_for_missing(self) -> Table:
        """Give the default of each key that a reload of this run may have set, and that the earlier file lacks."""
        tried = json_text.parse(files.read_text(self.file.real)).keys() - json_text.parse(self.starting_text).keys()
        return {key: default for key, default in RELOADABLE.items() if key in tried}

    def _daemon(self, config: Table, info: Info) -> Daemon:
        at_start = None if self.note.at_start is None else json_text.parse(self.note.at_start)
        at_reload = None if self.note.at_reload is None else json_text.parse(self.note.at_reload)
        subnets = self.api.bridge_subnets() if config.get("bip") else []
        return Daemon(info, at_start, at_reload, self.flag_runtimes, subnets, self.docker.data_root(config))

    def _note_start(self, invocation: str, text: str | None) -> None:
        self.note = replace(self.note, invocation=invocation, at_start=text, at_reload=None)

    def _api_for(self, config: Table) -> DockerApi:
        if not (socket_path := self.docker.socket(config)):
            raise GpufleetError(
                "Docker listens on no local socket, so the change cannot be confirmed. Add a unix:// address to "
                "Docker's hosts, or use a module with activate off."
            )
        return DockerApi(socket_path)


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
