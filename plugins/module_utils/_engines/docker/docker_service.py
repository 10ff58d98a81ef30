"""Making the running Docker take daemon.json, with its containers kept alive."""

from __future__ import annotations

import time
from contextlib import suppress

from ..._base import commands, files
from ..._base.config_file import ConfigFile
from ..._base.data import Table
from ..._base.errors import GpufleetError
from ..._base.run import Activation, Run
from ..._editors import json_text
from ..._system import systemd
from ..._system.flag_text import flag_values
from .. import activation
from . import activation_rules as rules
from . import service_note
from .docker_api import DockerApi, client_processes
from .docker_installation import Docker
from .fault_rules import flag_runtimes

_RELOAD_SECONDS = 10
_FOR_GPUS_FLAG = "the toolkit's hook, which --gpus needs"


class _NotTakenError(Exception):
    """Docker rejected the file, or did not come back."""


class DockerService:
    """Used while the file's directory is locked: `prepare` before the edit is saved, `activate` after."""

    def __init__(self, run: Run, file: ConfigFile, docker: Docker, options: Activation) -> None:
        self.run, self.file, self.docker, self.options = run, file, docker, options
        self.unit, self.flags = docker.unit, docker.flags
        self.flag_runtimes = flag_runtimes(self.flags)
        self.state = self.unit.state()
        self.api = DockerApi("")
        self.info: rules.Info = {}
        self.restarted = False
        self.note = service_note.load(self.unit)
        # A run that died can leave the passing text in the file, and containers that only live-restore keeps.
        self.loan = service_note.load_loan(file.real) or service_note.Loan(self.note.final, self.note.passing)
        self.starting_text = rules.without_loan(file.text, *self.loan)
        self.interrupted = self.keep_alive = self.starting_text != file.text
        if self.state.active and self.note.invocation != self.state.invocation:
            is_ours = file.text in self.loan.passing
            untouched = is_ours or not file.existed or files.changed_at(file.real) < self.state.started_at
            self.note.invocation, self.note.at_reload = self.state.invocation, None
            self.note.at_start = self.starting_text if untouched else None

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
        containers = self.api.running_containers() if dropped and not self.options.allow_stop else []
        if users := [container for container in containers if container["HostConfig"]["Runtime"] in dropped]:
            raise activation.runtime_in_use(rules.names(users))

    def note_what_is_loaded(self) -> None:
        """Before any edit, activated or not: afterwards the file no longer tells."""
        if self.state.active:
            self._store_note()

    def activate(self, text: str, asked: set[str], hook_arrival: float) -> None:
        since = time.time()
        try:
            if self.state.active:
                self._catch_up(text, asked, hook_arrival)
            elif activation.should_start(self.run, self.unit, self.state, text != self.file.text):
                self._restart(text)
            if not self.run.check_mode:
                self._end_loan()
        except _NotTakenError as error:
            log = self.unit.log(since)
            raise GpufleetError(f"{self.file.path}: {error}. {self._roll_back()} Docker's log:\n{log}") from error

    def _catch_up(self, text: str, asked: set[str], hook_arrival: float) -> None:
        config = json_text.parse(text)
        if self.interrupted or self.loan.passing:
            asked |= {"live-restore"}
        # A key that a flag sets is not the file's to decide.
        stale = rules.stale_keys(config, asked - {flag.name for flag in self.flags}, self._daemon(config, self.info))
        to_reload, to_restart = stale & rules.RELOADABLE.keys(), stale - rules.RELOADABLE.keys()
        # Docker looks for the hook only when it starts.
        if hook_arrival > self.state.started_at:
            to_restart.add(_FOR_GPUS_FLAG)

        hazard = self._hazard(config, to_restart) if to_restart else None
        if to_restart and (not hazard or self.options.allow_stop):
            busy = bool(self.info["ContainersRunning"])
            if self.run.act(activation.restart_action(self.unit, _listed(stale | to_restart), hazard, busy)):
                self.keep_alive = not hazard and self._can_lend(config)
                if hazard and self.info["LiveRestoreEnabled"] and not flag_values(self.flags, "live-restore"):
                    # Left running, containers would make Docker ignore a network change, or be lost to it.
                    self._signal(text, {"live-restore": False}, {"live-restore"})
                self._restart(text)
                self._confirm(config, stale)
            return
        if to_reload and self.run.act(f"reload {self.unit.name} for {_listed(to_reload)}"):
            self._reload(text, {key: rules.RELOADABLE[key] for key in to_reload if config.get(key) is None}, to_reload)
        if to_restart and hazard:
            self.run.pending.append(activation.pending_restart(self.unit, _listed(to_restart), hazard))

    def _hazard(self, config: Table, to_restart: set[str]) -> str | None:
        if followers := activation.follower_hazard(self.unit):
            return followers
        has_clients = self.api.has_clients()
        if has_clients and (pids := client_processes()):
            return f"a docker command is running (process {', '.join(pids[:5])})"
        if not (containers := self.api.running_containers()):
            return None
        if keys := rules.disruptive_keys(config, self._daemon(config, self.info), to_restart):
            return f"{rules.names(containers)} cannot be carried across a change of {_listed(keys)}"
        if self.note.at_start is None:
            return "the file was edited by other means after Docker started, so what a restart would do is unknown"
        if flag_values(self.flags, "live-restore") and not self.info["LiveRestoreEnabled"]:
            return "a flag turns live-restore off"
        hazard = rules.restart_hazard(config, self.info, containers, has_clients, self.docker.version)
        return systemd.kill_mode_hazard(self.state) or hazard

    def _can_lend(self, config: Table) -> bool:
        """Also on an idle host, where a container may start at any moment."""
        is_ruled_out = rules.in_swarm(self.info) or config.get("live-restore") is False
        return not is_ruled_out and not flag_values(self.flags, "live-restore") and self.state.kill_mode == "process"

    def _restart(self, text: str) -> None:
        """To keep containers alive, both the daemon that stops and the one that starts need live-restore on."""
        config = json_text.parse(text)
        lend = self.keep_alive and not config.get("live-restore")
        loan = {"live-restore": True} if lend else {}
        if self.keep_alive and self.info and not self.info["LiveRestoreEnabled"] and not self.restarted:
            self._signal(text, loan, {"live-restore"})
        self._show(text, loan)
        self.restarted = True
        self.api = self._api_for(config)
        if not (self.unit.control("restart", self.options.timeout) and self._comes_up()):
            raise _NotTakenError("Docker did not come back")
        self.note.invocation, self.note.at_start, self.note.at_reload = self.unit.state().invocation, text, None
        if lend:
            self._signal(text, {"live-restore": False}, {"live-restore"})
        self._settle(text)

    def _comes_up(self) -> bool:
        """The snap's unit counts as started before Docker listens."""
        commands.wait_until(lambda: self.api.answers() or not self.unit.state().active, self.options.timeout, 0.2)
        return self.api.answers()

    def _reload(self, text: str, explicit: Table, keys: set[str]) -> None:
        self._signal(text, explicit, keys)
        self.note.at_reload = text
        self._settle(text)

    def _signal(self, text: str, extra: Table, keys: set[str]) -> None:
        runtimes = {**json_text.parse(text), **extra}.get("runtimes")
        if runtimes is not None:
            # At a reload the file's runtimes replace all others, those from --add-runtime too.
            extra = {
                **extra,
                "runtimes": {**{name: {"path": path} for name, path in self.flag_runtimes.items()}, **runtimes},
            }
        shown = self._show(text, extra)
        # systemctl reports success as soon as the signal is sent, whatever Docker makes of the file.
        since = time.time()
        self.unit.hang_up()
        if not commands.wait_until(lambda: self.api.reloaded_since(since), _RELOAD_SECONDS):
            raise _NotTakenError("Docker did not take the file on reload")
        self._confirm(shown, keys)

    def _confirm(self, config: Table, keys: set[str]) -> None:
        if ignored := rules.contradicted_keys(config, keys, self._daemon(config, self.api.info())):
            raise _NotTakenError(f"docker info does not show the new {_listed(ignored)}")

    def _settle(self, text: str) -> None:
        self._show(text, {})
        self._end_loan()
        self._store_note()

    def _end_loan(self) -> None:
        self.loan, self.note.passing = service_note.Loan("", []), []
        service_note.store_loan(self.file.real, None)

    def _restore(self) -> None:
        self.file.restore()
        if self.interrupted:
            self.file.put(self.starting_text)
        self._end_loan()

    def _show(self, text: str, extra: Table) -> Table:
        """Puts `text` in the file, with `extra` on top until `_settle`."""
        config = json_text.parse(text)
        shown = json_text.rewrite(text, config, {**config, **extra})
        if shown != text:
            self.loan = service_note.Loan(text, [*self.loan.passing, shown])
            service_note.store_loan(self.file.real, self.loan)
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
        """For each key that a reload of this run may have set, and that the earlier file lacks."""
        tried = json_text.parse(files.read_text(self.file.real)).keys() - json_text.parse(self.starting_text).keys()
        return {key: default for key, default in rules.RELOADABLE.items() if key in tried}

    def _daemon(self, config: Table, info: rules.Info) -> rules.Daemon:
        at_start, at_reload = (
            None if t is None else json_text.parse(t) for t in (self.note.at_start, self.note.at_reload)
        )
        subnets = self.api.bridge_subnets() if config.get("bip") else []
        return rules.Daemon(info, at_start, at_reload, self.flag_runtimes, subnets, self.docker.data_root(config))

    def _store_note(self) -> None:
        service_note.store(self.unit, self.note)

    def _api_for(self, config: Table) -> DockerApi:
        if not (socket_path := self.docker.socket(config)):
            raise GpufleetError(
                "Docker listens on no local socket, so the change cannot be confirmed. Leave activate off."
            )
        return DockerApi(socket_path)


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
