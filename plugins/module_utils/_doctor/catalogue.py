"""All the features' checks, in the order of cause and effect, and the sets of them that serve one purpose."""

from __future__ import annotations

from collections.abc import Collection

from .._advisories import checks as advisories
from .._base.errors import GpufleetError
from .._driver import checks as driver
from .._driver import fabric_checks as fabric
from .._driver import gpu_checks as gpus
from .._engines import checks as engines
from .._hardware import checks as hardware
from .._hardware import log_checks as logs
from .._packages import checks as packages
from .._pyxis import checks as pyxis
from .._rdma import checks as rdma
from .._slurm import checks as slurm
from .._slurm import job_checks as jobs
from .._system.rdma_rules import port_names
from .._system.seen_rules import Request
from .._toolkit import checks as toolkit
from . import checks as proofs
from . import severity_rules
from .report_rules import Report, ReportedFinding, errors

_OF_HARDWARE = (driver, gpus, fabric, logs, hardware, rdma)
_FILES = (*_OF_HARDWARE, toolkit, engines, packages, slurm, pyxis, jobs, advisories, proofs)
CHECKS = {check.name: check for file in _FILES for check in file.CHECKS}
IDS = {f"{name}.{fault}" for name, check in CHECKS.items() for fault in (*check.faults, "hung", "unreadable")}
LEFT_BY_LATE_DRIVER = {f"{name}.{fault}" for name, check in CHECKS.items() for fault in check.left_by_late_driver}

STANDARD = tuple(name for name, check in CHECKS.items() if check.is_of_node and not check.proof_if)
AT_THE_GATE = tuple(name for name in STANDARD if CHECKS[name].gates)
ENDING_A_POLL = tuple(name for name in STANDARD if CHECKS[name].ends_poll)
OF_THE_DRIVER = tuple(name for name in STANDARD if CHECKS[name].is_of_driver)
BEFORE_GPU_SETTINGS = tuple(name for name in STANDARD if CHECKS[name].precedes_gpu_settings)
AFTER_MIG_CHANGE = tuple(name for name in STANDARD if CHECKS[name].follows_mig_change)
NEVER_EXCUSED = tuple(name for name in STANDARD if not CHECKS[name].is_excusable)


def check_ignored(ignore: Collection[str]) -> None:
    for entry in ignore:
        if entry not in CHECKS and entry not in IDS:
            raise GpufleetError(
                f"{entry} is no check or finding to ignore. In gpufleet_doctor_ignore or --ignore, name a finding "
                f"such as cdi.stale_path, or a check. The checks are: {', '.join(CHECKS)}."
            )


def check_request(request: Request) -> None:
    check_ignored(request.ignore)
    severity_rules.check(request.severity, {*CHECKS, *IDS})
    port_names(request.rails)
    if request.expected_rails < 0:
        raise GpufleetError("gpufleet_expected_rails (--expected-rails) must be 0 or more.")


def draining_errors(report: Report) -> list[ReportedFinding]:
    return [error for error in errors(report) if CHECKS[error["check"]].drains]
