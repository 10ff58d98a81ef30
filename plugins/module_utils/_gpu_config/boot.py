"""Applies again, after a boot, what the gpu_config role has declared."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._doctor.api import catalogue, diagnosis, report_rules
from .._health.api import readiness
from .._system import gpu_state
from . import mig, mig_rules, tuning, tuning_rules


def apply(run: Run, declared: dict[str, Any]) -> None:
    if declared["settings"]:
        tuning.apply(run, tuning_rules.parse(declared["settings"]))
    if declared["mig"]:
        mig.apply(run, mig_rules.parse(declared["mig"]))


def at_boot(run: Run, timeout: float, say: Callable[[str], None]) -> None:
    request = diagnosis.Request(ignore=["gpus.mig_empty"])
    if readiness.has_no_gpus(request):
        return
    found = readiness.wait(request, timeout, say, catch_up=True, checks=catalogue.BEFORE_GPU_SETTINGS)
    if report_rules.errors(found):
        raise GpufleetError(readiness.outcome(found))
    apply(run, gpu_state.load())
