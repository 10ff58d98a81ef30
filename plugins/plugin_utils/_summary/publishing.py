"""Shows the summary, and saves it."""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...module_utils._base import files
from ...module_utils._base.errors import GpufleetError
from . import account, report, wording

_FOR_PEOPLE = ("default", "ansible.builtin.default")


def publish(finishers: Collection[str] | None, only: Collection[str] | None = None) -> dict[str, Any]:
    """Close the account. Give the summary's `lines`, its `counts`, and the `offenders` under gpufleet_fail_on."""
    opening, entries = account.close()
    if only is not None:
        kept = {*only, ""}
        opening, entries = opening._replace(hosts=list(only)), [entry for entry in entries if entry.host in kept]
    made = report.make(opening, entries, finishers)
    lines = wording.lines(made)
    # Another callback's output may be for a program to parse.
    Display().display("\n".join(["", *lines]), stderr=constants.DEFAULT_STDOUT_CALLBACK not in _FOR_PEOPLE)
    if opening.file:
        _save({**made, "lines": lines}, opening.file)
    return {"lines": lines, "counts": made["counts"], "offenders": report.offenders(made, opening.fail_on)}


def _save(made: dict[str, Any], path: str) -> None:
    try:
        files.make_directory(os.path.dirname(path))
        files.replace(path, json.dumps(made, indent=1).encode() + b"\n")
    except (GpufleetError, OSError) as error:
        raise GpufleetError(f"The summary cannot be saved. Check gpufleet_summary_file. {error}") from error


def after_early_stop() -> None:
    try:
        publish(None)
    except GpufleetError as error:
        Display().warning(str(error))
