"""The fleet's report as one HTML page. It has no script, and all text passes through `_tag`, which escapes it."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..module_utils._base import printable
from . import _fleet, _fleet_acceptance, _fleet_differences, _fleet_gpus
from ._fleet import Node
from ._fleet_acceptance import FAILED, NOT_RUN, PASSED, WORDS, Outcome

_OPEN_ROWS, _SHOWN_CASES = 40, 4
_MARKS = {"ok": "\u2713", "warning": "!", "error": "\u2715", "unchecked": "?", "absent": "\u2013"}
_MEANINGS = {"ok": "passed", "unchecked": "not checked", "absent": "nothing to check"}
_LABELS = {"no_gpu": "no GPU", "failed": "doctor failed", "error": "not usable", "ok": "healthy"}
_HUES = {FAILED: "error", NOT_RUN: "unreachable", PASSED: "ok"}
_LINES_OF_A_PASS = 5, 15  # from its start and its end. The other two files have more
_LAYOUT = ("bus_id", "device_id", "model", "responding", "memory_mib", "minor", "numa_node", "mig", "nvlinks")
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --dim: #6b7280 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { margin: 0 } h2 { margin: 2rem 0 .6rem; border-bottom: 1px solid var(--line) } h3 { margin: 0; font-size: 1rem }
p { margin: .3rem 0 } a { color: inherit } summary { cursor: pointer; margin: .4rem 0 } ul { margin: .1rem 0 .4rem }
code { background: #8882; padding: 0 .25em; border-radius: 3px } .dim, .absent { color: var(--dim) }
.tiles, .map { display: flex; flex-wrap: wrap; gap: .6rem; margin: 1rem 0 } .map { gap: 2px }
.tiles div { padding: .5rem 1rem; border-radius: 6px; min-width: 6rem } .tiles b { display: block; font-size: 1.6rem }
.map a { width: 13px; height: 13px; border-radius: 2px; background: var(--hue) }
.error { --hue: #dc2626 } .warning { --hue: #e9a100 } .ok { --hue: #3da56a } .no_gpu, .unchecked { --hue: #9ca3af }
.unreachable, .failed { --hue: #8b5cf6 } .differs { --hue: #0e9fd8 }
pre { background: #8882; padding: .5rem; margin: .2rem 0; max-height: 24rem; overflow: auto; font-size: .85rem }
details details, section details { margin-left: 1rem }
.tiles div, td.error, td.warning, td.unreachable, td.failed, td.unchecked, td.differs {
  background: color-mix(in srgb, var(--hue) 24%, transparent) }
td.ok { color: var(--hue) } tr:target, section:target { outline: 2px solid #3b82f6 }
section { border-left: 4px solid var(--hue, var(--line)); padding: .2rem .8rem; margin: .9rem 0 }
.wide { overflow-x: auto } table { border-collapse: collapse; overflow-wrap: normal }
th, td { padding: .2rem .55rem; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top }
.matrix { width: 100% } .matrix th { font-size: .85rem; vertical-align: bottom }
.matrix th span { writing-mode: vertical-rl; rotate: 180deg } .matrix th:has(span) { padding: .3rem 0 }
.matrix td:nth-child(n+3):not([colspan]), .matrix th:nth-child(n+3) { text-align: center }
.matrix td:nth-child(-n+2) { white-space: nowrap }
"""
_FABRIC_STYLE = """
.fabric { width: 100%; min-width: 50rem; margin: .6rem 0; font-size: 11px } .fabric text { fill: currentColor }
.fabric .middle { text-anchor: middle } .fabric .name { font-weight: 600 }
.fabric rect { fill: #8881; stroke: #8888 } .fabric .switch { fill: #3b82f626 } .fabric .host { fill: #3da56a26 }
.fabric rect.error, .fabric rect.warning { stroke: var(--hue); stroke-width: 2 } .fabric .mark { fill: var(--hue) }
.fabric .cable { fill: none; stroke: #8887 } .fabric .expected { stroke-dasharray: 5 4 }
.fabric .cable.error, .fabric .cable.warning { stroke: var(--hue); stroke-width: 2.5 }
.fabric .hosts, .fabric .switches { stroke: #3da56a; stroke-width: 6; stroke-dasharray: 6 1 }
.fabric .switches { stroke: #3b82f6 }
"""
_FABRIC_KEY = (
    "Switches are blue and nodes green. Red is a wrong or slow cable, amber a missing one, and a dashed line shows "
    "where a cable belongs. Point at a switch, a node or a marked cable for details."
)
_FAULT_HEADINGS = {
    "wrong_leaf": "On the wrong leaf",
    "disputed_leaf": "On different leaves, with no majority",
    "narrow_link": "Narrow",
    "slow_link": "Slow",
    "cable_down": "Down or missing",
}
_MOST_FAULTS = 200  # of each kind. doctor.json has all
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    f"<title>GPU fleet report</title><style>{_STYLE}</style>"
)


