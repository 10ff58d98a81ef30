"""Keeps the submit host's limit of locked memory from following a job, which then has slurmd's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..conf import edit_rules
from ..conf.document_text import Document
from ..conf.slurm_text import name_of
from .draft_rules import Draft

_ONLY, _EXCEPT = "PropagateResourceLimits", "PropagateResourceLimitsExcept"
NAMES = {name_of(_ONLY), name_of(_EXCEPT)}
_MEMLOCK = ("MEMLOCK", "RLIMIT_MEMLOCK")


def plan(draft: Draft, asked: Mapping[str, Any]) -> None:
    """Edit the draft, which has the settings `asked` already."""
    changes = _changes(draft.main)
    stated = {name_of(key): value for key, value in asked.items()}
    # A list of exceptions can take one more. Any other edit would contradict the request.
    if against := [key for key in changes if name_of(key) in stated and (key == _ONLY or not stated[name_of(key)])]:
        draft.warnings.append(
            f"{against[0]} in slurm_gpu_settings gives each job the submit host's limit of locked memory, with which "
            "RDMA may fail. Remove that setting, or set gpu_fabric_unlimited_memlock to false."
        )
    else:
        draft.main = edit_rules.apply(draft.main, changes)


def _changes(main: Document) -> dict[str, str | None]:
    """Slurm takes one of the two keys, and where it finds both, the exceptions."""
    if main.values(_EXCEPT):
        excepted = _limits(main.get(_EXCEPT))
        if excepted == ["ALL"] or any(limit in _MEMLOCK for limit in excepted):
            return {}
        return {_EXCEPT: ",".join([*(limit for limit in excepted if limit != "NONE"), "MEMLOCK"])}
    if not main.values(_ONLY):
        return {_EXCEPT: "MEMLOCK"}
    following = _limits(main.get(_ONLY))
    if following == ["ALL"]:
        return {_ONLY: None, _EXCEPT: "MEMLOCK"}
    others = [limit for limit in following if limit not in _MEMLOCK]
    return {} if others == following else {_ONLY: ",".join(others) or "NONE"}


def _limits(value: str) -> list[str]:
    return re.findall(r"[^,\s]+", value)
