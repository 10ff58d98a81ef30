"""systemd: unit files on disk, and the running manager."""

from __future__ import annotations

import glob
import os
import re
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._base import commands, files
from .._base.errors import GpufleetError, about
from .._base.text import assignments
from .._editors import key_value
from . import unit_text

_UNIT_BASES = ("/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd")
_PROPERTIES = (
    "LoadState,ActiveState,UnitFileState,InvocationID,ExecMainStartTimestampMonotonic,KillMode,"
    "RequiredBy,BoundBy,ConsistsOf,Listen,CanReload,MainPID"
)


class Argument(NamedTuple):
    word: str
    origin: str  # the file and line that it comes from


class State(NamedTuple):
    exists: bool
    activity: str
    enablement: str
    invocation: str
    started_at: float
    kill_mode: str
    dependants: list[str]
    listen: str
    can_reload: bool
    pid: int
    has_started: bool  # since boot

    @property
    def active(self) -> bool:
        return self.activity in ("active", "reloading")


@dataclass(frozen=True)
class Unit:
    name: str
    user: bool = False  # of the user whom this process runs as

    def state(self) -> State:
        values = assignments(self._show(_PROPERTIES))
        if not values and os.environ.get("SYSTEMD_OFFLINE"):
            enablement = commands.run(self._systemctl("is-enabled")).stdout.strip().replace("not-found", "")
            values = {"LoadState": "loaded", "UnitFileState": enablement} if enablement else {}
        if values.get("UnitFileState") == "enabled" and self.name.startswith("gpufleet-"):
            # With no reload, systemd goes on saying so of a unit that was disabled or removed.
            values["UnitFileState"] = "enabled" if glob.glob(f"/etc/systemd/system/*.wants/{self.name}") else "disabled"
        started = int(values.get("ExecMainStartTimestampMonotonic") or 0) / 1e6
        return State(
            exists=values.get("LoadState", "not-found") != "not-found",
            activity=values.get("ActiveState", "inactive"),
            enablement=values.get("UnitFileState", ""),
            invocation=values.get("InvocationID", ""),
            started_at=time.time() - time.monotonic() + started,
            kill_mode=values.get("KillMode", ""),
            dependants=" ".join(values.get(name, "") for name in ("RequiredBy", "BoundBy", "ConsistsOf")).split(),
            listen=values.get("Listen", ""),
            can_reload=values.get("CanReload") == "yes",
            pid=int(values.get("MainPID") or 0),
            has_started=started > 0,
        )

    def device_rules(self) -> list[str]:
        return self._show("DevicePolicy,DeviceAllow")

    def loaded_value(self, name: str) -> str:
        """Give a property as the manager has it, which may lag behind the unit's files."""
        return assignments(self._show(name)).get(name, "")

    def active_since(self) -> int:
        return _timestamp(self._systemctl("show", "--property=ActiveEnterTimestampMonotonic"))

    def loaded_drop_ins(self) -> list[str]:
        return commands.run(self._systemctl("show", "--property=DropInPaths", "--value")).stdout.split()

    def control(self, verb: str, timeout: float = 120, *, at_once: bool = False) -> bool:
        """Run a verb of systemctl's. With `at_once`, the unit does not wait for those it is ordered after."""
        if verb in ("start", "restart"):
            # Earlier starts count against the unit's limit, even those that worked.
            commands.run(self._systemctl("reset-failed"))
        options = ["--job-mode=ignore-dependencies"] if at_once else []
        return commands.run(self._systemctl(verb, *options), timeout).ok

    def hang_up(self) -> None:
        """Ask for a reload, by signal where the unit defines no other way."""
        state = self.state()
        if state.can_reload:
            self.control("reload")
        elif state.pid:
            os.kill(state.pid, signal.SIGHUP)

    def manager_environment(self) -> dict[str, str]:
        return key_value.parse(commands.run([*self._manager(), "show-environment"]).stdout)

    def require(self, verb: str, timeout: float = 120, *, at_once: bool = False) -> None:
        since = time.time()
        if not self.control(verb, timeout, at_once=at_once):
            raise GpufleetError(f"`systemctl {verb} {self.name}` failed. Its log:\n{self.log(since)}")

    def enable(self) -> None:
        # Without --no-reload systemctl reloads the manager, which can take GPUs from running containers.
        commands.output(self._systemctl("enable", "--no-reload"))

    def disable(self) -> None:
        commands.output(self._systemctl("disable", "--no-reload"))

    def log(self, since: float) -> str:
        commands.run(["journalctl", "--sync"], timeout=5)
        which = "--user-unit" if self.user else "--unit"
        result = commands.run(["journalctl", which, self.name, f"--since=@{int(since)}", "--output=cat", "--no-pager"])
        lines = [line for line in result.stdout.splitlines() if not re.search(r"level=(?:info|debug)", line)]
        return "\n".join(list(dict.fromkeys(lines))[-25:])

    def _show(self, properties: str) -> list[str]:
        """Ask for properties. There are none where no manager runs, as in an image; a silent manager is an error."""
        result = commands.run(self._systemctl("show", f"--property={properties}"))
        if not result.stdout and (result.status == commands.TIMED_OUT or (not self.user and is_running())):
            raise GpufleetError(
                f"systemd does not report the state of {self.name}: {result.tail(2)}. See `systemctl status`."
            )
        return result.stdout.splitlines()

    def _systemctl(self, *arguments: str) -> list[str]:
        return [*self._manager(), *arguments, "--", self.name]

    def _manager(self) -> list[str]:
        return ["systemctl", "--user"] if self.user else ["systemctl"]


