"""The GPUs themselves: whether each answers, its memory, its device files and its fabric."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._system.finding_rules import ERROR, WARNING, Absent, Finding, Judgement, Seen, Unchecked, answered, cards, some
from .checks import IN_CONTAINER

UVM, CONTROL = "/dev/nvidia-uvm", "/dev/nvidiactl"
_MEMORY_XIDS = {"48", "64", "95", "140"}
_RESET_XIDS = {*_MEMORY_XIDS, "62", "74", "119", "120", "143", "149"}
_FABRIC_COMPLETED = 3
_UNIT = "nvidia-fabricmanager"
_RESET = "Once it is idle, run `nvidia-smi -r -i {}`, or reboot."


def missing_files(seen: Seen) -> list[str]:
    """Those that NVML would create, and so hide the fault."""
    present, bound = seen["bus"]["device_files"], [gpu for gpu in cards(seen) if gpu["kernel_driver"]]
    minors = [gpu["minor"] for gpu in bound]
    if None in minors:
        minors = list(range(len(bound)))
    return [path for path in (CONTROL, *(f"/dev/nvidia{minor}" for minor in minors)) if path not in present]


def hidden_files(seen: Seen) -> list[str]:
    """Open to all by their mode, and yet closed to this process: only its cgroup does that."""
    return [path for path, file in seen["bus"]["device_files"].items() if file["is_public"] and not file["may_open"]]


def is_closed(seen: Seen, gpu: Mapping[str, Any]) -> bool:
    files = seen["bus"]["device_files"]
    own = files if gpu["minor"] is None else (CONTROL, f"/dev/nvidia{gpu['minor']}")
    return any(not files[path]["may_open"] for path in own if path in files)


def health(seen: Seen) -> Judgement:
    if seen["bus"]["driver_in_container"]:
        yield IN_CONTAINER
        return
    log, nvml = seen["bus"]["log"], seen.get("nvml")
    by_address = {gpu["bus_id"]: gpu for gpu in answered(seen)}
    closed = [gpu for gpu in cards(seen) if is_closed(seen, gpu)]
    if lost := list(_lost(seen, by_address, closed)):
        summary = f"{len(lost)} of {len(cards(seen))} GPUs do not answer"
        yield Finding(
            "gpus.lost", ERROR, summary, some(lost), "Power-cycle the node. If it recurs, have the card repaired."
        )
        return
    if closed:
        yield Unchecked(f"this login may not open {len(closed)} of the GPUs")
    elif nvml is None:
        yield Unchecked("NVML was not asked, since it would create the missing device files")
    elif "error" in nvml:
        yield Finding("gpus.nvml_error", ERROR, "NVML does not start", [nvml["error"]], "See `dmesg`, and reboot.")
    if log is None:
        yield Unchecked("Xid errors, since the kernel's log needs root")
    for gpu in cards(seen):
        state = by_address.get(gpu["bus_id"])
        yield from _xids(gpu["bus_id"], (log or {}).get("xids", {}).get(_slot(gpu), {}), state)
        yield from _own_report(state, seen["bus"]["declared_mig"]) if state else ()


def _slot(gpu: Mapping[str, Any]) -> str:
    return str(gpu["bus_id"].partition(".")[0])


def _lost(seen: Seen, by_address: Mapping[str, Any], closed: list[dict[str, Any]]) -> Iterator[str]:
    logged = (seen["bus"]["log"] or {}).get("lost", {})
    for gpu in (gpu for gpu in cards(seen) if gpu["bus_id"] not in by_address and not gpu["is_excluded"]):
        if _slot(gpu) in logged:
            yield f"{gpu['bus_id']}: {logged[_slot(gpu)]}"
        elif not gpu["kernel_driver"]:
            yield f"{gpu['bus_id']}: the loaded module has not taken it"
        elif "gpus" in seen.get("nvml", {}) and gpu not in closed:
            yield "; ".join([f"{gpu['bus_id']}: NVML does not list it", *seen["nvml"]["gpu_errors"][:1]])


def _xids(address: str, xids: Mapping[str, str], state: Mapping[str, Any] | None) -> Judgement:
    """The log outlives a GPU's reset, and its count of ECC errors does not. So that count says what still holds."""
    if "Reboot Required" in xids.get("154", ""):
        yield Finding("gpus.xid", ERROR, f"GPU {address} needs a reboot", [xids["154"]], "Reboot the node.")
    elif codes := sorted(xids.keys() & _RESET_XIDS, key=int):
        holds = bool(_MEMORY_XIDS & xids.keys() and state and state["health"]["uncorrected"])
        summary = f"GPU {address} has logged Xid {', '.join(codes)}"
        yield Finding(
            "gpus.xid", ERROR if holds else WARNING, summary, [xids[c] for c in codes], _RESET.format(address)
        )