class _Markup(str):
    """Made by `_tag`, and so not escaped again."""


def _tag(name: str, *children: object, **attributes: object) -> _Markup:
    given = "".join(f' {key.rstrip("_")}="{_escaped(value)}"' for key, value in attributes.items())
    inner = "".join(child if isinstance(child, _Markup) else _escaped(child) for child in children)
    return _Markup(f"<{name}{given}>{inner}</{name}>")


def _escaped(value: object) -> str:
    text = str(value)
    return html.escape(text if text.isprintable() else printable.line(text, len(text)))


def _table(headings: Iterable[object], rows: Iterable[_Markup], kind: str = "") -> _Markup:
    return _tag("div", _tag("table", _row("th", headings), *rows, class_=kind), class_="wide")


def _row(cell: str, values: Iterable[object]) -> _Markup:
    return _tag("tr", *(_tag(cell, "" if value is None else value) for value in values))


def _hosts(names: Sequence[str]) -> str:
    return _fleet.folded(names, 1 << 20).replace(",", ", ")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def render(fleet: Mapping[str, Any], drawing: str = "") -> str:
    """`drawing` is the SVG of the fleet's fabric."""
    nodes = fleet["nodes"]
    anchors = {one["name"]: f"n{index}" for index, one in enumerate(nodes)}
    layouts = _layouts(nodes)
    selection = f", selected by {fleet['select']} from {len(nodes) + fleet['left_out']:,}" if fleet["select"] else ""
    squares = (
        _tag("a", href=f"#{anchors[one['name']]}", class_=_hue(one), title=_hint(one))
        for one in (nodes if len(nodes) > _OPEN_ROWS else ())
    )
    body = _tag(
        "body",
        _tag("h1", "GPU fleet report"),
        _tag("p", f"{_counted(len(nodes), 'node')}{selection}, at {fleet['time']}", class_="dim"),
        _tag("div", *_tiles(fleet), class_="tiles"),
        _tag("div", *squares, class_="map"),
        *_acceptance(nodes, anchors),
        _tag("h2", "Findings"),
        *(_findings(nodes) or [_tag("p", "None.")]),
        *_differences(nodes),
        *(_fabric(fleet["fabric"], drawing) if "fabric" in fleet else ()),
        _tag("h2", "Nodes by check"),
        *_matrix(nodes, anchors, layouts),
        _tag("h2", "Versions"),
        _versions(nodes),
        _tag("h2", "GPUs and NVLink"),
        *(_layout(number, alike) for number, alike in enumerate(layouts, 1)),
    )
    style = f"<style>{_FABRIC_STYLE}</style>" if drawing else ""
    return f"{_HEAD}{style}{body}</html>\n"


def _tiles(fleet: Mapping[str, Any]) -> list[_Markup]:
    counts = [(count, _LABELS.get(status, status), status) for status, count in fleet["counts"].items()]
    counts.append((sum(bool(one["differences"]) for one in fleet["nodes"]), "unlike the others", "differs"))
    cables = len(fleet["fabric"]["faults"]) if "fabric" in fleet else 0
    counts.append((cables, "cable at fault" if cables == 1 else "cables at fault", "warning"))
    counts += [(n, f"acceptance {WORDS[status]}", _HUES[status]) for status, n in fleet["acceptance_counts"].items()]
    return [_tag("div", _tag("b", f"{count:,}"), label, class_=hue) for count, label, hue in counts if count]


def _hue(node: Node) -> str:
    """Give the colour of the worst that is known of it."""
    accepted = _HUES[node["acceptance"]["status"]] if _fleet.is_unaccepted(node) else node["status"]
    worst: str = min(node["status"], accepted, key=_fleet.STATUSES.index)
    if worst == "ok" and node.get("cabling"):
        return "warning"
    return "differs" if worst == "ok" and node["differences"] else worst


def _rank(node: Node) -> int:
    return _fleet.STATUSES.index("warning" if (hue := _hue(node)) == "differs" else hue)


