"""The doctor: runs the probes, each in a process of its own under a time limit, and has their answers judged."""

from __future__ import annotations

import socket
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from .._base import time_limit
from .._base.errors import GpufleetError
from .._driver import gpu_checks
from .._driver import probes as driver_probes
from .._engines import probes as engine_probes
from .._slurm.api import daemons
from .._system import engine_programs, nvml
from .._system.denial import is_denial
from .._system.finding_rules import cards
from .._toolkit import probes as toolkit_probes
from . import proof_probes, report_rules
from .report_rules import Trouble

SECONDS = 20
_PROOFS = ("cuda", "container")
STANDARD = tuple(name for name in report_rules.CHECKS if name not in _PROOFS)
_FROM_THE_BUS = ("pci", "module", "versions")
_SUBJECTS = {
    "bus": "reading /sys, /proc, /dev and the kernel's modules",
    "nvml": "NVML",
    "fabric": "Fabric Manager",
    "toolkit": "the toolkit, or a path in its config.toml",
    "cdi": "a CDI spec, or a path that it names",
    "programs": "an engine's program",
    "docker": "Docker",
    "cri": "the kubelet's engine",
    "cgroups": "systemd",
    "sources": "reading apt's sources",
    "slurm": "Slurm, or one of its files",
    "cuda": "CUDA",
    "container": "the container",
}
Probe = Callable[[], Any]


class Request(NamedTuple):
    gpus: int = 0  # at least this many
    ignore: Collection[str] = ()
    engine: str | None = None  # which has to be there
    timeout: float = SECONDS  # for each probe
    cuda: bool = False
    container: str | None = None
    is_preview: bool = False  # which starts no container

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Request:
        return cls(**{name: options[name] for name in cls._fields if options.get(name) is not None})


def diagnose(request: Request, checks: Collection[str] = STANDARD, is_poll: bool = False) -> dict[str, Any]:
    """A poll stops at an error that shows without asking any daemon."""
    report_rules.check_ignored(request.ignore)
    if request.timeout <= 0 or request.gpus < 0:
        raise GpufleetError("The time limit must be above 0, and the number of GPUs at least 0.")
    survey = _Survey(request)
    # First and alone, since asking NVML creates device files.
    survey.run({"bus": driver_probes.bus})
    early = survey.report(_FROM_THE_BUS)
    if "bus" not in survey.seen or (is_poll and report_rules.errors(early)):
        return survey.report(_FROM_THE_BUS if is_poll else checks)
    wanted = {probe for name in checks for probe in report_rules.CHECKS[name].probes}
    survey.run({name: probe for name, probe in _probes(survey.seen).items() if name in wanted})
    found = survey.report(checks)
    proofs: dict[str, Probe] = {"cuda": proof_probes.cuda} if request.cuda else {}
    if request.container:
        proofs["container"] = partial(proof_probes.container, request.container, request.timeout)
    if not proofs:
        return found
    if found["usable"] and not gpu_checks.missing_files(survey.seen):
        if request.is_preview and request.container:
            survey.troubles["container"] = Trouble("skipped", "check mode starts no container")
        survey.run({name: proof for name, proof in proofs.items() if name not in survey.troubles}, factor=3)
    else:
        survey.troubles |= dict.fromkeys(proofs, Trouble("skipped", "it is tried only on a node with no error"))
    return survey.report([*checks, *proofs])


def _probes(seen: Mapping[str, Any]) -> dict[str, Probe]:
    probes: dict[str, Probe] = {"slurm": _slurm}
    if not cards(seen):
        return probes
    if seen["bus"]["loaded"] and not gpu_checks.missing_files(seen):
        probes["nvml"] = partial(nvml.query, with_health=True)
    return probes | {
        "fabric": partial(driver_probes.fabric, seen["bus"]),
        "toolkit": toolkit_probes.toolkit,
        "cdi": toolkit_probes.specs,
        "sources": toolkit_probes.sources,
        "programs": engine_programs.installed,
        "docker": engine_probes.docker,
        "cri": engine_probes.cri_engine,
        "cgroups": engine_probes.cgroups,
    }


def _slurm() -> dict[str, Any]:
    if not daemons.program("slurmd"):
        return {}
    from .._slurm import probe as slurm_probe

    return slurm_probe.node()


class _Survey:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.seen: dict[str, Any] = {"expected_gpus": request.gpus, "engine": request.engine}
        self.troubles: dict[str, Trouble] = {}

    def run(self, probes: Mapping[str, Probe], factor: int = 1) -> None:
        limit = self.request.timeout * factor
        calls = {name: time_limit.Call(partial(_guarded, probe), limit) for name, probe in probes.items()}
        for name, call in calls.items():
            try:
                kind, value = call.result()
            except TimeoutError:
                kind, value = "hung", f"{_SUBJECTS[name]} gave no answer within {limit:g} s"
            except GpufleetError as error:
                kind, value = "unreadable", f"{_SUBJECTS[name]}: {error}"
            if kind:
                self.troubles[name] = Trouble(kind, value)
            else:
                self.seen[name] = value

    def report(self, checks: Collection[str]) -> dict[str, Any]:
        return {
            "host": socket.gethostname(),
            **report_rules.build(self.seen, self.troubles, checks, self.request.ignore),
        }


def _guarded(probe: Probe) -> tuple[str, Any]:
    try:
        return "", probe()
    except TimeoutError as error:
        return "hung", str(error)
    except (GpufleetError, OSError) as error:
        return "denied" if is_denial(error) else "unreadable", str(error)
