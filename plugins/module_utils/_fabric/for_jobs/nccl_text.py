"""/etc/nccl.conf as NCCL reads it.

A line is split at its first equals sign, and nothing is trimmed or unquoted. Only a line feed ends a line, and only a #
in the first column makes a comment. Of two lines for a key, the first wins.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._base.errors import ContentError, GpufleetError
from ..._base.text import line_number

HCA = "NCCL_IB_HCA"
INTERFACES = "NCCL_SOCKET_IFNAME"
MAX_PORTS = 32
_MAX_INTERFACES = 16
MAX_BYTES = 1023  # of a key or a value, at which NCCL cuts it off
_BEGIN, _END = "# BEGIN gpufleet: NCCL", "# END gpufleet: NCCL"
_HINT = "# Each run writes these lines anew. A key that is set outside them takes the place of ours."
_LOOKS_SET = re.compile(r"\s*(?:export\s+)?(\w+)\s*=")


class Line(NamedTuple):
    number: int
    value: str


class Conf(NamedTuple):
    before: str
    block: str  # ours, with its markers
    after: str
    has_mark: bool  # of byte order, which to NCCL is a part of the first line

    @property
    def ours(self) -> dict[str, str]:
        return {key: line.value.rstrip("\r") for key, line in _assigned(enumerate(self.block.split("\n"), 1)).items()}

    def sites(self) -> dict[str, Line]:
        return _assigned(self._sites_lines())

    def unread(self) -> Iterator[tuple[int, str]]:
        """List the site's lines that NCCL does not read as they are meant, each with the reason."""
        for number, line in self._sites_lines():
            if not (found := _LOOKS_SET.match(line.removeprefix("\ufeff"))):
                continue
            if line.startswith("\ufeff"):
                yield number, f"NCCL does not see {found[1]} behind the byte order mark. Save the file without one"
            elif not line.startswith(f"{found[1]}="):
                yield number, f"NCCL does not read this line. Begin it with {found[1]}="
            elif "\r" in line:
                yield number, "NCCL takes a carriage return for a part of the value. Save the file with LF line ends"
            elif re.search(r"""^[\s"']|\s#|\s$""", line[found.end() :]):
                yield number, "NCCL takes quotes, spaces and a comment for a part of the value. Leave them out"

    def with_ours(self, values: Mapping[str, str] | None) -> str:
        """Give the text with these in our block, or with no block. Our lines end in LF, whatever the site's do."""
        if values is None:
            return self.before + self.after
        lines = [_BEGIN, _HINT, *(f"{key}={value}" for key, value in values.items()), _END]
        gap = "\n" if self.before and not self.before.endswith("\n") else ""
        return self.before + gap + "".join(f"{line}\n" for line in lines) + self.after

    def _sites_lines(self) -> Iterator[tuple[int, str]]:
        yield from enumerate(("\ufeff" * self.has_mark + self.before).split("\n"), 1)
        yield from enumerate(self.after.split("\n"), (self.before + self.block).count("\n") + 1)


def parse(text: str, *, has_mark: bool = False) -> Conf:
    if not (begin := _marker(_BEGIN).search(text)):
        return Conf(text, "", "", has_mark)
    if not (end := _marker(_END).search(text, begin.end())):
        raise ContentError(f"this block has no end. Put `{_END}` below it.", line_number(text, begin.start()))
    return Conf(text[: begin.start()], text[begin.start() : end.end()], text[end.end() :], has_mark)


def _marker(marker: str) -> re.Pattern[str]:
    words = r"[ \t]*".join(map(re.escape, marker.split()))
    return re.compile(rf"^[ \t]*{words}[ \t\r]*(?:\n|\Z)", re.M | re.I)


def _assigned(lines: Iterator[tuple[int, str]]) -> dict[str, Line]:
    found: dict[str, Line] = {}
    for number, line in lines:
        key, equals, value = line.partition("=")
        if equals and not key.startswith("#"):
            found.setdefault(key, Line(number, value))
    return found


def exact(names: Sequence[str]) -> str:
    """Write a list whose names are no prefixes. Without the sign, mlx5_1 would also take mlx5_10."""
    return "=" + ",".join(names)


def ports_of(value: str) -> list[str]:
    """List the ports of a value that `exact` has written. Any other has none."""
    return value[1:].split(",") if re.fullmatch(r"=[\w.-]+:\d+(?:,[\w.-]+:\d+)*", value) else []


def takes(value: str, port: str) -> bool:
    """Say whether NCCL would use a port, given as DEVICE:NUMBER, with that value of NCCL_IB_HCA."""
    device, _colon, number = port.rpartition(":")
    excludes = value.startswith("^")
    listed = value.removeprefix("^")

    def matches(entry: str) -> bool:
        name, own_number = [*entry.split(":"), ""][:2]
        is_named = device == name if listed.startswith("=") else device.startswith(name)
        return is_named and own_number.strip() in ("", number)

    entries = [entry for entry in listed.removeprefix("=").split(",") if entry]
    return (not entries or any(map(matches, entries))) != excludes


def asked(interfaces: Sequence[str], settings: Mapping[str, Any]) -> dict[str, str]:
    """Check the variables, and give their keys."""
    wrong = [name for name in interfaces if not re.fullmatch(r"[^\s,:/=^\0]{1,15}", name)]
    if wrong or len(interfaces) > _MAX_INTERFACES:
        raise GpufleetError(
            f"gpu_fabric_nccl_socket_interfaces has {repr(wrong[0]) if wrong else 'too many names'}. Give up to "
            f"{_MAX_INTERFACES} whole names, such as [bond0]. A pattern goes into gpu_fabric_nccl_settings."
        )
    if interfaces and INTERFACES in settings:
        raise GpufleetError(
            f"gpu_fabric_nccl_settings has {INTERFACES}, which gpu_fabric_nccl_socket_interfaces sets too. Keep one of "
            "them."
        )
    values = {INTERFACES: exact(interfaces)} if interfaces else {}
    return values | {key: _value(key, value) for key, value in settings.items()}


def _value(key: Any, value: Any) -> str:
    if not re.fullmatch(r"[A-Z][A-Z0-9_]{0,200}", str(key)):
        raise GpufleetError(f"gpu_fabric_nccl_settings has the key {key!r}. Write each like NCCL_IB_GID_INDEX.")
    text = str(int(value) if isinstance(value, bool) else value)
    if not isinstance(value, (str, int, float)) or not text.isprintable() or len(text.encode()) > MAX_BYTES:
        raise GpufleetError(
            f"{key} in gpu_fabric_nccl_settings is no number, and no line of text of up to {MAX_BYTES} bytes. Write a "
            "list as one text, with commas."
        )
    return text
