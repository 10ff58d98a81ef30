"""One node's report: what the checks say, with the echoes of a fault left out. docs/doctor.md has its format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypedDict

from .._base import printable
from .._rdma.api import Rdma
from .._system import rdma_rules
from .._system.check_rules import ERROR, Absent, Check, Finding, Probe, Remark, Unchecked
from .._system.fact_types import RailFacts
from .._system.seen_rules import Bus, Card, Seen
from .severity_rules import as_the_site_rates

FORMAT = 1


class ReportedFinding(TypedDict):
    id: str
    check: str
    severity: str
    summary: str
    evidence: list[str]
    fix: str
    cured_by: str | None
    gpus: list[str]
    xids: list[str]


class _Optional(TypedDict, total=False):
    waited: float
    rails: list[RailFacts]  # where the check rdma has looked


class Report(_Optional):
    host: str
    format: int
    status: str
    usable: bool
    findings: list[ReportedFinding]
    unchecked: list[dict[str, str]]
    checks: dict[str, str]
    versions: dict[str, str]
    gpus: list[dict[str, Any]]
    nvswitches: list[str]


class TroubleKind(Enum):
    HUNG = "hung"
    UNREADABLE = "unreadable"
    NOT_TRIED = "not tried"


class Trouble(NamedTuple):
    """What stands in place of a probe's answer."""

    kind: TroubleKind
    text: str


def errors(report: Report) -> list[ReportedFinding]:
    return [finding for finding in report["findings"] if finding["severity"] == ERROR.value]


def build(host: str, seen: Seen, troubles: Mapping[Probe, Trouble], checks: Sequence[Check]) -> Report:
    findings: list[Finding] = []
    unchecked: list[dict[str, str]] = []
    statuses: dict[str, str] = {}
    for name, remarks in _judge_all(seen, troubles, checks).items():
        own = [as_the_site_rates(one, seen.request.severity) for one in remarks if isinstance(one, Finding)]
        counted = [one for one in own if not _is_ignored(one, seen)]
        reasons = [one.reason for one in remarks if isinstance(one, Unchecked)]
        reasons += [f"{one.id} is ignored" for one in own if _is_ignored(one, seen)]
        findings += counted
        unchecked += [{"check": name, "reason": printable.line(reason)} for reason in reasons]
        if counted or reasons:
            statuses[name] = _worst(counted) or "unchecked"
        else:
            statuses[name] = "absent" if remarks else "ok"
    findings = _in_order(findings)
    bus = seen.get(Bus)
    answers = {gpu["bus_id"]: gpu for gpu in seen.nvml.gpus}
    report: Report = {
        "host": host,
        "format": FORMAT,
        "status": _worst(findings) or ("ok" if bus and bus.gpus else "no_gpu"),
        "usable": bool(bus and seen.cards) and _worst(findings) != ERROR.value,
        "findings": [reported(finding) for finding in findings],
        "unchecked": unchecked,
        "checks": statuses,
        "versions": _versions(seen, checks) if bus else {},
        "gpus": [_gpu(gpu, answers.get(gpu.bus_id, {})) for gpu in bus.gpus] if bus else [],
        "nvswitches": list(bus.nvswitches) if bus else [],
    }
    if (rdma := seen.get(Rdma)) or statuses.get("rdma") == "absent":
        report["rails"] = rdma_rules.as_facts(rdma.network)["rails"] if rdma else []
    return report


def _in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Put errors first. Those that rest on the kernel's log trade places, so that they stand in its order."""
    ranked = sorted(findings, key=lambda finding: finding.severity.rank)
    logged = iter(sorted((one for one in ranked if one.place), key=lambda one: (one.severity.rank, one.place)))
    return [next(logged) if one.place else one for one in ranked]


def _judge_all(seen: Seen, troubles: Mapping[Probe, Trouble], checks: Sequence[Check]) -> dict[str, list[Remark]]:
    remarks: dict[str, list[Remark]] = {}
    blockers: dict[str, str] = {}  # why the checks that follow from each cannot be made
    bus = seen.get(Bus)
    for check in checks:
        failures = [troubles[probe] for probe in check.probes if probe in troubles]
        blocker = next((blockers[cause] for cause in check.causes if cause in blockers), None)
        if not bus and not failures:
            remarks[check.name] = [Unchecked("the PCI bus could not be read")]
        elif bus and check.needs_gpus and not seen.cards:
            remarks[check.name] = [Absent()]
        elif blocker:
            remarks[check.name] = [Unchecked(blocker)]
            blockers[check.name] = blocker
        else:
            remarks[check.name] = [_troubled(check, trouble) for trouble in failures] or _judge(check, seen)
            causes = [one.id for one in remarks[check.name] if isinstance(one, Finding) and _blocks(one, check, seen)]
            if causes:
                blockers[check.name] = f"it follows from {causes[0]}"
            elif failures:
                blockers[check.name] = f"it needs the check {check.name}"
    return remarks


