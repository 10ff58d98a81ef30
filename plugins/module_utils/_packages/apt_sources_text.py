"""Reads and edits apt's source files, in the one-line and the deb822 style."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .._base.text import line_number

_ONE_LINE = re.compile(r"^[ \t]*deb(?:-src)?[ \t]+(?:\[([^\]\n]*)\][ \t]*)?([^\s#]+)[ \t]+([^\s#]+)[^\n]*", re.M)
_STANZA = re.compile(r"(?:^[ \t]*\S[^\n]*\n?)+", re.M)
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.M)
_COMPONENTS_FIELD = re.compile(r"^components:([ \t\w-]*\w)", re.M | re.I)
_COMPONENTS_WORDS = re.compile(r"deb[ \t]+(?:\[[^\]\n]*\][ \t]*)?[^\s\[]+[ \t]+\S+((?:[ \t]+[\w-]+)+)")
_OFF = ("no", "false", "off", "0", "disable", "without")


class Source(NamedTuple):
    """One enabled entry; `start` and `end` enclose its line or stanza."""

    locations: tuple[str, ...]  # address and suite, joined as apt joins them
    signed_by: str
    line: int
    start: int
    end: int


def parse(text: str, *, deb822: bool) -> list[Source]:
    return list(_stanzas(text) if deb822 else _lines(text))


def disabled(text: str, sources: Sequence[Source]) -> str:
    """Comment the entries out, so that an administrator can bring them back."""
    for source in sorted(sources, key=lambda source: -source.start):
        entry = re.sub(r"^(?=.)", "# disabled by gpufleet: ", text[source.start : source.end], flags=re.M)
        text = text[: source.start] + entry + text[source.end :]
    return text


def with_components(text: str, places: Collection[str], wanted: Sequence[str], *, deb822: bool) -> str:
    """Add to the entries for `places` the components that no entry there has."""
    pattern = _COMPONENTS_FIELD if deb822 else _COMPONENTS_WORDS
    sources = [source for source in parse(text, deb822=deb822) if set(source.locations) & set(places)]
    entries = [(source, match) for source in sources if (match := pattern.search(text, source.start, source.end))]
    for source, match in reversed(entries):
        present = {word for other, found in entries if other.locations == source.locations for word in found[1].split()}
        if "main" in match[1].split():
            added = "".join(f" {name}" for name in wanted if name not in present)
            text = text[: match.end(1)] + added + text[match.end(1) :]
    return text


def location(address: str, suite: str = "/") -> str:
    """Join an address and a suite without the scheme, since apt treats http and https as one source."""
    place = re.sub(r"^\w+:/*", "", address).rstrip("/")
    return "/".join(part for part in (place, suite.removeprefix(".").strip("/")) if part)


def _lines(text: str) -> Iterator[Source]:
    for match in _ONE_LINE.finditer(text):
        key = re.search(r"signed-by=(\S+)", match[1] or "")
        yield Source(
            (location(match[2], match[3]),), key[1] if key else "", line_number(text, match.start()), *match.span()
        )


def _stanzas(text: str) -> Iterator[Source]:
    for match in _STANZA.finditer(text):
        body = re.sub(r"^#.*\n?", "", match[0], flags=re.M)
        fields = {name.lower(): value.strip() for name, value in _FIELD.findall(body)}
        if "uris" in fields and fields.get("enabled", "yes").lower() not in _OFF:
            suites = fields.get("suites", "/").split()
            locations = tuple(location(uri, suite) for uri in fields["uris"].split() for suite in suites)
            yield Source(locations, fields.get("signed-by", ""), line_number(text, match.start()), *match.span())
