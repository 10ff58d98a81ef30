"""Reads a lock from its file, or from the variable where something else has set that."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ansible.errors import AnsibleError

from ...module_utils._base.errors import GpufleetError
from . import content
from .content import Lock
from .finding import VARIABLE

if TYPE_CHECKING:
    from .._step_action import StepAction


def from_file(step: StepAction, path: str) -> Lock:
    if not os.path.isfile(path):
        raise GpufleetError(
            f"{path}: this is no file, or is a broken link. Put the lock there, or remove what is there."
        )
    try:
        data = step._loader.load_from_file(path)
    except (AnsibleError, OSError, UnicodeError) as error:
        line = getattr(getattr(error, "obj", None), "line_num", None)  # before 2.19, the message has it
        said = " ".join(str(error).split())[:400].rstrip(".")
        raise content.damaged(path, f"{f'line {line}' if line else 'it'} cannot be read as YAML ({said})") from error
    if not data:
        raise content.damaged(path, "it is empty, or was cut short")
    if not isinstance(data, Mapping) or VARIABLE not in data:
        raise content.damaged(path, f"it does not set {VARIABLE}")
    if others := [key for key in data if key != VARIABLE]:
        raise content.damaged(path, f"{others[0]} stands beside {VARIABLE}, which is all that this file may set")
    return content.parse(data[VARIABLE], path, step.variables["groups"])


def from_variable(step: StepAction, filed: Lock | None) -> Lock:
    """Give what the variable holds. Unless an extra variable or the like outranks the file, that is `filed`."""
    name = _file_that_set(step.variables[VARIABLE]) or VARIABLE
    lock = content.parse(step.variable(VARIABLE), name, step.variables["groups"])
    return filed if filed and lock.pins == filed.pins else lock


def _file_that_set(value: Any) -> str:
    """Ask Ansible where it has read a value. It has no public way for that, so the answer may be empty."""
    with suppress(ImportError, AttributeError):  # from 2.19 on
        return str(importlib.import_module("ansible._internal._datatag._tags").Origin.get_tag(value).path or "")
    source = str(getattr(value, "ansible_pos", [""])[0])
    return os.path.abspath(source) if os.path.isfile(source) else ""