def _hint(node: Node) -> str:
    accepted = [f"acceptance {WORDS[node['acceptance']['status']]}"] if "acceptance" in node else []
    cabling = ["miscabled"] if node.get("cabling") else []
    traits = dict.fromkeys(_fleet_differences.HEADINGS[one["trait"]] for one in node["differences"])
    return f"{node['name']}: {', '.join([node['status'], *accepted, *traits, *cabling])}"


def _acceptance(nodes: Sequence[Node], anchors: Mapping[str, str]) -> list[_Markup]:
    sections = []
    for status in _fleet_acceptance.STATUSES:
        if ended := [one for one in nodes if "acceptance" in one and one["acceptance"]["status"] == status]:
            heading = _tag("h3", f"{WORDS[status].capitalize()}: {_counted(len(ended), 'node')}")
            cases = [_tested(one, anchors[one["name"]]) for one in ended]
            sections.append(_tag("section", heading, *_folding(cases), class_=_HUES[status]))
    return [_tag("h2", "Acceptance"), *sections] if sections else []


def _tested(node: Node, anchor: str) -> _Markup:
    acceptance = node["acceptance"]
    reason = f": {acceptance['reason']} " if acceptance["reason"] else " "
    heading = _tag("p", _tag("b", node["name"]), reason, _tag("span", acceptance["time"], class_="dim"))
    return _tag("div", heading, *map(_test, acceptance["tests"]), id=f"accepted-{anchor}")


def _test(test: Outcome) -> _Markup:
    lines = _fleet_acceptance.both_ends(test["lines"], *_LINES_OF_A_PASS) if test["status"] == PASSED else test["lines"]
    output = _tag("pre", _Markup("\n".join(map(_escaped, lines)))) if lines else _tag("p", "No output.", class_="dim")
    took = "" if test["status"] == NOT_RUN and not test["seconds"] else f", {test['seconds']:,.1f} s"
    title = _tag("summary", _tag("code", test["name"]), f" {WORDS[test['status']]}{took}")
    return _tag("details", title, output, **({"open": ""} if test["status"] != PASSED and lines else {}))


def _differences(nodes: Sequence[Node]) -> list[_Markup]:
    sections = []
    for trait, found in _fleet.differing(nodes).items():
        title = _fleet_differences.HEADINGS[trait]
        heading = _tag("h3", f"{title[0].upper()}{title[1:]}: {_counted(len({name for name, _one in found}), 'node')}")
        cases = [_case([name], one["summary"].removeprefix(f"{title}: "), _if_several(one)) for name, one in found]
        sections.append(_tag("section", heading, *_folding(cases), class_="differs"))
    hint = _tag("p", "These differences are only reported. They drain no node, and fail no run.", class_="dim")
    return [_tag("h2", "Unlike the others of their model"), hint, *sections] if sections else []


def _fabric(fabric: Mapping[str, Any], drawing: str) -> list[_Markup]:
    parts = [_tag("h2", "Fabric"), _tag("p", f"{_fleet.fabric_tally(fabric)}.")]
    if notes := [*fabric["problems"], *fabric["doubts"]]:
        heading = _tag("h3", "Not all of the fabric was read")
        parts.append(_tag("section", heading, *(_tag("p", note) for note in notes), class_="unreachable"))
    for kind, title in _FAULT_HEADINGS.items():
        if faults := [one for one in fabric["faults"] if one["kind"] == kind]:
            cases = [_tag("div", _tag("p", one["summary"]), _fix(one["fix"])) for one in faults[:_MOST_FAULTS]]
            if len(faults) > _MOST_FAULTS:
                cases.append(_tag("p", f"doctor.json has the other {len(faults) - _MOST_FAULTS:,}.", class_="dim"))
            heading = _tag("h3", f"{title}: {_counted(len(faults), 'cable')}")
            parts.append(_tag("section", heading, *_folding(cases), class_=faults[0]["severity"]))
    if drawing:
        parts += [_tag("div", _Markup(drawing), class_="wide"), _tag("p", _FABRIC_KEY, class_="dim")]
    return parts


def _if_several(difference: Mapping[str, Any]) -> list[str]:
    """List the GPUs that its summary has no room for."""
    gpus = difference["gpus"]
    return [] if all(gpu["bus_id"] in difference["summary"] for gpu in gpus) else list(map(_fleet_gpus.label, gpus))


