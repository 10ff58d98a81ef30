"""The one family of errors. Their messages go to the user as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class GpufleetError(Exception):
    """A refusal or failure that names its cause and its remedy."""


class ContentError(GpufleetError):
    """A fault in a text whose path the raiser does not know; `about` adds it."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class VerdictError(GpufleetError):
    """A check that ran to its end and said no. Its result goes to the user too."""

    def __init__(self, message: str, result: Mapping[str, object]) -> None:
        super().__init__(message)
        self.result = result


@contextmanager
def about(path: str) -> Iterator[None]:
    """Put the path in front of a fault in its text."""
    try:
        yield
    except ContentError as error:
        line = f", line {error.line}" if error.line else ""
        column = f", column {error.column}" if error.column else ""
        raise GpufleetError(f"{path}{line}{column}: {error}") from error
