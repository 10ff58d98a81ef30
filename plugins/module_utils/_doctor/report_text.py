"""One node's report, as text for a terminal."""

from __future__ import annotations

from typing import Any, cast

from .report_rules import Report, ReportedFinding, errors


class JobReport(Report, total=False):
    job: dict[str, Any]  # where a job or a shell was asked about. docs/jobs.md has its fields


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
    if report["checks"].get("advisories") == "ok" and (date := report["versions"].get("bulletins")):
        lines.append(f"Security bulletins are known up to {date}.")
    return "\n".join([*lines, *_last_lines(cast(JobReport, report))])


def _last_lines(report: JobReport) -> list[str]:
    """End with the answer to the user's question: the node's fault, or else what the job sees."""
    of_job = []
    causes = [finding["id"] for finding in report["findings"] if finding["check"] == "job"]
    if "job" in report:
        of_job.append(report["job"]["summary"] + (f" See {causes[0]}." if causes else ""))
    if found := [error for error in errors(report) if error["check"] != "job" or not of_job]:
        whose = " The node itself has a fault." if of_job else ""
        return [*of_job, f"NOT USABLE.{whose} The first cause is {found[0]['id']}."]
    if of_job and (causes or not report["usable"]):
        return of_job
    if report["usable"]:
        driver = report["versions"].get("driver")
        up = sum(rail["state"] == "ACTIVE" for rail in report.get("rails", ()))
        rails = f" and {up} rail{'s' * (up > 1)}" if up else ""
        return [f"No error was found on {len(report['gpus'])} GPUs{rails}, with driver {driver}.", *of_job]
    return ["This node has no NVIDIA GPU of its own on the PCI bus."]
