"""An operation's result, diffs and error, as a task reports them."""

from __future__ import annotations

import importlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Optional

from . import node_lock
from .errors import GpufleetError, VerdictError
from .run import Run

Work = Callable[[Run, dict[str, Any]], Optional[Mapping[str, Any]]]
# A file's bytes that are not UTF-8 are read as lone surrogates, which Ansible refuses. They travel as other characters.
_TO_PRIVATE_USE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_TO_BYTES = {private: surrogate for surrogate, private in _TO_PRIVATE_USE.items()}


def of(work: Work, run: Run, options: dict[str, Any], with_diff: bool) -> dict[str, Any]:
    try:
        result = work(run, options) or {}
        run.confirm()
    except (GpufleetError, OSError) as error:
        result = {"failed": True, "msg": str(error), **(error.result if isinstance(error, VerdictError) else {})}
    account: dict[str, Any] = {"changed": bool(run.actions), "actions": run.actions, "pending": run.pending}
    if warnings := run.warnings + ([] if run.keeps_record else run.pending):
        account["warnings"] = list(dict.fromkeys(warnings))
    if with_diff and run.diffs:
        account["diff"] = [
            {"before_header": path, "after_header": path, "before": _printable(before), "after": _printable(after)}
            for path, before, after in run.diffs
        ]
    if run.backup_files:
        account["backup_file"] = run.backup_files[0]
    return {**account, **result}


def of_step(arguments: Mapping[str, Any]) -> str:
    """Takes the arguments of the module `_step`, and gives its output."""
    module, _, name = arguments["function"].rpartition(".")
    work = getattr(importlib.import_module(f"..{module}", __package__), name)
    run = Run(arguments["_ansible_check_mode"], keeps_record=arguments["keeps_record"])
    options = json.loads(json.dumps(arguments["options"], ensure_ascii=False).translate(_TO_BYTES))
    if "owner" in options:
        work = partial(_in_turn, work)
    result = of(work, run, options, arguments["_ansible_diff"])
    for secret in arguments["secrets"] if "msg" in result else ():  # -vvv shows this before the action masks it
        result["msg"] = result["msg"].replace(secret, "********")
    return json.dumps(json.loads(json.dumps(result, default=list, ensure_ascii=False).translate(_TO_PRIVATE_USE)))


def _in_turn(work: Work, run: Run, options: dict[str, Any]) -> Mapping[str, Any] | None:
    with node_lock.turn(options["owner"], options["displaced"], run.check_mode):
        return work(run, options)


def _printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
