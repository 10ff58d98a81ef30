"""The doctor's checks of the GPUs themselves: whether each answers, its memory and its device files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._logs.api import gpu_rules, history_rules
from .._system import nvml
from .._system.check_rules import ERROR, WARNING, Check, Finding, Judgement, Probe, Unchecked, some
from .._system.fact_types import NvmlGpu
from .._system.seen_rules import Bus, Card, LogEvent, Nvml, Seen
from .checks import IN_CONTAINER

_UVM, _CONTROL = "/dev/nvidia-uvm", "/dev/nvidiactl"


def missing_files(seen: Seen) -> list[str]:
    """List the missing device files that NVML would create, and so hide the fault."""
    minors = [gpu.minor for gpu in seen.cards if gpu.kernel_driver]
    if None in minors:
        minors = list(range(len(minors)))
    needed = [_CONTROL, *(f"/dev/nvidia{minor}" for minor in minors)]
    return [path for path in needed if path not in seen[Bus].device_files]


def closed_cards(seen: Seen) -> list[Card]:
    """List the GPUs that this process may not open."""
    closed = {path for path, file in seen[Bus].device_files.items() if not file["may_open"]}
    if not closed:
        return []
    return [gpu for gpu in seen.cards if gpu.minor is None or closed & {_CONTROL, f"/dev/nvidia{gpu.minor}"}]


def _ask_nvml(seen: Seen) -> Nvml | None:
    if not seen[Bus].loaded or missing_files(seen):
        return None
    return Nvml(**nvml.query(with_health=True))


def _judge_gpus(seen: Seen) -> Judgement:
    bus = seen[Bus]
    if bus.driver_in_container:
        yield IN_CONTAINER
        return
    answers = {gpu["bus_id"]: gpu for gpu in seen.nvml.gpus}
    events = bus.log.events if bus.log else ()
    if lost := dict(_signs_of_loss(seen, answers, events)):
        yield gpu_rules.loss(f"{len(lost)} of {len(seen.cards)} GPUs do not answer", lost, events)
        return
    if closed := closed_cards(seen):
        yield Unchecked(f"this login may not open {len(closed)} of the GPUs")
    elif not seen.get(Nvml):
        yield Unchecked("NVML was not asked, since it would create the missing device files")
    elif seen.nvml.error is not None:
        yield Finding("gpus.nvml_error", ERROR, "NVML does not start", [seen.nvml.error], "See `dmesg`, and reboot.")
    words = {gpu.bus_id: _drivers_word(answers.get(gpu.bus_id)) for gpu in seen.cards}
    if not bus.log:
        yield Unchecked("Xid errors, since the kernel's log needs root")
    elif bus.log.has_wrapped and any(word.action is None for word in words.values()):
        yield Unchecked(f"older errors, {history_rules.HAS_WRAPPED}")
    found = (gpu_rules.judge(address, events, seen.request.severity, word) for address, word in words.items())
    yield from filter(None, found)
    for gpu in seen.cards:
        if answer := answers.get(gpu.bus_id):
            yield from (one._replace(gpus=[gpu.bus_id]) for one in _judge_answer(answer, bus.declared_mig))


def _drivers_word(answer: NvmlGpu | None) -> gpu_rules.DriversWord:
    if not answer:
        return gpu_rules.DriversWord()
    health = answer["health"]
    # A GPU that refuses calls until it is reset has said what it needs.
    action = health["recovery_action"] or (1 if health["refusal"] == "reset_required" else health["recovery_action"])
    return gpu_rules.DriversWord(action, health["uncorrected"])


def _signs_of_loss(seen: Seen, answers: Mapping[str, NvmlGpu], events: Sequence[LogEvent]) -> Iterator[tuple[str, str]]:
    for gpu in seen.cards:
        answer = answers.get(gpu.bus_id)
        if gpu.is_excluded or (answer and answer["health"]["refusal"] != "lost"):
            continue
        if sign := gpu_rules.sign_of_loss(gpu.bus_id, events):
            yield gpu.bus_id, sign.line
        elif answer:
            yield gpu.bus_id, "NVML says that the GPU is lost"
        elif not gpu.kernel_driver:
            yield gpu.bus_id, "the loaded module has not taken it"
        elif seen.get(Nvml) and seen.nvml.error is None and gpu not in closed_cards(seen):
            yield gpu.bus_id, "; ".join(["NVML does not list it", *seen.nvml.gpu_errors[:1]])


def _judge_answer(gpu: NvmlGpu, declared_mig: Sequence[Any]) -> Iterator[Finding]:
    address, memory = gpu["bus_id"], gpu["health"]
    if memory["remap_failed"]:
        summary = f"GPU {address} has faulty memory that it cannot set aside"
        yield Finding("gpus.ecc", ERROR, summary, ["row remapping has failed"], "Have the card replaced.")
    elif memory["uncorrected"] or memory["repair_pending"]:
        evidence = [f"{memory['uncorrected'] or 0} uncorrected errors since its last reset"]
        if memory["repair_pending"]:
            evidence.append("a repair waits for the next reset")
        fix = gpu_rules.RESET_IT.format(address)
        yield Finding("gpus.ecc", WARNING, f"GPU {address} has had memory errors", evidence, fix)
    if gpu["mig"] and gpu["mig"]["enabled"] and not gpu["mig"]["instances"]:
        severity = WARNING if _is_declared_empty(gpu, declared_mig) else ERROR
        summary = f"GPU {address} is in MIG mode and has no instances"
        fix = f"Create some with `nvidia-smi mig -cgi PROFILE -C`, or run `nvidia-smi -i {address} -mig 0`."
        yield Finding("gpus.mig_empty", severity, summary, ["instances do not survive a reboot"], fix)


def _is_declared_empty(gpu: NvmlGpu, entries: Sequence[Any]) -> bool:
    def names(devices: Any) -> set[str]:
        return {str(name).lower() for name in (devices if isinstance(devices, list) else [devices])}

    own = [entry for entry in entries if names(["all", gpu["index"], gpu["uuid"]]) & names(entry["devices"])]
    return bool(own and own[-1]["mig-enabled"] and not any((own[-1].get("mig-devices") or {}).values()))


def _judge_devices(seen: Seen) -> Judgement:
    bus = seen[Bus]
    files = bus.device_files
    at_boot = "The role nvidia_driver does that at each boot."
    if bus.driver_in_container:
        yield IN_CONTAINER
    elif missing := missing_files(seen):
        summary = "the GPUs' device files do not exist yet"
        yield Finding("devices.missing", ERROR, summary, some(missing), f"Run `nvidia-smi -L` as root. {at_boot}")
    elif _UVM not in files:
        summary = f"{_UVM} is missing, so CUDA fails in unprivileged containers"
        evidence = [f"the module nvidia_uvm is {'loaded' if bus.uvm_is_loaded else 'not loaded'}"]
        yield Finding("devices.no_uvm", ERROR, summary, evidence, f"Run `nvidia-modprobe -u -c 0`. {at_boot}")
    elif bus.uvm_major not in (None, files[_UVM]["major"]):
        evidence = [f"it has major {files[_UVM]['major']}, and /proc/devices says {bus.uvm_major}"]
        fix = f"Remove {_UVM}, and run `nvidia-modprobe -u -c 0`."
        yield Finding("devices.wrong_number", ERROR, f"{_UVM} is left from an earlier load", evidence, fix)
    elif private := [path for path, file in files.items() if not file["is_public"]]:
        evidence = some(f"{path} is not readable and writable by all" for path in private)
        fix = (
            "Put users into the files' group, or run `chmod 666` on the files. If the mode comes back at a boot, set "
            "NVreg_DeviceFileMode=0666 in nvidia_driver_module_params."
        )
        yield Finding("devices.restricted", WARNING, "not every user may open the GPUs", evidence, fix)


CHECKS = (
    Check(
        "gpus",
        _judge_gpus,
        faults="lost nvml_error mig_empty ecc xid".split(),
        probes=[Probe(_ask_nvml, Nvml, "NVML")],
        causes=["versions"],
        if_unreadable=ERROR,  # since nothing then shows a GPU to be there
        is_excusable=False,
        is_of_driver=True,
        follows_mig_change=True,
    ),
    Check(
        "devices",
        _judge_devices,
        faults="missing no_uvm wrong_number restricted".split(),
        causes=["gpus"],
        blocks_if_ignored=["missing"],
        left_by_late_driver=["missing", "no_uvm"],
        is_excusable=False,
        is_of_driver=True,
        precedes_gpu_settings=True,
    ),
)
