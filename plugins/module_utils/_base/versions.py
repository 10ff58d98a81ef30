"""Version numbers as tuples that compare."""

from __future__ import annotations

import re

Version = tuple[int, ...]
Key = list[tuple[int, int, str]]


def find(text: str) -> str | None:
    """Find the first dotted number, as in a package version or the output of --version."""
    match = re.search(r"\d+(?:\.\d+)+", text)
    return match[0] if match else None


def parse(text: str | None) -> Version:
    """Parse the first dotted number. An unknown version is empty."""
    found = find(text or "")
    return tuple(map(int, found.split("."))) if found else ()


def rpm_order(text: str) -> tuple[int, Key, Key]:
    """Make a key that sorts whole package versions and kernel releases as rpm does."""
    epoch, version, release = _parts(text)
    return epoch, _rpm_key(version), _rpm_key(release)


def dpkg_order(text: str) -> tuple[int, Key, Key]:
    """Make a key that sorts them as dpkg does."""
    epoch, version, revision = _parts(text)
    return epoch, _dpkg_key(version), _dpkg_key(revision)


def _parts(text: str) -> tuple[int, str, str]:
    epoch, colon, rest = text.partition(":")
    if not (colon and epoch.isdecimal()):
        epoch, rest = "0", text
    version, dash, release = rest.rpartition("-")
    return (int(epoch), version, release) if dash else (int(epoch), rest, "")


def _rpm_key(text: str) -> Key:
    """Rank, from old to new: a tilde, the end, a caret, letters, digits. Other characters only separate."""
    tilde, end, caret, letters, digits = range(5)
    key = []
    for part in re.findall(r"[0-9]+|[A-Za-z]+|[~^]", text):
        if part.isdecimal():
            key.append((digits, int(part), ""))
        else:
            key.append(({"~": tilde, "^": caret}.get(part, letters), 0, part))
    return [*key, (end, 0, "")]


def _dpkg_key(text: str) -> Key:
    """Rank text and numbers in turn. In text, from old to new: a tilde, its end, letters, all else."""
    tilde, end, letter, other = range(4)
    key = []
    for words, number in re.findall(r"([^0-9]*)([0-9]*)", text or "0"):
        for sign in words:
            rank = letter if sign.isalpha() else other
            key.append((tilde if sign == "~" else rank, 0, sign))
        key.append((end, int(number or 0), ""))
    return key
