"""Calls the function of the library that the module `_step` is asked for, with its arguments made typed again."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from .._base import journal, node_lock, outcome, shapes
from .._base.run import Run
from .._system import platform_rules
from .._system.settings import SharedSettings
from .._system.situation import Situation

# A file's bytes that are not UTF-8 are read as lone surrogates, which Ansible refuses. They travel as other characters.
_TO_PRIVATE_USE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_TO_BYTES = {private: surrogate for surrogate, private in _TO_PRIVATE_USE.items()}


@dataclass(frozen=True)
class Request:
    shared: SharedSettings
    situation: Situation
    arguments: dict[str, Any] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)  # to keep out of an error and the journal
    keeps_record: bool = True
    owner: node_lock.Owner | None = None  # with one, the step waits its turn, and another run's lock refuses it
    displaced: str | None = None  # a run whose lock does not count


def answer(function: str, request_text: str, *, check_mode: bool, with_diff: bool, logs: bool) -> dict[str, Any]:
    request: Request = shapes.load(Request, json.loads(request_text.translate(_TO_BYTES)))
    run = Run(check_mode, keeps_record=request.keeps_record, prunes=request.shared.prune)
    if logs and not os.path.exists(platform_rules.IMAGE_MARKER):  # an image has no journal of its own
        run.log = journal.writer(request.secrets)
    result = outcome.report(run, lambda: _call(function, run, request), with_diff)
    if digest := {name: lines for name, lines in vars(run.digest).items() if lines}:
        result["digest"] = digest
    for secret in request.secrets if "msg" in result else ():  # -vvv shows this before the action masks it
        result["msg"] = result["msg"].replace(secret, "********")
    return dict(json.loads(json.dumps(shapes.as_data(result), ensure_ascii=False).translate(_TO_PRIVATE_USE)))


def _call(function: str, run: Run, request: Request) -> Mapping[str, Any] | None:
    """Give the function its arguments, and those of run, shared, situation, platform and owner that it names."""
    module, _separator, name = function.rpartition(".")
    work = getattr(importlib.import_module(f"..{module}", __package__), name)
    types = shapes.types_of(work)
    arguments = {name: shapes.load(types[name], value) for name, value in request.arguments.items()}
    given = {"run": run, "shared": request.shared, "situation": request.situation, "owner": request.owner}
    arguments |= {name: value for name, value in given.items() if name in types}
    with ExitStack() as stack:
        if request.owner:
            stack.enter_context(node_lock.turn(request.owner, request.displaced, is_preview=run.check_mode))
        if "platform" in types:
            from .._system import platform  # late, since a node compiles what it imports

            arguments["platform"] = platform.enter(request.shared, request.situation)
        result: Mapping[str, Any] | None = shapes.as_data(work(**arguments))
        return result
