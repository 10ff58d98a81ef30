"""One node's report, as text for a terminal and for Prometheus."""

from __future__ import annotations

from collections.abc import Mapping

from .report_rules import Report, ReportedFinding, errors


def headline(finding: ReportedFinding) -> str:
    return f"{finding['id']}: {finding['summary']}"


def explained(finding: ReportedFinding) -> list[str]:
    evidence = (f"    {text}" for text in finding["evidence"])
    return [f"{finding['severity'].upper()} {headline(finding)}", *evidence, f"  Fix: {finding['fix']}"]


def terminal(report: Report) -> str:
    lines = [line for finding in report["findings"] for line in (*explained(finding), "")]
    by_reason: dict[str, list[str]] = {}
    for entry in report["unchecked"]:
        by_reason.setdefault(entry["reason"], []).append(entry["check"])
    lines += [f"Not checked ({', '.join(names)}): {reason}" for reason, names in by_reason.items()]
    if passed := [name for name, status in report["checks"].items() if status == "ok"]:
        lines.append(f"Passed: {', '.join(passed)}")
    if report["usable"]:
        driver = report["versions"].get("driver")
        lines.append(f"No error was found on {len(report['gpus'])} GPUs, with driver {driver}.")
    elif found := errors(report):
        lines.append(f"NOT USABLE. The first cause is {found[0]['id']}.")
    else:
        lines.append("This node has no NVIDIA GPU of its own on the PCI bus.")
    return "\n".join(lines)


def metrics(report: Report, now: float) -> str:
    """Give the report in the text format that node_exporter's textfile collector reads."""
    findings = {(finding["id"], finding["severity"]) for finding in report["findings"]}
    families: dict[str, tuple[str, list[tuple[Mapping[str, str], int]]]] = {
        "usable": ("1 if the node has GPUs and no error", [({}, report["usable"])]),
        "gpus": ("GPUs on the PCI bus", [({}, len(report["gpus"]))]),
        "gpus_responding": ("GPUs that answer NVML", [({}, sum(gpu["responding"] for gpu in report["gpus"]))]),
        "finding": ("1 for each finding", [({"id": name, "severity": level}, 1) for name, level in sorted(findings)]),
        "check": ("1 for each check's status", [({"check": n, "status": s}, 1) for n, s in report["checks"].items()]),
        "version_info": ("1 for each version", [({"part": n, "version": v}, 1) for n, v in report["versions"].items()]),
        "checked_timestamp_seconds": ("When the node was checked", [({}, int(now))]),
    }
    lines = []
    for name, (meaning, samples) in families.items():
        lines += [f"# HELP gpufleet_{name} {meaning}.", f"# TYPE gpufleet_{name} gauge"]
        lines += [f"gpufleet_{name}{_labels(labels)} {int(value)}" for labels, value in samples]
    return "\n".join(lines) + "\n"


def _labels(labels: Mapping[str, str]) -> str:
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n"}
    pairs = ",".join(f'{name}="{value.translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