def _is_declared_empty(gpu: Mapping[str, Any], entries: list[Any]) -> bool:
    def names(devices: Any) -> set[str]:
        return {str(name).lower() for name in (devices if isinstance(devices, list) else [devices])}

    own = [entry for entry in entries if names(["all", gpu["index"], gpu["uuid"]]) & names(entry["devices"])]
    return bool(own and own[-1]["mig-enabled"] and not any((own[-1].get("mig-devices") or {}).values()))


def _own_report(gpu: Mapping[str, Any], declared_mig: list[Any]) -> Judgement:
    address, memory = gpu["bus_id"], gpu["health"]
    if memory["remap_failed"]:
        summary = f"GPU {address} has faulty memory that it cannot set aside"
        yield Finding("gpus.ecc", ERROR, summary, ["row remapping has failed"], "Have the card replaced.")
    elif memory["uncorrected"] or memory["repair_pending"]:
        evidence = [f"{memory['uncorrected'] or 0} uncorrected errors since its last reset"]
        evidence += ["a repair waits for the next reset"] * bool(memory["repair_pending"])
        yield Finding("gpus.ecc", WARNING, f"GPU {address} has had memory errors", evidence, _RESET.format(address))
    if gpu["mig"] and gpu["mig"]["enabled"] and not gpu["mig"]["instances"]:
        yield Finding(
            "gpus.mig_empty",
            WARNING if _is_declared_empty(gpu, declared_mig) else ERROR,
            f"GPU {address} is in MIG mode and has no instances",
            ["instances do not survive a reboot"],
            f"Create some with `nvidia-smi mig -cgi PROFILE -C`, or run `nvidia-smi -i {address} -mig 0`.",
        )


def device_files(seen: Seen) -> Judgement:
    bus = seen["bus"]
    files, at_boot = bus["device_files"], "The role nvidia_driver does that at each boot."
    if bus["driver_in_container"]:
        yield IN_CONTAINER
    elif missing := missing_files(seen):
        summary = "the GPUs' device files do not exist yet"
        yield Finding("devices.missing", ERROR, summary, some(missing), f"Run `nvidia-smi -L` as root. {at_boot}")
    elif UVM not in files:
        summary = f"{UVM} is missing, so CUDA fails in unprivileged containers"
        evidence = [f"the module nvidia_uvm is {'loaded' if bus['uvm_is_loaded'] else 'not loaded'}"]
        yield Finding("devices.no_uvm", ERROR, summary, evidence, f"Run `nvidia-modprobe -u -c 0`. {at_boot}")
    elif bus["uvm_major"] not in (None, files[UVM]["major"]):
        evidence = [f"it has major {files[UVM]['major']}, and /proc/devices says {bus['uvm_major']}"]
        fix = f"Remove {UVM}, and run `nvidia-modprobe -u -c 0`."
        yield Finding("devices.wrong_number", ERROR, f"{UVM} is left from an earlier load", evidence, fix)
    elif private := [path for path, file in files.items() if not file["is_public"]]:
        yield Finding(
            "devices.restricted",
            WARNING,
            "not every user may open the GPUs",
            some(f"{path} is not readable and writable by all" for path in private),
            "Put users into the files' group, or set NVreg_DeviceFileMode=0666 in nvidia_driver_module_params.",
        )


def fabric(seen: Seen) -> Judgement:
    manager, driver = seen["fabric"], seen["bus"]["loaded"]["version"]
    # Where NVML reports the fabric as up, it is, whoever manages it.
    states = {gpu["bus_id"]: gpu["health"]["fabric"] for gpu in answered(seen) if gpu["health"]["fabric"]}
    unready = [
        f"{address}: state {s[0]}, status {s[1]}" for address, s in states.items() if s != [_FABRIC_COMPLETED, 0]
    ]
    hardware = f"the node has {manager['hardware']}, and without the fabric CUDA fails with error 802"
    if states and not unready:
        return
    if not manager["hardware"] and not unready:
        yield Unchecked("the NVLink bridges can be read only by root") if manager["is_unknown"] else Absent()
    elif manager["runs"] or not manager["hardware"]:
        if unready:
            fix = f"It takes a minute or two after boot. Otherwise see `journalctl -u {_UNIT}`."
            yield Finding("fabric.not_ready", ERROR, "GPUs have not joined the NVLink fabric", some(unready), fix)
    elif not manager["is_installed"]:
        fix = f"Install Fabric Manager {driver}, and enable {_UNIT}."
        yield Finding("fabric.missing", ERROR, "Fabric Manager is not installed", [hardware], fix)
    elif manager["version"] not in (None, driver):
        summary = f"Fabric Manager {manager['version']} refuses driver {driver}"
        fix = f"Install Fabric Manager {driver}, hold it, and restart {_UNIT}."
        yield Finding("fabric.version", ERROR, summary, [hardware], fix)
    else:
        fix = f"Run `systemctl enable --now {_UNIT}`. If that fails, see `journalctl -u {_UNIT}`."
        evidence = [f"{_UNIT}.service is {manager['activity']}", hardware]
        yield Finding("fabric.down", ERROR, "Fabric Manager does not run", evidence, fix)
