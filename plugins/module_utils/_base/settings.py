"""Declares a role's variables. `make docs` writes the role's defaults and argument spec from the declaration."""

# pylint: disable=invalid-field-call  # these functions are called in dataclasses

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import field
from typing import Any, ClassVar


class Settings:
    """The base of each role's frozen dataclass, whose docstring is the role's description for users."""

    ROLE: ClassVar[str]
    PREFIX: ClassVar[str]  # a variable's name is this and the field's


def option(default: Any, description: str, *, choices: Sequence[str] = (), secret: bool = False) -> Any:
    """Declare a variable. Its type is the field's annotation, and a default of None leaves it undefined."""
    details = {"description": description, "choices": choices, "secret": secret, "is_automatic": False}
    return field(default_factory=lambda: deepcopy(default), metadata=details)


def automatic(description: str) -> Any:
    """Declare a variable that is true, false or auto. The field is a `bool | None`, with None for auto."""
    details = {"description": description, "choices": (), "secret": False, "is_automatic": True}
    return field(default_factory=lambda: None, metadata=details)
