"""The doctor's report as a task's result, which may be a failure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.errors import VerdictError
from .._base.run import Run
from . import diagnosis, report_rules, report_text


def give(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    found = diagnosis.diagnose(diagnosis.Request.of(options)._replace(is_preview=run.check_mode))
    result = {"report": found, "lines": list(filter(None, report_text.terminal(found).splitlines()))}
    errors = [one for one in report_rules.errors(found) if options["fail_on"] == "error" or not one["cured_by"]]
    if errors and options["fail_on"] != "never":
        raise VerdictError("\n".join(["The GPUs are not usable.", *report_text.explained(errors[0])]), result)
    return result
