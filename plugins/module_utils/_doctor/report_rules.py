"""One node's report: the checks in the order of cause and effect, with the echoes of a fault left out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from .._base import printable
from .._base.errors import GpufleetError
from .._driver import checks as driver
from .._driver import gpu_checks
from .._engines import checks as engines
from .._slurm import checks as slurm
from .._system.finding_rules import ERROR, WARNING, Absent, Finding, Judgement, Seen, Unchecked, answered, cards
from .._toolkit import checks as toolkit
from . import checks as proofs

FORMAT = 1


class Check(NamedTuple):
    judge: Callable[[Seen], Judgement]
    probes: tuple[str, ...]  # whose answers it cannot do without
    causes: tuple[str, ...] = ()  # the checks whose errors it would only echo
    trouble: str = ERROR  # what it is when a probe hangs


CHECKS = {
    "pci": Check(driver.pci, ("bus",)),
    "module": Check(driver.module, (), ("pci",)),
    "versions": Check(driver.libraries, (), ("module",)),
    "gpus": Check(gpu_checks.health, ("nvml",), ("versions",)),
    "devices": Check(gpu_checks.device_files, (), ("gpus",)),
    "fabric": Check(gpu_checks.fabric, ("fabric",), ("gpus",)),
    "toolkit": Check(toolkit.installation, ("toolkit",)),
    "cdi": Check(toolkit.cdi, ("cdi",), ("devices", "toolkit")),
    "engines": Check(engines.effective_config, ("programs", "docker", "cri"), ("toolkit",)),
    "cgroups": Check(engines.cgroups, ("cgroups",), trouble=WARNING),
    "sources": Check(toolkit.sources, ("sources",), trouble=WARNING),
    "slurm": Check(slurm.node, ("slurm",), ("devices",), trouble=WARNING),
    "cuda": Check(proofs.cuda, ("cuda",), ("devices", "fabric")),
    "container": Check(proofs.container, ("container",), ("cdi", "engines", "cgroups")),
}
_FAULTS = {
    "pci": "missing other_driver passthrough unused",
    "module": "not_installed not_built not_loaded rejected wrong_branch wrong_flavour next_kernel",
    "versions": "mismatch no_library reboot_pending",
    "gpus": "lost nvml_error mig_empty ecc xid",
    "devices": "missing no_uvm wrong_number restricted",
    "fabric": "missing version down not_ready",
    "toolkit": "missing rejected wrong_path wrong_mode ignores_request old",
    "cdi": "conflict missing stale_path wrong_number too_new no_uvm incomplete",
    "engines": "missing down no_runtime not_restarted not_default other_daemon",
    "cgroups": "revoked no_cgroups hidden reload_hazard",
    "sources": "duplicate",
    "slurm": "gpu_count gpu_type no_device no_nvml affinity no_gres unconstrained drained invalid no_script no_switch "
    "down left_drained",
    "cuda": "failed",
    "container": "failed",
}
IDS = {f"{check}.{fault}" for check, faults in _FAULTS.items() for fault in f"{faults} hung unreadable".split()}
_WITHOUT_GPUS = ("pci", "slurm")
_VERSIONS = ("kernel", "driver", "modules", "cuda", "fabric_manager", "toolkit", "slurm")


class Trouble(NamedTuple):
    """In place of a probe's answer."""

    kind: str  # hung, denied, skipped or unreadable
    text: str


def check_ignored(ignore: Collection[str]) -> None:
    for entry in ignore:
        if entry not in CHECKS and entry not in IDS:
            raise GpufleetError(f"{entry} is no check or finding to ignore. The checks are: {', '.join(CHECKS)}.")


def build(
    seen: Seen, troubles: Mapping[str, Trouble], names: Collection[str], ignore: Collection[str]
) -> dict[str, Any]:
    findings: list[Finding] = []
    checks: dict[str, str] = {}
    unchecked: list[dict[str, str]] = []
    blockers: dict[str, str] = {}  # why the checks that follow from each cannot be made
    for name in (name for name in CHECKS if name in names):
        blocker = next((blockers[cause] for cause in CHECKS[name].causes if cause in blockers), None)
        if "bus" in troubles and name != "pci":
            blocker = "the PCI bus could not be read"
        if "bus" in seen and not cards(seen) and name not in _WITHOUT_GPUS:
            said, blocker = list[Any]([Absent()]), None
        else:
            said = [Unchecked(blocker)] if blocker else _judged(name, seen, troubles)
        blocking = (one.id for one in said if isinstance(one, Finding) and _blocks(one))
        cause = next((one for one in blocking if not {name, one} & {*ignore} or _leaves_no_driver(one, seen)), None)
        if blocker or cause or any(probe in troubles for probe in CHECKS[name].probes):
            blockers[name] = blocker or (f"it follows from {cause}" if cause else f"it needs the check {name}")
        own = [one for one in said if isinstance(one, Finding)]
        said += [Unchecked(f"{one.id} is ignored") for one in own if {name, one.id} & {*ignore}]
        own = [one for one in own if not {name, one.id} & {*ignore}]
        findings += own
        unchecked += [
            {"check": name, "reason": printable.line(one.reason)} for one in said if isinstance(one, Unchecked)
        ]
        checks[name] = _status(own, said)
    findings.sort(key=lambda finding: finding.severity != ERROR)
    has_gpus = bool(seen.get("bus", {}).get("gpus"))
    return {
        "format": FORMAT,
        "status": findings[0].severity if findings else "ok" if has_gpus else "no_gpu",
        "usable": "bus" in seen and bool(cards(seen)) and not (findings and findings[0].severity == ERROR),
        "findings": list(map(_as_data, findings)),
        "unchecked": unchecked,
        "checks": checks,
        **_inventory(seen),
    }


