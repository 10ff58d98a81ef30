"""The doctor's reports of many nodes, as one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..module_utils._base import printable
from ..module_utils._base.errors import GpufleetError
from ..module_utils._editors import hostlist
from . import _fleet_acceptance, _fleet_differences

FORMAT = 1
STATUSES = ("error", "unreachable", "failed", "warning", "ok", "no_gpu")  # the worst first
UNANSWERED = ("unreachable", "failed")
_SHOWN_FAULTS = 10
Node = dict[str, Any]
_EMPTY: Node = {
    "usable": False,
    "findings": [],
    "unchecked": [],
    "checks": {},
    "versions": {},
    "gpus": [],
    "nvswitches": [],
}


class Group(NamedTuple):
    """The nodes that have one finding, each with its own wording of it."""

    id: str
    severity: str
    cases: list[tuple[str, Mapping[str, Any]]]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _unused in self.cases))


def node(name: str, result: Mapping[str, Any] | None) -> Node:
    """Turn what the doctor's task gave for a host, with any `acceptance`, into its entry of the report."""
    entry = _as_examined(name, result or {})
    if result and result.get("acceptance") is not None:
        entry["acceptance"] = _fleet_acceptance.cleaned(result["acceptance"])
    return entry


def _as_examined(name: str, result: Mapping[str, Any]) -> Node:
    if "report" in result:
        fields = {key: value for key, value in result["report"].items() if key != "format"}
        return {"name": name, **fields, "problem": None}
    problem = f"{result.get('msg', '')} {result.get('module_stdout', '')} {result.get('module_stderr', '')}"
    status = "unreachable" if result.get("unreachable") else "failed"
    return {"name": name, "status": status, **_EMPTY, "problem": printable.line(problem) or "the doctor did not run"}


def selected(nodes: list[Node], expression: str) -> list[Node]:
    """Keep the nodes that the expression chooses, and those that gave no report, of which nothing can be told."""
    if not expression:
        return nodes
    try:
        import jmespath
    except ImportError as error:
        raise GpufleetError(
            "gpufleet_doctor_select needs jmespath on the Ansible controller. Run: pip install jmespath"
        ) from error
    try:
        if expression.lstrip().startswith("["):
            found = jmespath.search(expression, nodes) or []
        else:
            compiled = jmespath.compile(expression)
            found = [one for one in nodes if one["problem"] is None and _is_true(compiled.search(one))]
    except (jmespath.exceptions.JMESPathError, TypeError) as error:
        raise GpufleetError(f"gpufleet_doctor_select cannot be used. Correct it: {error}") from error
    entries = found if isinstance(found, list) else [found]
    names = [one.get("name") if isinstance(one, dict) else one for one in entries]
    if not all(isinstance(name, str) for name in names):
        raise GpufleetError(
            "gpufleet_doctor_select gives neither nodes nor names. Write it as a condition on one node, such as "
            "status == 'error'."
        )
    kept = set(names)
    return [one for one in nodes if one["name"] in kept or one["status"] in UNANSWERED]


def _is_true(value: Any) -> bool:
    return bool(value) or (value == 0 and value is not False)  # in JMESPath, zero is true


def report(nodes: list[Node], expression: str, time: str, fabric: Mapping[str, Any] | None = None) -> dict[str, Any]:
    differences = _fleet_differences.find(nodes)  # among all, and so that a selection can ask for them
    nodes = [{**one, "differences": differences.get(one["name"], [])} for one in nodes]
    if fabric:
        cabling: dict[str, list[Any]] = {host: [] for group in fabric["groups"] for host in group["hosts"]}
        for fault in (one for one in fabric["faults"] if one["host"]):
            cabling.setdefault(fault["host"], []).append(fault)
        nodes = [{**one, "cabling": cabling[one["name"]]} if one["name"] in cabling else one for one in nodes]
    chosen = {one["name"]: one for one in selected(nodes, expression)}
    acceptances = Counter(one["acceptance"]["status"] for one in chosen.values() if "acceptance" in one)
    counts = Counter(one["status"] for one in chosen.values())
    return {
        "format": FORMAT,
        "time": time,
        "select": expression or None,
        "left_out": len(nodes) - len(chosen),
        "counts": {status: counts[status] for status in STATUSES},
        "acceptance_counts": {status: acceptances[status] for status in _fleet_acceptance.STATUSES},
        "nodes": [chosen[name] for name in hostlist.in_order(chosen)],
        **({"fabric": fabric} if fabric else {}),
    }


def groups(nodes: Iterable[Node]) -> list[Group]:
    found: dict[tuple[str, str], Group] = {}
    for one in nodes:
        for finding in one["findings"]:
            key = finding["id"], finding["severity"]
            found.setdefault(key, Group(*key, [])).cases.append((one["name"], finding))
    return sorted(found.values(), key=lambda group: (group.severity != "error", -len(group.cases), group.id))


def differing(nodes: Iterable[Node]) -> dict[str, list[tuple[str, Mapping[str, Any]]]]:
    """List the nodes' names with their differences, by trait."""
    found: dict[str, list[tuple[str, Mapping[str, Any]]]] = {trait: [] for trait in _fleet_differences.HEADINGS}
    for one in nodes:
        for difference in one["differences"]:
            found[difference["trait"]].append((one["name"], difference))
    return {trait: cases for trait, cases in found.items() if cases}


def is_unaccepted(one: Node) -> bool:
    return "acceptance" in one and one["acceptance"]["status"] != _fleet_acceptance.PASSED


