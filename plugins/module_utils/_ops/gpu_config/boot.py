"""What the gpu_config role has declared, applied again after a boot."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._errors import GpufleetError
from ..._rules.doctor import report
from .. import gpu_state, readiness
from ..doctor import diagnosis
from ..run import Run
from . import mig, settings


def apply(run: Run, declared: dict[str, Any]) -> None:
    if declared["settings"]:
        settings.apply(run, declared["settings"])
    if declared["mig"]:
        mig.apply(run, declared["mig"])


def at_boot(run: Run, timeout: float, say: Callable[[str], None]) -> None:
    request = diagnosis.Request(ignore=["gpus.mig_empty"])
    if readiness.has_no_gpus(request):
        return
    found = readiness.wait(request, timeout, say, True, ("pci", "module", "versions", "devices"))
    if report.errors(found):
        raise GpufleetError(readiness.outcome(found))
    apply(run, gpu_state.load())