def _findings(nodes: Sequence[Node]) -> list[_Markup]:
    by_name = {one["name"]: one for one in nodes}
    sections = [(group.severity, _finding(group, by_name)) for group in _fleet.groups(nodes)]
    for status in _fleet.UNANSWERED:
        if silent := [(one["name"], one["problem"]) for one in nodes if one["status"] == status]:
            cases = [_case(names, problem) for problem, names in _alike(silent)]
            heading = _tag("h3", f"{_LABELS.get(status, status).capitalize()}: {_counted(len(silent), 'node')}")
            sections.append((status, _tag("section", heading, *_folding(cases), class_=status)))
    if unchecked := _fleet.unchecked(nodes):
        cases = [_case(names, reason) for reason, names in unchecked.items()]
        sections.append(("ok", _tag("section", _tag("h3", "Not checked"), *_folding(cases), class_="unchecked")))
    return [section for _unused, section in sorted(sections, key=lambda pair: _fleet.STATUSES.index(pair[0]))]


def _finding(group: _fleet.Group, by_name: Mapping[str, Node]) -> _Markup:
    """Show each wording of one finding with its nodes. A fix that all share is given once."""
    wordings = _alike((name, [one["summary"], one["evidence"], one["fix"]]) for name, one in group.cases)
    fixes = {one["fix"] for _unused, one in group.cases}
    if len(fixes) == 1:
        cases = [_case(names, summary, evidence) for (summary, evidence, _unused), names in wordings]
        parts = [*_folding(cases), _fix(fixes.pop())]
    else:
        parts = _folding([_case(names, *wording) for wording, names in wordings])
    count = _counted(len(group.names), "node")
    heading = _tag("h3", f"{group.severity.title()} ", _tag("code", group.id), f" on {count}")
    return _tag("section", heading, *parts, *_folding(_at_fault(group, by_name)), class_=group.severity)


def _at_fault(group: _fleet.Group, by_name: Mapping[str, Node]) -> list[_Markup]:
    """Name each node's GPUs apart from the wordings, which serial numbers would keep from being shared."""
    labels: dict[str, dict[str, None]] = {}
    for name, finding in group.cases:
        for gpu in _fleet_gpus.at_fault(by_name[name], finding):
            labels.setdefault(name, {})[_fleet_gpus.label(gpu)] = None
    return [_tag("p", f"On {name}: {', '.join(own)}", class_="dim") for name, own in labels.items()]


def _alike(pairs: Iterable[tuple[str, Any]]) -> list[tuple[Any, list[str]]]:
    """List each value with the nodes that have it, the commonest first."""
    found: dict[str, tuple[Any, list[str]]] = {}
    for name, value in pairs:
        found.setdefault(json.dumps(value), (value, []))[1].append(name)
    return sorted(found.values(), key=lambda pair: -len(pair[1]))


def _case(names: Sequence[str], summary: str, evidence: Sequence[str] = (), fix: str = "") -> _Markup:
    items = _tag("ul", *(_tag("li", text) for text in evidence), class_="dim") if evidence else ""
    return _tag("div", _tag("p", _tag("b", _hosts(names)), f": {summary}"), items, _fix(fix) if fix else "")


def _fix(text: str) -> _Markup:
    parts = (_tag("code", part) if index % 2 else part for index, part in enumerate(text.split("`")))
    return _tag("p", _tag("b", "Fix: "), *parts)


def _folding(cases: list[_Markup]) -> list[_Markup]:
    rest = cases[_SHOWN_CASES:]
    return [*cases[:_SHOWN_CASES], _more(len(rest), *rest)] if rest else cases


def _more(count: int, *content: _Markup) -> _Markup:
    return _tag("details", _tag("summary", f"{count:,} more"), *content)


def _matrix(nodes: Sequence[Node], anchors: Mapping[str, str], layouts: Sequence[list[Node]]) -> list[_Markup]:
    checks = list(dict.fromkeys(check for one in nodes for check in one["checks"]))
    numbers = {one["name"]: number for number, alike in enumerate(layouts, 1) for one in alike}
    compares, accepts = any(one["differences"] for one in nodes), any("acceptance" in one for one in nodes)
    rows = []
    for one in sorted(nodes, key=_rank):
        number, status = numbers.get(one["name"]), one["status"]
        cells = [_cell(one, check) for check in checks]
        cells.append(_tag("td", _tag("a", len(one["gpus"]), href=f"#layout{number}") if number else 0))
        if compares:
            cells.append(_differences_cell(one))
        if one["problem"] is not None:
            cells = [_tag("td", printable.line(one["problem"], 110), colspan=len(cells), class_="dim")]
        if accepts:
            cells.insert(0, _acceptance_cell(one, anchors[one["name"]]))
        state = _tag("td", _LABELS.get(status, status), class_=status)
        rows.append(_tag("tr", _tag("td", one["name"]), state, *cells, id=anchors[one["name"]]))
    upright = (_tag("span", name) for name in (*checks, "GPUs", *["Differs"] * compares))
    headings = ["Node", "Status", *["Acceptance"] * accepts, *upright]
    legend = "   ".join(f"{mark} {_MEANINGS.get(status, status)}," for status, mark in _MARKS.items())
    hint = _tag("p", f"{legend[:-1]}. The worst nodes come first. Point at a mark for its reason.", class_="dim")
    parts = [hint, _table(headings, rows[:_OPEN_ROWS], "matrix")]
    if rest := rows[_OPEN_ROWS:]:
        parts.append(_more(len(rest), _table(headings, rest, "matrix")))
    return parts


