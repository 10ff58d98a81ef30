"""What cmsh reads and prints."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._base.errors import GpufleetError
from .._editors import hostlist

_WIDTH = 200
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_EVENT = re.compile(r"^\w{3} \w{3} +\d+ [\d:]{8} \d{4} \[\w+\].*\n?", re.M)
_FAILURE = re.compile(
    rf"^(?!\s*(?:warning:|#|- )|.{{{_WIDTH}}}\|).*(?:\berror:|unable to find|uncommitted changes).*", re.M | re.I
)


def word(value: object, source: str) -> str:
    """Refuse a value that would need escaping, since cmsh has no documented escapes."""
    text = str(value)
    if not re.fullmatch(r"[\w/][\w./:+@=-]*", text, re.ASCII) or ".." in text:
        raise GpufleetError(
            f"{source} has {text!r}, which cmsh could take for a command. Use letters, digits and -_./:"
        )
    return text


def phrase(value: str, source: str) -> str:
    """Quote several words, such as a kernel's parameters."""
    if not re.fullmatch(r"[\w ./:,+@=-]*", value, re.ASCII):
        raise GpufleetError(
            f"{source} has {value!r}, which cmsh could take for a command. Use letters, digits, spaces and -_./:,="
        )
    return f'"{value}"'


def items(value: str) -> list[str]:
    return [item for item in re.split(r"[\s,]+", value) if item]


def node_names(text: str) -> list[str]:
    """Expand a list of nodes, where node001..node008 is a range."""
    names: list[str] = []
    for item in items(text):
        span = re.fullmatch(r"(.*?)(\d+)\.\.\1(\d+)", item)
        names += hostlist.expand(f"{span[1]}[{span[2]}-{span[3]}]") if span else [item]
    return names


def with_excluded(text: str, paths: Sequence[str]) -> str:
    """Add to an exclude list the paths that it lacks."""
    present = {path.rstrip("/*") for path in re.findall(r"^\s*(?:no-new-files:\s*)?-\s+(\S+)", text, re.M)}
    return "\n".join(filter(None, [text, *(f"- {path}" for path in paths if path not in present)]))


def tables(output: str) -> list[dict[str, str]]:
    """Parse what `show` prints of each object. A label, such as `Data node`, becomes its property, `datanode`."""
    found: list[dict[str, str]] = []
    for line in output.splitlines():
        label, _separator, rest = line.strip().partition("  ")
        name, value = re.sub(r"\W", "", label.lower()), rest.lstrip(" ")
        if not name or (name, value) == ("parameter", "Value") or line.lower().startswith("warning:"):
            continue
        if not found or name in found[-1]:
            found.append({})
        found[-1][name] = value
    return found


def roles_by_node(output: str, nodes: Sequence[str]) -> dict[str, list[str]]:
    """Parse each node's name and then its roles, less their origins, such as [overlay:NAME]."""
    found: dict[str, list[str]] = {}
    current, known = "", set(nodes)
    for line in map(str.strip, output.splitlines()):
        if line in known and line not in found:
            current = line
            found[current] = []
        elif current and (role := re.fullmatch(r"(?:\[.*\] )?(\w\S*)", line)):
            found[current].append(role[1].lower())
    if lacking := [node for node in nodes if node not in found]:
        raise GpufleetError(
            f"cmsh did not list the roles of {lacking[0]}. Try `device; use {lacking[0]}; roles; list`."
        )
    return found


def cleaned(output: str) -> str:
    return _EVENT.sub("", _COLOURS.sub("", output))


def failures(output: str) -> list[str]:
    """Find the lines that report an error, since cmsh's exit status does not."""
    return [line.strip() for line in _FAILURE.findall(output)]


def list_command(fields: Sequence[str]) -> str:
    """Word a listing with widths, since columns are otherwise cut without notice."""
    return f'list -d "|" -f {",".join(f"{field}:{_WIDTH}" for field in fields)}'


def rows(output: str, fields: Sequence[str]) -> list[dict[str, str]]:
    """Parse a listing, with or without its heading. The last field may be free text."""
    lines = (line for line in output.splitlines() if line.strip("-| ") and not line.lower().startswith("warning:"))
    found = [[cell.strip() for cell in line.split("|", len(fields) - 1)] for line in lines]
    if found and "(key)" in "".join(found[0]):
        del found[0]
    for cells in found:
        if len(cells) != len(fields) or any(len(cell) >= _WIDTH for cell in cells[:-1]):
            raise GpufleetError(
                f"cmsh listed {'|'.join(cells)[:99]!r}, where the whole fields {', '.join(fields)} were expected. "
                "Check that object in cmsh."
            )
    return [dict(zip(fields, cells)) for cells in found if re.fullmatch(r"(\[.*\] )?\S+", cells[0])]
