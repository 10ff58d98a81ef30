"""The site's policy as the role gpu_health has left it, so that a command by hand judges as the timer does."""

from __future__ import annotations

from .._base import files
from .._base.errors import GpufleetError
from .._health import units_text


def values_of(flag: str) -> list[str]:
    """List what the timer gives for a flag, with an empty text where that takes no value."""
    parts = (word.partition("=") for word in units_text.timers_words(files.peek(units_text.OPTIONS_PATH)))
    return [value for name, _equals, value in parts if name == flag]


def severities() -> dict[str, str]:
    parts = (entry.partition("=") for entry in values_of("--severity"))
    return {name: level for name, _equals, level in parts}


def bulletins() -> str:
    return "".join(values_of("--bulletins")[-1:])


def expected_gpus() -> int:
    is_ignored = not {"pci", "pci.missing"}.isdisjoint(values_of("--ignore"))
    return 0 if is_ignored else number("--gpus") or 0


def number(flag: str) -> int | None:
    values = values_of(flag)
    if values and not values[-1].isdecimal():
        raise GpufleetError(
            f"{units_text.OPTIONS_PATH} has {flag}={values[-1]}, which is not a whole number. "
            "Run the role gpu_health to write the file again."
        )
    return int(values[-1]) if values else None
