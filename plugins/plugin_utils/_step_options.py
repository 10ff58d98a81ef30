"""Pieces of the argument specs with which the roles' actions check and convert their options."""

from __future__ import annotations

import re
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

Options = dict[str, Any]


def required(kind: type, *names: str) -> Options:
    return {name: {"type": kind.__name__, "required": True} for name in names}


def optional(kind: type, *names: str) -> Options:
    return {name: {"type": kind.__name__} for name in names}


def secret(kind: type, *names: str) -> Options:
    """Their values are masked in the result's messages."""
    return {name: {"type": kind.__name__, "no_log": True} for name in names}


def lists_of(kind: type, *names: str) -> Options:
    return {name: {"type": "list", "elements": kind.__name__} for name in names}


def automatic(*names: str) -> Options:
    """True, false, or None for auto."""
    return {name: {"type": _auto_or_bool} for name in names}


def _auto_or_bool(value: Any) -> bool | None:
    return None if value in (None, "auto") else bool(boolean(value))


def naming_variables(complaint: str) -> str:
    """No role's argument spec has checked the shared variables, so a complaint about one has to name it."""
    if not (found := re.match(r"argument '(\w+)' .*found in 'platform'.*convert to (\w+)", complaint)):
        return complaint
    name = {"lock_timeout": "package_lock_timeout"}.get(found[1], found[1])
    return f"Set gpufleet_{name} to a value of the type {found[2]}. Ansible says: {complaint}"


PLATFORM: Options = {
    "platform": {
        "type": "dict",
        "options": {
            **required(int, "lock_timeout"),
            **required(bool, "allow_container_stop", "list_needs", "add_epel", "image_secure_boot"),
            **required(bool, "drained_by_site", "in_kubernetes", "break_lock"),
            **required(str, "no_proxy", "image_gpu", "image_kernel", "next_kernel"),
            **required(bool, "image_strip", "image_all_kernels"),
            **required(dict, "epel", "image_pins"),
            "proxy": {"type": "str", "required": True, "no_log": True},  # it may hold a password
        },
    }
}
REPOSITORY: Options = {**required(bool, "add_repos"), **required(str, "repo_url", "key_url", "key_fingerprint")}
