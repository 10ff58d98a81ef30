"""A job's compute mode: set by the prolog, and put back by the epilog."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ..._base import commands, files, time_limit
from ..._base.errors import GpufleetError
from .. import daemons
from . import mode_rules, nvml_mode

_NOTES = "/run/gpufleet/compute-modes"  # like the modes, they go at reboot
_NVML_SECONDS, _SLURM_SECONDS = 30, 10


class _Note(NamedTuple):
    """An empty file for a GPU that is not in the site's mode. Its name is the fields, with dots between."""

    job: str
    place: str
    minor: str
    earlier_mode: str


def begin(environment: Mapping[str, str], allowed: Collection[str]) -> str | None:
    """Set the mode that a job asks for. Give a line for the log, if there is something to say."""
    job, places = environment.get("SLURM_JOB_ID", ""), environment.get("SLURM_JOB_GPUS", "")
    # A mode that another job left, or still has, is not forced on this one.
    _restore([note for note in _notes() if note.place in places.split(",") or note.job == job])
    text = mode_rules.asked(environment)
    if text is None or not job.isdigit():
        return None
    mode = mode_rules.mode_of(text)
    if not mode or mode not in allowed:
        return f"the mode {text[:40]!a} is not one of {', '.join(allowed) or 'none'}, and was ignored"
    if not places:
        return f"no GPU to put into mode {mode}"
    report = _gres_report(environment)
    minors = mode_rules.job_minors(places, report)
    if minors is None:
        return f"GPUs {places} are MIG instances, or `slurmd -G` does not list them, so their mode stays"
    if re.search(r"Gres Name=(?:shard|mps) ", report) and _may_share(environment, job):
        return "its GPUs are shared, so their mode stays"
    changed = _in_time(lambda: _set(job, dict(zip(minors, places.split(","))), mode_rules.NUMBERS[mode]))
    busy = [minor for minor in minors if minor not in changed]
    return f"mode {mode} on minors {changed}" + (f"; {busy} are in use, and stay" if busy else "")


def end(environment: Mapping[str, str]) -> None:
    """Put a job's GPUs back, by the notes alone, since users can edit a job's comment."""
    _restore([note for note in _notes() if note.job == environment.get("SLURM_JOB_ID")])


def is_any_set() -> bool:
    return bool(_notes())


def end_all() -> None:
    """Put every GPU back, for when no epilog will run."""
    _restore(_notes())


def _notes() -> list[_Note]:
    return [_Note(*name.split(".")) for name in files.names_in(_NOTES) if re.fullmatch(r"\d+(?:\.\d+){3}", name)]


def _set(job: str, places: Mapping[int, str], mode: int) -> list[int]:
    nvml = nvml_mode.Session()
    files.make_directory(_NOTES)
    modes = nvml.idle_modes(list(places))
    for minor, earlier in modes.items():
        if earlier != mode:
            os.close(os.open(f"{_NOTES}/{job}.{places[minor]}.{minor}.{earlier}", os.O_CREAT, 0o644))
            nvml.set_mode(minor, mode)
    return list(modes)


def _restore(notes: list[_Note]) -> None:
    def work() -> None:
        nvml, faults = nvml_mode.Session(), []
        for note in notes:
            try:
                nvml.set_mode(int(note.minor), int(note.earlier_mode))
                files.remove(f"{_NOTES}/{'.'.join(note)}")
            except GpufleetError as error:
                faults.append(str(error))
        if faults:
            raise GpufleetError(f"the site's compute mode was not restored: {'; '.join(faults)}")

    if notes:
        _in_time(work)


def _in_time(work: Callable[[], Any]) -> Any:
    try:
        return time_limit.call(work, _NVML_SECONDS)
    except TimeoutError:
        raise GpufleetError(f"NVML gave no answer within {_NVML_SECONDS} s") from None


def _may_share(environment: Mapping[str, str], job: str) -> bool:
    fields = ",".join(f"tres-per-{unit}:200" for unit in ("job", "node", "socket", "task"))
    result = _slurm(environment, "squeue", "--noheader", f"--jobs={job}", f"--Format={fields}")
    return not result.ok or "gpu" not in result.stdout or bool(re.search(r"\b(?:shard|mps)\b", result.stdout))


def _gres_report(environment: Mapping[str, str]) -> str:
    naming = ["-N", environment.get("SLURMD_NODENAME", "")]
    if "-Z" in (flags := daemons.flags(daemons.NODE)):  # slurm.conf does not know a dynamic node
        naming += ["-Z", "--conf", flags.get("--conf", "")]
    # Without this variable, a second slurmd under auth/slurm takes the socket from the running one.
    return _slurm({**environment, "SLURM_CONFIG_FETCH": "1"}, "slurmd", "-G", "-v", *naming).stderr


def _slurm(environment: Mapping[str, str], name: str, *arguments: str) -> commands.Result:
    return commands.run([daemons.program(name) or name, *arguments], _SLURM_SECONDS, environment)
