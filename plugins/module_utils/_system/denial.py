"""Telling what is closed to this user from what is broken."""

from __future__ import annotations

import os


def is_denial(error: BaseException | None) -> bool:
    while error and not isinstance(error, PermissionError):
        error = error.__cause__
    return error is not None and os.geteuid() != 0