def last_reload() -> int:
    """Tell when the manager last reloaded, on the clock of `active_since`. It is 0 where systemd is too old to say."""
    return _timestamp(["systemctl", "show", "--property=UnitsLoadTimestampMonotonic"])


def _timestamp(argv: list[str]) -> int:
    return int(commands.run(argv).stdout.partition("=")[2].strip() or 0)


def is_running() -> bool:
    """Tell whether systemd runs this system. In a chroot, systemctl would talk to the build host or to nobody."""
    if not os.path.isdir("/run/systemd/system"):
        return False
    try:
        return os.path.samefile("/proc/1/root", "/")
    except PermissionError:
        return True
    except OSError:
        return False


def command_line(unit: Unit, root: str = "/") -> list[Argument]:
    """Read ExecStart as the unit's files on disk define it, with variables expanded."""
    if not (starts := _directives(unit, root, "ExecStart")):
        return []
    path, directive = starts[-1]
    variables = _variables(unit, root)
    values = {name: variable.word for name, variable in variables.items()}
    arguments = []
    with about(path):
        for word in unit_text.words(directive.value, directive.line):
            variable = variables.get(word.strip("${}")) if word.startswith("$") else None
            origin = variable.origin if variable else f"{path}, line {directive.line}"
            arguments += [Argument(expanded, origin) for expanded in unit_text.expanded(word, values, directive.line)]
    return arguments


def stated(unit: Unit, name: str) -> list[tuple[str, str]]:
    """List the files on disk that set a directive, each with its value. The last one counts."""
    return [(path, directive.value) for path, directive in _directives(unit, "/", name)]


def environment(unit: Unit, root: str = "/") -> dict[str, str]:
    home = os.path.expanduser("~")
    return {name: variable.word.replace("%h", home) for name, variable in _variables(unit, root).items()}


def _variables(unit: Unit, root: str) -> dict[str, Argument]:
    variables = {}
    for path, directive in _directives(unit, root, "Environment"):
        with about(path):
            for name, value in assignments(unit_text.words(directive.value, directive.line)).items():
                variables[name] = Argument(value, f"{path}, line {directive.line}")
    for _unused, directive in _directives(unit, root, "EnvironmentFile"):
        path = files.under(root, directive.value.lstrip("-").replace("%N", unit.name.removesuffix(".service")))
        for name, value in key_value.parse(files.read_text(path, root)).items():
            variables[name] = Argument(value, f"{name} in {path}")
    return variables


def _directives(unit: Unit, root: str, name: str) -> list[tuple[str, unit_text.Directive]]:
    """List the directives of that name, with their files. An empty value clears those before it."""
    found: list[tuple[str, unit_text.Directive]] = []
    for path in _unit_files(unit, root):
        for directive in unit_text.service_directives(files.read_text(path, root)):
            if directive.name == name:
                found = [*found, (path, directive)] if directive.value else []
    return found


def _unit_files(unit: Unit, root: str) -> Iterator[str]:
    if unit.user:
        places = [os.path.expanduser("~/.config/systemd/user"), *(f"{base}/user" for base in _UNIT_BASES)]
    else:
        places = [f"{base}/system" for base in _UNIT_BASES]
    paths = [files.under(root, f"{place}/{unit.name}") for place in places]
    yield from [path for path in paths if os.path.lexists(path)][:1]
    drop_ins: dict[str, str] = {}
    for path in paths:
        for name in files.names_in(files.resolve(f"{path}.d", root)):
            if name.endswith(".conf"):
                drop_ins.setdefault(name, f"{path}.d/{name}")
    yield from (drop_ins[name] for name in sorted(drop_ins))


def kill_mode_hazard(state: State) -> str | None:
    return f"the unit has KillMode={state.kill_mode}" if state.kill_mode != "process" else None
