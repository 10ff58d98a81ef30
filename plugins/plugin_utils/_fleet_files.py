"""From the doctor's result for each host to the fleet's three reports and its summary."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..module_utils._base import collector, files, printable
from . import _fleet, _fleet_gpus, _fleet_junit, _fleet_page
from ._summary.account import Entry, Kind

if TYPE_CHECKING:
    from ._fleet_fabric import Cabling

_NAMES = "doctor.html, doctor.json and doctor.xml"


@collector.paused()
def publish(
    results: Mapping[str, Any], select: str, directory: str, *, is_preview: bool, cabling: Cabling | None = None
) -> dict[str, Any]:
    """Write the reports, unless `directory` is empty. Give their gist, and the nodes that are not usable."""
    # Through JSON, since Ansible has types of its own.
    nodes = [_fleet.node(name, json.loads(json.dumps(result, default=str))) for name, result in results.items()]
    fleet = _fleet.report(nodes, select, printable.moment(), cabling.data if cabling else None)
    written = []
    if directory:
        place = files.resolve(os.path.expanduser(directory))
        written.append(_write(fleet, cabling.drawing if cabling else "", place, is_preview=is_preview))
    bad = [one["name"] for one in fleet["nodes"] if one["status"] in ("error", *_fleet.UNANSWERED)]
    return {
        "summary": _fleet.summary(fleet) + written,
        "unusable": _fleet.folded(bad),
        "unaccepted": _fleet.folded([one["name"] for one in fleet["nodes"] if _fleet.is_unaccepted(one)]),
        "selected": [one["name"] for one in fleet["nodes"]],
        "entries": [*_entries(fleet), *(Entry("", Kind.OF_FLEET, line) for line in written)],
    }


def _write(fleet: dict[str, Any], drawing: str, directory: str, *, is_preview: bool) -> str:
    page = _fleet_page.render(fleet, drawing)
    texts = {"json": json.dumps(fleet) + "\n", "xml": _fleet_junit.render(fleet), "html": page}
    if is_preview:
        return f"Would write {_NAMES} in {directory}"
    files.make_directory(directory)
    with files.locked(directory):
        for ending, text in texts.items():
            files.replace(f"{directory}/doctor.{ending}", text.encode())
    return f"Wrote {_NAMES} in {directory}"


def _own_fault_line(host: str, fault: Mapping[str, Any]) -> str:
    """Leave the host's name out, since the summary puts it before the line."""
    from ..module_utils._cabling.api import fault_rules  # late, since few runs read the fabric

    return _fleet.fault_line({**fault, "summary": fault_rules.without_host(fault["summary"], host)})


def _entries(fleet: Mapping[str, Any]) -> Iterator[Entry]:
    for node in fleet["nodes"]:
        name = node["name"]
        if node["problem"] is not None:
            yield Entry(name, Kind.UNREACHABLE if node["status"] == "unreachable" else Kind.FAILURE, node["problem"])
        for finding in node["findings"]:
            gpus = _fleet_gpus.at_fault(node, finding)
            which = f". That is {_fleet_gpus.in_a_line(gpus)}" if any(gpu["serial"] for gpu in gpus) else ""
            text = f"{finding['id']}: {finding['summary']}{which}. Fix: {finding['fix']}"
            if finding["severity"] == "error":
                yield Entry(name, Kind.FAILURE, text)
            else:
                yield Entry(name, Kind.NOTICE, f"warning {text}")
        yield from (Entry(name, Kind.NOTICE, f"differs by {one['summary']}") for one in node["differences"])
        yield from (Entry(name, Kind.NOTICE, _own_fault_line(name, one)) for one in node.get("cabling", ()))
    lines = [*_fleet.tallies(fleet), *_fleet.remarks(fleet["nodes"]), *_fleet.fabric_lines(fleet, with_hosts=False)]
    yield from (Entry("", Kind.OF_FLEET, line) for line in lines)
