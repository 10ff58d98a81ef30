"""Unlimited locked memory for logins, and for the daemons from which jobs and pods inherit their limit."""

from __future__ import annotations

import os
import resource
from contextlib import suppress

from ..._base import commands, files, leftovers
from ..._base.config_file import edit_text
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._engines.api import memlock
from ..._engines.api import role as engines
from ..._system import processes, systemd
from ..._system.platform import Platform
from . import limits_text, paths

_SLURMD = "slurmd.service"
_OF_PODS = {  # each with the name of the process that starts the containers
    "containerd.service": "containerd",
    "crio.service": "crio",
    "k3s.service": "containerd",
    "k3s-agent.service": "containerd",
    "rke2-server.service": "containerd",
    "rke2-agent.service": "containerd",
}
_UNLIMITED = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)


def lift(run: Run, platform: Platform, *, does_docker: bool) -> None:
    if not memlock.can_be_lifted(platform):
        run.pending.append(
            "allowing unlimited locked memory, which not even root may have here, as in a container. Lift the limit "
            "outside that container, or set gpu_fabric_unlimited_memlock to false."
        )
        return
    edit_text(run, paths.LIMITS, lambda _: limits_text.LIMITS)
    _report_sites_limits(run)
    expects_slurmd = platform.settings.image_slurm if platform.is_image else platform.situation.in_slurm
    _lift_for_daemon(run, platform, _SLURMD, "slurmd", is_coming=expects_slurmd)
    if platform.situation.in_kubernetes or any(map(commands.which, ("kubelet", "k3s", "rke2"))):
        for name, program in _OF_PODS.items():
            if systemd.stated(systemd.Unit(name), "ExecStart"):
                _lift_for_daemon(run, platform, name, program)
    if does_docker:
        engines.lift_memlock(run, platform)


def drop(run: Run) -> None:
    """Deal with our files. What runs keeps its limit until it is next started."""
    for path in (paths.LIMITS, *map(_drop_in_of, (_SLURMD, *_OF_PODS))):
        leftovers.of_file(run, leftovers.file_entry(run, path))


def _report_sites_limits(run: Run) -> None:
    """Name the lines that outrank ours: a later one for everyone, and any for a user or a group."""
    folder, own = os.path.split(paths.LIMITS)
    names = sorted({own, *(name for name in files.names_in(folder) if name.endswith(".conf") and name[0] != ".")})
    last: dict[tuple[str, str], tuple[str, limits_text.Limit]] = {}
    for path in (f"{os.path.dirname(folder)}/limits.conf", *(f"{folder}/{name}" for name in names)):
        text = limits_text.LIMITS if path == paths.LIMITS else files.read_text(path)
        last |= {(limit.domain, limit.side): (path, limit) for limit in limits_text.memlock_limits(text)}
    limiting = {limit.domain: f"{path}, line {limit.line}" for path, limit in last.values() if not limit.is_unlimited}
    if place := limiting.pop("*", None):
        run.pending.append(
            f"allowing unlimited locked memory in logins, since {place} outranks gpufleet's limit. Take that line out."
        )
    run.digest.notices += [
        f"{place} limits the locked memory of {domain}, which was kept. RDMA may fail in those logins."
        for domain, place in limiting.items()
    ]


def _drop_in_of(unit: str) -> str:
    return f"/etc/systemd/system/{unit}.d/{paths.DROP_IN}"


def _lift_for_daemon(run: Run, platform: Platform, name: str, program: str, *, is_coming: bool = False) -> None:
    unit, own = systemd.Unit(name), _drop_in_of(name)
    has_unit = bool(systemd.stated(unit, "ExecStart"))
    path, value = [("", ""), *(one for one in systemd.stated(unit, "LimitMEMLOCK") if one[0] != own)][-1]
    if not limits_text.is_unlimited(value):
        if path.endswith(".conf") and os.path.basename(path) > paths.DROP_IN:
            run.pending.append(
                f"allowing unlimited locked memory under {name}, since {path} sets LimitMEMLOCK={value}. Change that "
                "value to infinity."
            )
            return
        if has_unit or is_coming:
            edit_text(run, own, lambda _: limits_text.DROP_IN)
    if platform.is_image:
        return
    running = processes.named(program)
    for process in running:
        _lift_for_process(run, program, process.pid)
    if has_unit and not limits_text.is_unlimited(unit.loaded_value("LimitMEMLOCK")):
        # A reload of systemd can take the GPUs from running containers, so it is left to the site or the next boot.
        lines = run.digest.notices if running else run.pending
        lines.append(
            f"systemd gives {name} unlimited locked memory only from its next reload or boot on. If {program} is "
            "started before that, run again."
        )


def _lift_for_process(run: Run, program: str, pid: int) -> None:
    """Lift a running daemon's limit, which needs no restart. The jobs that it has started keep theirs."""
    try:
        with suppress(ProcessLookupError):
            is_limited = resource.prlimit(pid, resource.RLIMIT_MEMLOCK) != _UNLIMITED
            if is_limited and run.act(f"lift the limit on locked memory of the running {program}"):
                resource.prlimit(pid, resource.RLIMIT_MEMLOCK, _UNLIMITED)
    except OSError as error:
        raise GpufleetError(
            f"The limit on locked memory of {program}, process {pid}, cannot be lifted: {error.strerror}. Run with "
            "become, or set gpu_fabric_unlimited_memlock to false."
        ) from error
