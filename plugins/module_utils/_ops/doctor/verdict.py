"""The doctor's report as a task's result, which may be a failure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._errors import VerdictError
from ..._rules.doctor import node_text, report
from ..run import Run
from . import diagnosis


def give(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    found = diagnosis.diagnose(diagnosis.Request.of(options)._replace(is_preview=run.check_mode))
    result = {"report": found, "lines": list(filter(None, node_text.terminal(found).splitlines()))}
    errors = [one for one in report.errors(found) if options["fail_on"] == "error" or not one["cured_by"]]
    if errors and options["fail_on"] != "never":
        raise VerdictError("\n".join(["The GPUs are not usable.", *node_text.explained(errors[0])]), result)
    return result
