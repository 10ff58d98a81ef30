"""Makes a deb of an installed package, for when no repository offers its version any more."""

from __future__ import annotations

import hashlib
import io
import os
import re
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from .._base import commands, files

_OF_THE_INSTALLATION = ("Status", "Config-Version", "Conffiles", "Triggers-Pending", "Triggers-Awaited")
_DIVERTED = re.compile(r"(?:diverted by \S+|locally diverted) to: (.*)")


def make(name: str, folder: str, root: str = "/") -> None:
    """Pack the package's files as they are now, with its scripts and relations."""
    query = ["dpkg-query", f"--admindir={files.under(root, '/var/lib/dpkg')}"]
    fields = re.findall(r"^\S.*(?:\n[ \t].*)*", commands.output([*query, "--status", name]), re.M)
    control = "".join(f"{field}\n" for field in fields if field.partition(":")[0] not in _OF_THE_INSTALLATION)
    places = _places(commands.output([*query, "--listfiles", name]), root)
    conffiles = []
    for path, digest in re.findall(r"^ (/.*) (\w{32}|newconffile)\b.*", _field(fields, "Conffiles"), re.M):
        # dpkg would take the site's edit for the package's own text, and replace it at the next upgrade.
        if path in places and hashlib.md5(files.read(places[path]) or b"", usedforsecurity=False).hexdigest() == digest:
            conffiles.append(path)
        else:
            places.pop(path, None)
    scripts = commands.output([*query, "--control-path", name]).splitlines()
    target = f"{folder}/{name}_repacked.deb"
    with files.explained(target, "write"), open(target, "wb") as deb:
        deb.write(b"!<arch>\n" + _header("debian-binary", 4) + b"2.0\n")
        with _member(deb, "control.tar") as tar:
            _add_text(tar, "control", control)
            if conffiles:
                _add_text(tar, "conffiles", "".join(f"{path}\n" for path in conffiles))
            for path in scripts:
                tar.add(path, f"./{path.rpartition('.')[2]}")
        with _member(deb, "data.tar") as tar:
            _add_files(tar, places)


def _field(fields: list[str], name: str) -> str:
    return next((field for field in fields if field.startswith(f"{name}:")), "")


def _places(listing: str, root: str) -> dict[str, str]:
    """Give where each of the package's paths is. Some are not there, as on a system that leaves out documents."""
    places, last = {}, ""
    for line in listing.splitlines():
        if line.startswith("/"):
            places[line] = last = line
        elif diverted := _DIVERTED.fullmatch(line):
            places[last] = diverted[1]
    found = {path: files.under(root, place) for path, place in places.items() if path != "/."}
    return {path: place for path, place in found.items() if os.path.lexists(place)}


def _add_files(tar: tarfile.TarFile, places: Mapping[str, str]) -> None:
    parents = set(map(os.path.dirname, places))
    # A folder of the package's may be a link here, as /lib is. Links come last, as dpkg-deb has them.
    real = {path: os.path.realpath(place) if path in parents else place for path, place in places.items()}
    for path in sorted(real, key=lambda path: (os.path.islink(real[path]), path)):
        tar.add(real[path], f".{path}", recursive=False)


def _add_text(tar: tarfile.TarFile, name: str, text: str) -> None:
    entry, content = tarfile.TarInfo(f"./{name}"), text.encode()
    entry.size = len(content)
    tar.addfile(entry, io.BytesIO(content))


@contextmanager
def _member(deb: BinaryIO, name: str) -> Iterator[tarfile.TarFile]:
    """Write a tar as a member of the ar archive, whose header has its size. That is even, so it needs no padding."""
    start = deb.tell()
    begins = start + deb.write(_header(name, 0))
    with tarfile.open(fileobj=deb, mode="w|", format=tarfile.GNU_FORMAT) as tar:
        yield tar
    end = deb.tell()
    deb.seek(start)
    deb.write(_header(name, end - begins))
    deb.seek(end)


def _header(name: str, size: int) -> bytes:
    return f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{size:<10}`\n".encode()
