"""The doctor's report as a task's result, which may be a failure."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from .._base.errors import VerdictError
from .._base.run import Run
from .._system.check_rules import RESTART
from .._system.settings import SharedSettings
from . import diagnosis, report_rules, report_text


def examine_node(
    run: Run, shared: SharedSettings, ignore: list[str], fail_on: str, cures: Sequence[str] = ()
) -> dict[str, Any]:
    """Ask the doctor as the variables gpufleet_doctor_* say. An error that one of `cures` mends is let pass."""
    request = diagnosis.sites_request(shared, ignore)._replace(
        cuda=shared.doctor_cuda,
        container=shared.doctor_container,
        is_preview=run.check_mode,
    )
    return examine(request, fail_on, cures)


def count_gpus(run: Run, shared: SharedSettings, ignore: list[str]) -> dict[str, Any]:
    """Give a `refusal` if GPUs are missing from the bus. No change that is being previewed would mend that."""
    request = diagnosis.sites_request(shared, ignore)._replace(is_preview=run.check_mode)
    found = diagnosis.diagnose(request, ["pci"])
    missing = [error for error in report_rules.errors(found) if error["id"] == "pci.missing"]
    return {"refusal": _refusal(missing[0]) if missing else ""}


def examine(request: diagnosis.Request, fail_on: str, cures: Collection[str] = ()) -> dict[str, Any]:
    found = diagnosis.diagnose(request)
    result = {"report": found, "lines": list(filter(None, report_text.terminal(found).splitlines()))}
    errors = [one for one in report_rules.errors(found) if _cure(one) not in cures]
    if fail_on == "lasting_error":
        errors = [one for one in errors if not one["cured_by"]]
    if errors and fail_on != "never":
        raise VerdictError(_refusal(errors[0]), result)
    return result


def _refusal(error: report_rules.ReportedFinding) -> str:
    return "\n".join(["The GPUs are not usable.", *report_text.explained(error)])


def _cure(finding: report_rules.ReportedFinding) -> str | None:
    """Word it as `Run.postpone` does. A finding that a restart cures begins with its unit."""
    return f"restart {finding['summary'].split()[0]}" if finding["cured_by"] == RESTART else finding["cured_by"]