def _cell(node: Node, check: str) -> _Markup:
    status = node["checks"].get(check, "absent")
    if status in ("ok", "absent"):
        return _tag("td", _MARKS[status], class_=status)
    reasons = [finding["summary"] for finding in node["findings"] if finding["check"] == check]
    reasons += [entry["reason"] for entry in node["unchecked"] if entry["check"] == check]
    return _tag("td", _MARKS.get(status, "?"), class_=status, title="; ".join(reasons))


def _differences_cell(node: Node) -> _Markup:
    summaries = [one["summary"] for one in node["differences"]]
    return _tag("td", "\u2260", class_="differs", title="; ".join(summaries)) if summaries else _tag("td")


def _acceptance_cell(node: Node, anchor: str) -> _Markup:
    if "acceptance" not in node:
        return _tag("td", _MARKS["absent"], class_="absent")
    status, reason = node["acceptance"]["status"], node["acceptance"]["reason"]
    return _tag("td", _tag("a", WORDS[status], href=f"#accepted-{anchor}"), class_=_HUES[status], title=reason)


def _versions(nodes: Sequence[Node]) -> _Markup:
    rows = []
    for part, by_version in (_fleet.versions(nodes) | _fleet.firmware(nodes)).items():
        for index, (version, names) in enumerate(by_version.items()):
            which = _hosts(names) if index or (len(by_version) > 1 and len(names) <= _OPEN_ROWS) else ""
            cells = (_tag("td", "" if index else part), _tag("td", version, class_="warning" if index else ""))
            rows.append(_tag("tr", *cells, _tag("td", f"{len(names):,}"), _tag("td", which, class_="dim")))
    return _table(("Part", "Version", "Nodes", "Which nodes, if versions differ"), rows)


def _layouts(nodes: Sequence[Node]) -> list[list[Node]]:
    by_name = {one["name"]: one for one in nodes if one["gpus"]}
    shapes = (
        (name, [one["nvswitches"], [[gpu[field] for field in _LAYOUT] for gpu in one["gpus"]]])
        for name, one in by_name.items()
    )
    return [[by_name[name] for name in names] for _unused, names in _alike(shapes)]


def _layout(number: int, alike: Sequence[Node]) -> _Markup:
    gpus, switches = alike[0]["gpus"], alike[0]["nvswitches"]
    places = {gpu["bus_id"]: f"GPU {index}" for index, gpu in enumerate(gpus)} | {"switch": "NVSwitch"}
    rows = []
    for index, gpu in enumerate(gpus):
        links = (
            f"{n} down" if peer == "down" else f"{n} to {places.get(peer, peer)}" for peer, n in gpu["nvlinks"].items()
        )
        memory = gpu["memory_mib"] and f"{gpu['memory_mib'] / 1024:.0f} GiB"
        device = None if gpu["minor"] is None else f"/dev/nvidia{gpu['minor']}"
        linked = ", ".join(links) or "none" if gpu["responding"] else "not known: it gave no answer"
        model = gpu["model"] or f"10de:{gpu['device_id']}"
        rows.append(
            _row("td", (index, gpu["bus_id"], model, memory, device, gpu["numa_node"], ", ".join(gpu["mig"]), linked))
        )
    models = " and ".join(dict.fromkeys(gpu["model"] or f"10de:{gpu['device_id']}" for gpu in gpus))
    with_switches = f", {len(switches)} NVSwitches" if switches else ""
    title = f"{len(gpus)} \u00d7 {models}{with_switches}: {_counted(len(alike), 'node')}"
    table = _table(("GPU", "Bus", "Model", "Memory", "Device", "NUMA", "MIG", "NVLinks"), rows)
    names = _tag("p", _hosts([one["name"] for one in alike]), class_="dim")
    details = table if number <= _SHOWN_CASES else _tag("details", _tag("summary", "Its GPUs"), table)
    return _tag("section", _tag("h3", title), names, details, id=f"layout{number}")
