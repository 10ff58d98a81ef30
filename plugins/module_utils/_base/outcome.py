"""Runs an operation, and gives its result, diffs and error as a task reports them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .errors import GpufleetError, VerdictError
from .run import Run


def report(run: Run, work: Callable[[], Mapping[str, Any] | None], with_diff: bool) -> dict[str, Any]:
    try:
        result = work() or {}
        run.confirm()
    except (GpufleetError, OSError) as error:
        result = {"failed": True, "msg": str(error), **(error.result if isinstance(error, VerdictError) else {})}
        if run.actions and not run.check_mode:
            run.log(f"failed: {error}")
    account: dict[str, Any] = {"changed": bool(run.actions), "actions": run.actions, "pending": run.pending}
    if warnings := run.warnings + ([] if run.keeps_record else run.pending):
        account["warnings"] = list(dict.fromkeys(warnings))
    if with_diff and run.diffs:
        account["diff"] = [
            {"before_header": path, "after_header": path, "before": _printable(before), "after": _printable(after)}
            for path, before, after in run.diffs
        ]
    if run.needs:
        account["needs"] = run.needs
    if run.backup_files:
        account["backup_file"] = run.backup_files[0]
    return {**account, **result}


def _printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
