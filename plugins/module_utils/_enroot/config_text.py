"""enroot.conf and its drop-ins. The first value that is not empty wins, and bash evaluates each with `echo`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base.errors import GpufleetError

# The key of each directory that a user gets, and its name.
PATHS = {
    "ENROOT_RUNTIME_PATH": "runtime",
    "ENROOT_CACHE_PATH": "cache",
    "ENROOT_DATA_PATH": "data",
    "ENROOT_TEMP_PATH": "tmp",
}
_KEY = r"ENROOT_[A-Z_]+|(?:MELLANOX|NVIDIA)_[A-Za-z0-9_]+|SSL_CERT_(?:DIR|FILE)|(?:all|no|https?)_proxy"
_LINE = re.compile(rf"[ \t]*({_KEY})(?:[ \t]*=|[ \t])[ \t]*(.*?)[ \t]*")
_HEAD = "# Written by gpufleet. Your own lines belong into enroot.conf or another file here, and win over these.\n"
_PER_USER = re.compile(r"\bid +-\w*u|\$\{?(?:E?UID|USER|LOGNAME|HOME|XDG_\w+|SLURM_JOB_(?:UID|USER|ID))\b|whoami|^~")
# Anyone can take a name in the storage. stat follows no link, and nobody else can replace what it finds to be ours.
_OWN_FOLDER = (
    '"$(own={0}/uid-$EUID; [ -e "$own" ] || mkdir -m 700 "$own" 2>/dev/null; '
    '[ "$(stat -c %u "$own" 2>/dev/null)" = "$EUID" ] && mkdir -p -m 700 "$own/{1}" 2>/dev/null && echo "$own/{1}")"'
)
_SHARED_LOGINS = (
    '"$([ ! -e "${{XDG_CONFIG_HOME:-${{HOME:-$(echo ~)}}/.config}}/enroot" ] && [ -r {0}/.credentials ] && echo {0})"'
)


class Line(NamedTuple):
    place: str
    source: str  # as the shell gets it
    flaw: str = ""  # why Enroot misreads it

    def means(self, value: str) -> bool:
        """Say whether it surely has that value. Nothing is evaluated to find out."""
        is_plain = re.fullmatch(r"""[^$`\\*?~{\[;&|<>()]*|'[^']*'""", self.source)
        try:
            return bool(is_plain) and _as_switch(" ".join(shlex.split(self.source, comments=True))) == _as_switch(value)
        except ValueError:
            return False

    @property
    def is_per_user(self) -> bool:
        return bool(_PER_USER.search(self.source))

    @property
    def fixed_folder(self) -> str:
        """The directory that all of its values lie in, as far as the text shows it."""
        found = re.match(r"""["']?(/[\w./+-]*)(.?)""", self.source)
        if not found:
            return "/home" if re.match(r"""["']?(?:~|\$\{?(?:HOME|XDG_(?:CACHE|DATA)_HOME))""", self.source) else ""
        return found[1].rpartition("/")[0] if found[2] in ("$", "`") else found[1]


def _as_switch(value: str) -> str:
    if re.fullmatch("no?|N[oO]?|[fF](?:alse)?|FALSE", value):
        return "no"
    return "yes" if value.lower() in ("y", "yes", "true") else value


def lines_of(path: str, text: str, *, is_marked: bool = False) -> dict[str, Line]:
    """Find the line that sets each key. `is_marked` says that the file has a byte order mark."""
    found: dict[str, Line] = {}
    rows = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)
    for number, row in enumerate(rows, 1):
        if not (match := _LINE.fullmatch(row.rstrip("\r\n"))) or re.fullmatch(r"""(?:""|'')?\s*(?:#.*)?""", match[2]):
            continue
        flaw = ""
        if is_marked and number == 1:
            flaw = "skips it for the byte order mark. Save the file as UTF-8 without one"
        elif "\r" in row:
            flaw = "takes its carriage return for a part of the value. Save the file with LF line ends"
        elif not row.endswith("\n"):
            flaw = "skips it for having no line end. Add one"
        found.setdefault(match[1], Line(f"{path}, line {number}", match[2], flaw))
    return found


def asked_values(settings: Mapping[str, Any]) -> dict[str, str]:
    return {key: _value(str(key), value) for key, value in settings.items()}


def _value(key: str, value: Any) -> str:
    if not re.fullmatch(_KEY, key):
        raise GpufleetError(
            f"enroot_settings has the key {key!r}, which Enroot does not read. Write it like ENROOT_MOUNT_HOME or "
            "https_proxy."
        )
    if key.startswith("ENROOT_") and key.endswith("_PATH"):
        raise GpufleetError(
            f"enroot_settings has {key}, but a value there is not evaluated, so all users would share one path. Set "
            "enroot_storage, or write the line into enroot.conf."
        )
    if not isinstance(value, (str, int, float)):
        raise GpufleetError(f"enroot_settings needs a text, a number, true or false for {key}.")
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    if re.fullmatch(r"|-[neE]+|.*\n|.*\0.*", text, re.S):
        raise GpufleetError(
            f"Enroot cannot read enroot_settings' value of {key}: it is empty, ends with a line end, has a NUL, or is "
            "an option of echo. Change it, or leave the key out."
        )
    return text


def quoted(value: str) -> str:
    """Give one word on one line, which bash turns back into the value."""
    if re.fullmatch(r"[ -~]*", value):
        return "'" + value.replace("'", "'\\''") + "'"
    kept = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\{byte:03o}" for byte in value.encode())
    return f"$'{''.join(kept)}'"


def user_paths(storage: str) -> dict[str, str]:
    """Give sources that make the directories too, for users outside jobs. Where they cannot, Enroot's defaults hold."""
    return {key: _OWN_FOLDER.format(quoted(storage), name) for key, name in PATHS.items()}


def storage_of(lines: Mapping[str, Line]) -> str:
    """Find the storage in our own drop-in."""
    found = (re.match(r""""\$\(own='([^']+)'/uid-""", line.source) for key, line in lines.items() if key in PATHS)
    return next((match[1] for match in found if match), "")


def config_path_with_logins(folder: str) -> str:
    """Give a source for ENROOT_CONFIG_PATH that leaves users with a configuration of their own to that."""
    return _SHARED_LOGINS.format(quoted(folder))


def drop_in(sources: Mapping[str, str]) -> str:
    return _HEAD + "".join(f"{key} {source}\n" for key, source in sorted(sources.items()))
