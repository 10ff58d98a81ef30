"""What the cloud_batch role is asked for, and what a provider makes of it."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._base.errors import GpufleetError
from ...module_utils._bootstrap.settings import BatchSettings

TORCHRUN = ("torchrun", "--standalone", "--nproc_per_node=gpu")
_OPERATORS = ("&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1")


@dataclass
class Bundle:
    files: dict[str, str] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)  # in which {NAME} is the path of that file
    notes: list[str] = field(default_factory=list)


def require(settings: BatchSettings, *names: str) -> None:
    if lacking := [f"cloud_batch_{name}" for name in names if not getattr(settings, name)]:
        raise GpufleetError(f"The cloud's documents cannot be written yet. Set {' and '.join(lacking)}.")


def check_name(settings: BatchSettings, pattern: str, rule: str) -> None:
    if not re.fullmatch(pattern, settings.name, re.ASCII):
        raise GpufleetError(f"cloud_batch_name is {settings.name!r}. {rule}.")


def check_size(what: str, size: int, limit: int, unit: str, remedy: str) -> None:
    if size > limit:
        raise GpufleetError(f"{what} has {size:,} {unit}, and the limit is {limit:,}. {remedy}.")


def command(settings: BatchSettings) -> list[str]:
    given = settings.command
    words = _split(given, "cloud_batch_command") if isinstance(given, str) else given
    if not isinstance(words, list):
        raise GpufleetError("cloud_batch_command must be a list of words, or one line.")
    if isinstance(given, str) and any(word in _OPERATORS for word in shlex.split(given, posix=False)):
        raise GpufleetError(
            "No shell runs cloud_batch_command. To use operators such as && or >, write it as [sh, -c, LINE]."
        )
    if settings.torchrun and not words:
        raise GpufleetError("torchrun needs a script. Set cloud_batch_command.")
    return [_text(word, "cloud_batch_command") for word in words]


def environment(settings: BatchSettings) -> dict[str, str]:
    if wrong := [name for name in settings.environment if not re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII)]:
        raise GpufleetError(f"cloud_batch_environment has {wrong[0]!r}. Use letters, digits and underscores.")
    return {name: _text(value, f"cloud_batch_environment.{name}") for name, value in settings.environment.items()}


def run_options(settings: BatchSettings, gpus: list[str]) -> list[str]:
    if not re.fullmatch(r"[1-9]\d*[kmg]?b?", settings.shm_size, re.I):
        raise GpufleetError(f"cloud_batch_shm_size is {settings.shm_size!r}. Give a size such as 8g.")
    more: list[str] = []
    for entry in settings.docker_options:  # such as "-v /a:/b"
        more += _split(entry, "cloud_batch_docker_options") if re.match(r"-[\w-]+\s", entry) else [entry]
    return [*gpus, f"--shm-size={settings.shm_size}", *more]


def refuse_with_existing(settings: BatchSettings, *names: str) -> None:
    defaults = BatchSettings()
    for name in (*names, "machine", "nodes", "warm_nodes", "spot", "disk_gb", "install_driver", "driver_version"):
        if getattr(settings, name) not in (getattr(defaults, name), ""):
            raise GpufleetError(
                f"cloud_batch_{name} does not change a document of your own. Leave that variable out, and set the "
                "field in the file that cloud_batch_existing names."
            )


def _split(line: str, place: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise GpufleetError(f"{place} cannot be split into words: {error}. Give a list.") from error


def _text(value: Any, place: str) -> str:
    """Refuse what is not text, since YAML has already turned 0.10 into 0.1, 022 into 18 and no into false."""
    if not isinstance(value, str):
        raise GpufleetError(f"{place} has {value!r}, which may not be what you wrote. Put it in quotes.")
    return str(value)
