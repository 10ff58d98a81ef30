"""The fleet's report as JUnit XML: a suite for each node, and a case for each check. Only errors fail."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ..module_utils._base import printable
from ..module_utils._doctor import report_text

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(fleet: Mapping[str, Any]) -> str:
    """Write suite by suite, since the garbage collector would walk one tree of the whole fleet over and over."""
    texts, totals = [], dict.fromkeys(_COUNTED, 0)
    for node in fleet["nodes"]:
        suite = _suite(node, fleet["time"])
        for attribute, tag in _COUNTED.items():
            count = len(list(suite.iter(tag)))
            suite.set(attribute, str(count))
            totals[attribute] += count
        texts.append(ElementTree.tostring(suite, encoding="unicode"))
    counts = " ".join(f'{attribute}="{count}"' for attribute, count in totals.items())
    return f'<testsuites name="gpufleet doctor" {counts}>{"".join(texts)}</testsuites>\n'


def _suite(node: Mapping[str, Any], time: str) -> Element:
    name = printable.line(node["name"])
    suite = Element("testsuite", name=name, timestamp=time.removesuffix("Z"))
    if node["problem"] is not None:
        case = SubElement(suite, "testcase", classname=name, name="report")
        SubElement(case, "error", type=node["status"], message=node["problem"])
    for check, status in node["checks"].items():
        if status != "absent" or check == "pci":
            _fill(SubElement(suite, "testcase", classname=name, name=check), node, check, status)
    return suite


def _fill(case: Element, node: Mapping[str, Any], check: str, status: str) -> None:
    own = [finding for finding in node["findings"] if finding["check"] == check]
    text = "\n".join(printable.line(line) for finding in own for line in report_text.explained(finding))
    if status == "error":
        SubElement(case, "failure", type=own[0]["id"], message=printable.line(own[0]["summary"])).text = text
    elif status == "warning":
        SubElement(case, "system-out").text = text
    elif status != "ok":
        reasons = "; ".join(entry["reason"] for entry in node["unchecked"] if entry["check"] == check)
        SubElement(case, "skipped", message=printable.line(reasons or "the node has no GPU"))