def _judge(check: Check, seen: Seen) -> list[Remark]:
    try:
        return list(check.judge(seen))
    except Exception as error:  # values from a garbled file, which must not cost the other checks
        return [_troubled(check, Trouble(TroubleKind.UNREADABLE, f"{type(error).__name__}: {error}"))]


def _troubled(check: Check, trouble: Trouble) -> Remark:
    if trouble.kind is TroubleKind.NOT_TRIED:
        return Unchecked(trouble.text)
    if trouble.kind is TroubleKind.HUNG:
        fix = "Look for a stuck process or mount with `ps -eo stat,wchan,args | grep ^D`. A hung driver needs a reboot."
        return Finding(f"{check.name}.hung", check.if_hung, trouble.text, ["the time limit has passed"], fix)
    summary = f"the check {check.name} met something that it cannot read"
    fix = "Correct the file or program that the evidence names, and run the doctor again."
    return Finding(f"{check.name}.unreadable", check.if_unreadable, summary, [trouble.text], fix)


def _is_ignored(finding: Finding, seen: Seen) -> bool:
    return finding.id in seen.request.ignore or finding.id.partition(".")[0] in seen.request.ignore


def _blocks(finding: Finding, check: Check, seen: Seen) -> bool:
    """Say whether it stops the checks that follow. An error that the site lets pass does so only if no driver works."""
    bus = seen.get(Bus)
    leaves_no_driver = finding.id.partition(".")[2] in check.blocks_if_ignored or not (bus and bus.loaded)
    stands = as_the_site_rates(finding, seen.request.severity).severity is ERROR and not _is_ignored(finding, seen)
    return finding.severity is ERROR and (leaves_no_driver or stands)


def _worst(findings: Sequence[Finding]) -> str | None:
    return min(findings, key=lambda finding: finding.severity.rank).severity.value if findings else None


def reported(finding: Finding) -> ReportedFinding:
    return {
        "id": finding.id,
        "check": finding.id.partition(".")[0],
        "severity": finding.severity.value,
        "summary": printable.line(finding.summary),
        "evidence": [printable.line(text) for text in finding.evidence if text],
        "fix": printable.line(finding.fix),
        "cured_by": finding.cured_by,
        "gpus": list(finding.gpus),
        "xids": list(finding.xids),
    }


def _versions(seen: Seen, checks: Sequence[Check]) -> dict[str, str]:
    bus = seen[Bus]
    found: dict[str, str | None] = {"kernel": bus.kernel}
    if bus.loaded:
        found |= {"driver": bus.loaded.version, "modules": bus.loaded.modules, "cuda": seen.nvml.cuda_version}
    for check in checks:
        for probe in check.probes:
            if probe.version_of and (answer := seen.get(probe.answer_type)):
                found[probe.version_of] = answer.version
    found |= {name: engine["version"] for name, engine in seen.programs.items()}
    return {name: version for name, version in found.items() if version}


def _gpu(gpu: Card, answer: Mapping[str, Any]) -> dict[str, Any]:
    health = answer.get("health", {})
    asleep = (answer.get("readings") or {}).get("links_asleep", [])
    return {
        "bus_id": gpu.bus_id,
        "device_id": gpu.device_id,
        "numa_node": gpu.numa_node,
        "kernel_driver": gpu.kernel_driver,
        "responding": bool(answer.get("uuid") if health.get("refusal") else answer),
        "model": answer.get("model") or gpu.model,
        "minor": gpu.minor if answer.get("minor") is None else answer["minor"],
        "uuid": answer.get("uuid"),
        "memory_mib": answer.get("memory_mib"),
        "mig": [instance["profile"] for instance in (answer.get("mig") or {}).get("instances", [])],
        "nvlinks": dict(Counter(_peer(link, asleep) for link in answer.get("nvlinks", []))),
        "mig_enabled": (answer.get("mig") or {}).get("enabled"),
        "index": answer.get("index"),
        "serial": answer.get("serial"),
        "vbios": answer.get("vbios_version"),
        "inforom": answer.get("inforom"),
        **{name: health.get(name) for name in ("ecc", "pcie_width", "pcie_max_width")},
    }


def _peer(link: Mapping[str, Any], asleep: Sequence[int]) -> str:
    if not link["active"] and link["link"] not in asleep:
        return "down"
    return link["peer_bus_id" if link["peer"] == "gpu" else "peer"] or "other"
