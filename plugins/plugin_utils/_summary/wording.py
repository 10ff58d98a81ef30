"""Words the summary for a person: equal outcomes as one line, in a number of lines that a screen can hold."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils._base import printable
from ...module_utils._editors import hostlist
from .account import Kind
from .report import Outcome

MOST_LINES = 36  # so that Ansible's own lines around it fit into 40
_MOST_VARIANTS = 3  # of one beginning that get a line each
_LIST_WIDTH, _COLUMN_WIDTH, _PHRASE_WIDTH, _TEXT_WIDTH = 100, 24, 200, 400
_CLAUSE_END = re.compile(r"(?<=[.,:;]) ")
_COUNT_OR_ID = re.compile(r"(?<![\w.])(?:\d+|[0-9a-f]{12,})(?!\w|\.\d)")  # which a version is not
_LEADS = {
    Kind.INTERRUPTION: "{done} ",
    Kind.CLUSTER_CHANGE: "for the whole cluster, {done} ",
    Kind.FAILURE: "failed: ",
    Kind.UNREACHABLE: "",
    Kind.PENDING: "pending: ",
    Kind.CHANGE: "{done} ",
    Kind.LEFTOVER: "no longer asked for, and left until you run with gpufleet_prune: ",
    Kind.NOTICE: "",
}


class Case(NamedTuple):
    host: str
    text: str
    general: str  # without the host's own name
    clauses: Sequence[str]  # of that, without counts and ids


class Line(NamedTuple):
    hosts: Sequence[str]
    text: str


def lines(report: Mapping[str, Any]) -> list[str]:
    hosts: Mapping[str, Outcome] = report["hosts"]
    by_kind = []
    for kind, template in _LEADS.items():
        lead = template.format(done="would" if report["check_mode"] else "done:")
        cases = [_case(host, outcome, text) for host, outcome in hosts.items() for text in _phrases(kind, outcome)]
        folded = [line for group in _grouped(cases, 0) for line in _folded(group, 1)]
        by_kind.append([Line(line.hosts, lead + line.text) for line in folded])
    notes = [Line([], note) for note in report["notes"]]
    *kept, kept_notes = _within([*by_kind, notes], MOST_LINES - 1)
    rows = [(_host_list(line.hosts), line.text) for of_kind in kept for line in of_kind]
    width = max((len(names) for names, _text in rows if len(names) <= _COLUMN_WIDTH), default=0)
    body = [f"{names:{width}}  {printable.both_ends(text, _TEXT_WIDTH)}" for names, text in rows]
    return [_heading(report), *body, *(printable.line(note.text) for note in kept_notes)]


def _heading(report: Mapping[str, Any]) -> str:
    words = {"changed": "would change" if report["check_mode"] else "changed", "as_asked": "as asked"}
    counts = [f"{count} {words.get(state, state)}" for state, count in report["counts"].items() if count]
    total = len(report["hosts"])
    ending = " The playbook stopped early." if report["stopped_early"] else ""
    return f"Fleet summary: {total} host{'' if total == 1 else 's'}. {', '.join(counts) or 'None'}.{ending}"


def _phrases(kind: Kind, outcome: Outcome) -> list[str]:
    texts = outcome.get(kind.value, [])
    if kind is Kind.CHANGE and (headlines := outcome.get(Kind.HEADLINE.value)):
        edits = [text for text in texts if text.startswith("edit ")]  # of the site's own files, mostly
        count = f" ({len(texts)} changes in all)" if len(texts) > len(headlines) + len(edits) else ""
        return [_first_few([*headlines, *edits]) + count]
    if texts and kind in (Kind.CHANGE, Kind.CLUSTER_CHANGE, Kind.LEFTOVER):
        return [_first_few(texts)]
    return ["unreachable"] if texts and kind is Kind.UNREACHABLE else texts


def _first_few(texts: Sequence[str]) -> str:
    shown = [printable.line(texts[0], _PHRASE_WIDTH)]
    for text in texts[1:]:
        if sum(map(len, shown)) + len(text) > _PHRASE_WIDTH:
            return f"{'; '.join(shown)}; and {len(texts) - len(shown)} more"
        shown.append(text)
    return "; ".join(shown)


def _case(host: str, outcome: Outcome, text: str) -> Case:
    names = {host, host.partition(".")[0], *outcome.get(Kind.NAME.value, ())}
    text = printable.both_ends(text, 2 * _TEXT_WIDTH)
    general = " ".join(_without_name(word, names) for word in text.split(" "))
    return Case(host, text, general, _CLAUSE_END.split(_COUNT_OR_ID.sub("#", general)))


def _without_name(word: str, names: Collection[str]) -> str:
    """Take the host's name out of a word such as `gpu1,` or `NodeName=gpu1`."""
    bare = word.rstrip(".,:;")
    before, equals, name = bare.rpartition("=")
    return f"{before}{equals}NODE{word[len(bare) :]}" if name in names else word


def _grouped(cases: Sequence[Case], depth: int) -> list[list[Case]]:
    groups: dict[tuple[str, ...], list[Case]] = {}
    for case in cases:
        groups.setdefault(tuple(case.clauses[depth : depth + 1]), []).append(case)
    return list(groups.values())


def _folded(cases: Sequence[Case], depth: int) -> Iterator[Line]:
    """Split cases that agree in their first `depth` clauses by the next one, while that gives few lines."""
    groups = _grouped(cases, depth)
    if len(groups) <= _MOST_VARIANTS and any(len(case.clauses) > depth for case in cases):
        for group in groups:
            yield from _folded(group, depth + 1)
        return
    equal: dict[str, list[Case]] = {}
    for case in cases:
        equal.setdefault(case.general, []).append(case)
    if len(equal) <= _MOST_VARIANTS:  # a number may be a setting, and the odd one out is what a preview has to show
        for general, alike in equal.items():
            is_literal = all(case.text == alike[0].text for case in alike)
            yield Line(list(dict.fromkeys(case.host for case in alike)), alike[0].text if is_literal else general)
        return
    first, hosts = cases[0], list(dict.fromkeys(case.host for case in cases))
    example = printable.both_ends(first.text, _TEXT_WIDTH - len(first.host) - 50)
    yield Line(hosts, f"{example} (as on {first.host}, and {len(cases) - 1} more like it)")


def _within(by_kind: Sequence[Sequence[Line]], limit: int) -> list[list[Line]]:
    """Shorten the longest kinds alike, each to a last line that stands for its rest."""
    most = limit
    while sum(min(len(of_kind), most) for of_kind in by_kind) > limit:
        most -= 1
    kept = []
    for of_kind in by_kind:
        if len(of_kind) <= most:
            kept.append(list(of_kind))
            continue
        rest = of_kind[most - 1 :]
        hosts = hostlist.in_order({host for line in rest for host in line.hosts})
        text = f"and {len(rest)} more lines of this kind. See them with -v or gpufleet_summary_file"
        kept.append([*of_kind[: most - 1], Line(hosts, text)])
    return kept


def _host_list(hosts: Sequence[str]) -> str:
    folded = hostlist.fold(hosts)
    shown = printable.line(folded, _LIST_WIDTH)
    return shown if len(folded) <= _LIST_WIDTH else f"{shown} ({len(hosts)} hosts)"
