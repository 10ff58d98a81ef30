"""What the gpu_config role has declared, applied again after a boot."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._doctor.api import diagnosis, report_rules
from .._health.api import readiness
from .._system import gpu_state
from . import mig, tuning


def apply(run: Run, declared: dict[str, Any]) -> None:
    if declared["settings"]:
        tuning.apply(run, declared["settings"])
    if declared["mig"]:
        mig.apply(run, declared["mig"])


def at_boot(run: Run, timeout: float, say: Callable[[str], None]) -> None:
    request = diagnosis.Request(ignore=["gpus.mig_empty"])
    if readiness.has_no_gpus(request):
        return
    found = readiness.wait(request, timeout, say, True, ("pci", "module", "versions", "devices"))
    if report_rules.errors(found):
        raise GpufleetError(readiness.outcome(found))
    apply(run, gpu_state.load())