def errors(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [finding for finding in report["findings"] if finding["severity"] == ERROR]


def _blocks(finding: Finding) -> bool:
    return finding.severity == ERROR


def _leaves_no_driver(error: str, seen: Seen) -> bool:
    """Even if it is ignored, there is then nothing for the later checks to look at."""
    return error.startswith(("versions.", "devices.missing")) or not seen.get("bus", {}).get("loaded")


def _judged(name: str, seen: Seen, troubles: Mapping[str, Trouble]) -> list[Any]:
    check = CHECKS[name]
    if failed := [troubles[probe] for probe in check.probes if probe in troubles]:
        return [_troubled(name, trouble) for trouble in failed]
    try:
        return list(check.judge(seen))
    except Exception as error:  # values from a garbled file, which must not cost the other checks
        return [_troubled(name, Trouble("unreadable", f"{type(error).__name__}: {error}"))]


def _troubled(name: str, trouble: Trouble) -> Finding | Unchecked:
    if trouble.kind in ("denied", "skipped"):
        return Unchecked("it needs root: " * (trouble.kind == "denied") + trouble.text)
    if trouble.kind == "hung":
        fix = "Look for a stuck process or mount with `ps -eo stat,wchan,args | grep ^D`. A hung driver needs a reboot."
        return Finding(f"{name}.hung", CHECKS[name].trouble, trouble.text, ["the time limit has passed"], fix)
    summary = f"the check {name} met something that it cannot read"
    severity = ERROR if name in ("pci", "gpus") else WARNING  # without these, nothing shows a GPU to be there
    return Finding(f"{name}.unreadable", severity, summary, [trouble.text], "Correct what it names.")


def _status(own: list[Finding], said: list[Any]) -> str:
    if own:
        return ERROR if any(map(_blocks, own)) else WARNING
    if any(isinstance(one, Unchecked) for one in said):
        return "unchecked"
    return "absent" if said else "ok"


def _as_data(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "check": finding.id.partition(".")[0],
        "severity": finding.severity,
        "summary": printable.line(finding.summary),
        "evidence": [printable.line(text) for text in finding.evidence if text],
        "fix": printable.line(finding.fix),
        "cured_by": finding.cured_by or None,
    }


def _inventory(seen: Seen) -> dict[str, Any]:
    bus, by_address = seen.get("bus", {}), {gpu["bus_id"]: gpu for gpu in answered(seen)}
    loaded = bus.get("loaded") or {}
    values = (
        bus.get("kernel"),
        loaded.get("version"),
        loaded.get("modules"),
        seen.get("nvml", {}).get("cuda_version"),
        *(seen.get(probe, {}).get("version") for probe in ("fabric", "toolkit", "slurm")),
    )
    programs = {name: engine["version"] for name, engine in seen.get("programs", {}).items()}
    return {
        "versions": {name: value for name, value in {**dict(zip(_VERSIONS, values)), **programs}.items() if value},
        "gpus": [_gpu(gpu, by_address.get(gpu["bus_id"], {})) for gpu in bus.get("gpus", [])],
        "nvswitches": bus.get("nvswitches", []),
    }


def _gpu(gpu: Mapping[str, Any], answer: Mapping[str, Any]) -> dict[str, Any]:
    links: dict[str, int] = {}
    for link in answer.get("nvlinks", []):
        peer = "down" if not link["active"] else link["peer_bus_id"] if link["peer"] == "gpu" else link["peer"]
        links[peer or "other"] = links.get(peer or "other", 0) + 1
    return {
        **{name: gpu[name] for name in ("bus_id", "device_id", "numa_node", "kernel_driver")},
        "responding": bool(answer),
        **{name: answer.get(name, gpu.get(name)) for name in ("model", "minor", "uuid", "memory_mib")},
        "mig": [instance["profile"] for instance in (answer.get("mig") or {}).get("instances", [])],
        "nvlinks": links,
    }
