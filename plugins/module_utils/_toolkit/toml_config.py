"""Sets and removes keys in a TOML file."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._base import data, files
from .._base.config_file import ConfigFile, editing
from .._base.data import KeyPath, Table
from .._base.errors import ContentError, GpufleetError, about
from .._base.run import Run
from .._editors import toml_text
from . import nvidia_runtime, toolkit_rules


class Request(NamedTuple):
    """The options of the module toml_config."""

    path: str
    settings: Table
    literals: Table
    absent: list[Any]
    root: str


def apply(run: Run, request: Request) -> None:
    settings = data.merged(request.settings, parse_literals(request.literals))
    edit(run, request.path, settings, data.key_paths(request.absent), request.root)


def edit(
    run: Run, path: str, settings: Table, absent: Sequence[KeyPath] = (), root: str = "/", *, is_all: bool = False
) -> None:
    """`is_all` says that these are all of the toolkit role's settings, so that its others are leftovers."""
    data.check_request(settings, absent)
    with editing(run, path, lambda: bool(toml_text.rewrite("", {}, settings)), root) as file:
        old = new = read(file)
        for key in absent:
            _check_removal(old, key)
            new = data.without(new, key)
        new = data.merged(new, _typed_as(old, settings))
        _check_kinds(file, old, new)
        run.warnings += data.dotted_key_hints(old, [*settings, *(key[0] for key in absent)])
        run.warnings += [f"{path}: {hint}" for hint in _case_hints(old, settings)]
        pruned = None
        if is_all and run.prunes is not None:
            from . import leftovers  # late, since the clouds' bootstrap does without

            new, pruned = leftovers.of_config(file, old, new, _typed_as(old, settings))
        text = toml_text.rewrite(file.text, old, new)
        if text != file.text and file.real == files.resolve(toolkit_rules.CONFIG_PATH):
            _check_with_runtime(file, text)
        run.remember_settings(path, old, new)
        file.save(text)
        if pruned:
            pruned.settle()


def load(path: str) -> Table:
    """Parse the file. A missing one is empty."""
    with about(path):
        return toml_text.parse(files.read_text(path, strict=True))


def read(file: ConfigFile) -> Table:
    if file.encoding.codec != "utf-8":
        raise ContentError("saved as UTF-16, which TOML readers reject. Save it as UTF-8.", 1)
    return toml_text.parse(file.text)


def _check_with_runtime(file: ConfigFile, text: str) -> None:
    """Ask the runtime before the write, since each start of a container, and each `docker exec`, reads the file."""
    if not (complaint := nvidia_runtime.complaint(text)):
        return
    earlier = nvidia_runtime.complaint(file.text)
    if not earlier or (toolkit_rules.lacks_runc(earlier) and not toolkit_rules.lacks_runc(complaint)):
        raise ContentError(f"NVIDIA's runtime rejects the result, so nothing was written. Correct this: {complaint}")
    if not toolkit_rules.lacks_runc(complaint):  # which an engine may be yet to bring
        file.run.warnings.append(f"{file.path}: NVIDIA's runtime rejects this file, as it did before: {complaint}")


def _check_removal(table: Table, key: KeyPath) -> None:
    if isinstance(key[-1], int):
        raise GpufleetError(f"absent: {data.show(key)} would remove another item on each run. Set the whole list.")
    for depth, step in enumerate(key):
        if isinstance(step, str) and isinstance(data.lookup(table, key[:depth]), list):
            raise GpufleetError(
                f"absent: {data.show(key[:depth])} is an array, so {step!r} names nothing in it. "
                "Give the item's position as a number without quotes."
            )


def _check_kinds(file: ConfigFile, old: Table, new: Table) -> None:
    for key, before, after in data.differences(old, new):
        if data.MISSING in (before, after) or type(before) is type(after):
            continue
        if before and isinstance(before, (dict, list)):
            raise ContentError(
                f"{data.show(key)} is {'a table' if isinstance(before, dict) else 'an array'}, which a value of "
                "another kind would wipe out. Give it the same kind, or remove it with absent first.",
                toml_text.line_of(file.text, key),
            )
        file.run.warnings.append(f"{file.path}: {data.show(key)} changes its type, from {before!r} to {after!r}.")


def parse_literals(literals: Any, path: KeyPath = ()) -> Any:
    if isinstance(literals, dict):
        return {key: parse_literals(value, (*path, key)) for key, value in literals.items()}
    if re.search(r":\d\d\.\d{6}0*[1-9]", str(literals)):
        raise GpufleetError(f"literals: {data.show(path)} would lose digits. Give at most six after the seconds.")
    try:
        return literals if isinstance(literals, bool) else toml_text.parse_value(str(literals))
    except ContentError as error:
        raise GpufleetError(
            f"literals: {data.show(path)} is {literals!r}, which is not one TOML value. Write it as it would stand "
            "after the = in the file."
        ) from error


def _typed_as(old: Any, new: Any) -> Any:
    """Read a string that replaces a date as a date where it can be, since dates reach a module as strings."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _typed_as(old.get(key), value) for key, value in new.items()}
    if isinstance(old, (datetime.date, datetime.time)) and isinstance(new, str):
        with suppress(ContentError):
            if isinstance(parsed := toml_text.parse_value(new), (datetime.date, datetime.time)):
                return parsed
    return new


def _case_hints(old: Table, settings: Table) -> Iterator[str]:
    spellings = {key.lower(): key for key in old}
    for key, value in settings.items():
        if key not in old and key.lower() in spellings:
            yield f"{key} is added beside {spellings[key.lower()]}, which differs only in case. Check which is meant."
        elif isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _case_hints(old[key], value)