def unchecked(nodes: Iterable[Node]) -> dict[str, list[str]]:
    """List the nodes by check and reason. What waits on an error is left out, as that error is shown."""
    found: dict[str, list[str]] = {}
    for one in nodes:
        for entry in one["unchecked"]:
            if not entry["reason"].startswith("it follows from"):
                found.setdefault(f"{entry['check']}: {entry['reason']}", []).append(one["name"])
    return found


def versions(nodes: Iterable[Node]) -> dict[str, dict[str, list[str]]]:
    """List the GPU nodes that have each version of each part, the commonest version first."""
    found: dict[str, dict[str, list[str]]] = {}
    for one in (one for one in nodes if one["gpus"]):
        for part, version in one["versions"].items():
            found.setdefault(part, {}).setdefault(printable.line(version), []).append(one["name"])
    return _commonest_first(found)


def firmware(nodes: Iterable[Node]) -> dict[str, dict[str, list[str]]]:
    """List the same of each GPU model's firmware. A node whose GPUs have two versions is under both."""
    found: dict[str, dict[str, list[str]]] = {}
    for one in nodes:
        for field, part in (("vbios", "VBIOS"), ("inforom", "InfoROM")):
            for model, version in dict.fromkeys((gpu["model"], gpu.get(field)) for gpu in one["gpus"]):
                if model and version:
                    found.setdefault(f"{part} of {model}", {}).setdefault(version, []).append(one["name"])
    return _commonest_first(found)


def _commonest_first(found: dict[str, dict[str, list[str]]]) -> dict[str, dict[str, list[str]]]:
    return {part: dict(sorted(by.items(), key=lambda item: -len(item[1]))) for part, by in found.items()}


def folded(names: Sequence[str], limit: int = 300) -> str:
    return printable.line(hostlist.fold(names), limit)


def tally(fleet: Mapping[str, Any]) -> str:
    counts = ", ".join(
        f"{count} {status.replace('no_gpu', 'without a GPU')}" for status, count in fleet["counts"].items() if count
    )
    left_out = f" ({fleet['left_out']} more were not selected)" if fleet["left_out"] else ""
    return f"{len(fleet['nodes'])} nodes{left_out}: {counts or 'none'}"


def tallies(fleet: Mapping[str, Any]) -> list[str]:
    counts = [f"{n} {_fleet_acceptance.WORDS[status]}" for status, n in fleet["acceptance_counts"].items() if n]
    return [tally(fleet), f"Acceptance: {', '.join(counts)}"] if counts else [tally(fleet)]


def summary(fleet: Mapping[str, Any]) -> list[str]:
    nodes = fleet["nodes"]
    lines = tallies(fleet)
    for status in UNANSWERED:
        if silent := [one for one in nodes if one["status"] == status]:
            names = [one["name"] for one in silent]
            lines.append(f"{status.upper()} {folded(names)}. {names[0]}: {silent[0]['problem']}")
    for group in groups(nodes):
        name, first = group.cases[0]
        example = f"as on {name}, where " if len(group.names) > 1 else ""
        heading = f"{group.severity.upper()} {group.id} on {folded(group.names)}"
        lines.append(f"{heading}: {example}{first['summary']}. Fix: {first['fix']}")
    for cases in differing(nodes).values():
        names = list(dict.fromkeys(name for name, _unused in cases))
        example = f"as on {names[0]}, " if len(names) > 1 else ""
        lines.append(f"DIFFERS {folded(names)}: {example}{cases[0][1]['summary']}")
    return lines + remarks(nodes) + fabric_lines(fleet, with_hosts=True)


def fault_line(fault: Mapping[str, Any]) -> str:
    return printable.line(f"cabling {fault['severity']}: {fault['summary']} Fix: {fault['fix']}")


def fabric_tally(fabric: Mapping[str, Any]) -> str:
    if not fabric["readers"]:
        return "Fabric: not read"
    hosts = sum(len(group["hosts"]) for group in fabric["groups"])
    sizes = f"{hosts:,} nodes in {len(fabric['groups']):,} groups, {fabric['switches']:,} switches"
    faults = f"{len(fabric['faults']):,} of {fabric['links']:,} links" if fabric["faults"] else "no link"
    extent = " in part" if fabric["problems"] else ""
    return f"Fabric, as read{extent} on {folded(fabric['readers'])}: {sizes}, {faults} at fault"


def fabric_lines(fleet: Mapping[str, Any], *, with_hosts: bool) -> list[str]:
    """Sum the fabric up, with the first faults. Without `with_hosts`, with those that are under no host."""
    if not (fabric := fleet.get("fabric")):
        return []
    faults = [one for node in fleet["nodes"] for one in node.get("cabling", ())] if with_hosts else []
    faults += [one for one in fabric["faults"] if not one["host"]]
    lines = [fabric_tally(fabric), *map(printable.line, [*fabric["problems"], *fabric["doubts"]])]
    lines += map(fault_line, faults[:_SHOWN_FAULTS])
    if len(faults) > _SHOWN_FAULTS:
        lines.append(f"doctor.json has {len(faults) - _SHOWN_FAULTS:,} more faults of the cabling")
    return lines


def remarks(nodes: list[Node]) -> list[str]:
    """Say what was not checked, and where versions differ."""
    lines = [f"Not checked on {folded(names)}, {reason}" for reason, names in unchecked(nodes).items()]
    for part, by_version in versions(nodes).items():
        if len(by_version) > 1:
            counts = ", ".join(f"{version} on {len(names)}" for version, names in by_version.items())
            lines.append(f"Version skew in {part}: {counts}")
    return lines
