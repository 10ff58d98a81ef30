"""The files of a vendor's report. Each source only looks, and says by an error why it has nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._acceptance.api import state
from .._base import files, printable
from .._base.errors import ContentError, GpufleetError
from .._logs.api import manager_files
from .._system import hardware, rdma, rdma_rules, sysfs
from . import reading, secret_rules, smi_text

_SYSTEM = """sys_vendor product_name product_sku product_serial board_vendor board_name board_version board_serial
    chassis_vendor chassis_serial bios_vendor bios_version bios_date""".split()
_OF_A_DEVICE = """vendor device subsystem_vendor subsystem_device revision class numa_node current_link_width
    max_link_width current_link_speed max_link_speed aer_dev_correctable aer_dev_nonfatal aer_dev_fatal""".split()
_OF_THE_DRIVER = ("Model", "GPU UUID", "Video BIOS", "GPU Firmware", "Device Minor", "GPU Excluded")
_DCGM = "dcgm"


class Content(NamedTuple):
    text: str
    lacks: Sequence[str] = ()


def kernel_log() -> Content:
    return _log(reading.of_program(["dmesg"], secret_rules.is_kernel_line_allowed))


def earlier_kernel_log() -> Content:
    """A node with a failed GPU has mostly been rebooted before anyone asks for a report."""
    if os.geteuid() != 0:
        raise PermissionError  # journalctl would say nothing, as for a log without faults
    argv = ["journalctl", "--dmesg", "--boot=-1", "--output=short-iso", "--quiet", "--no-pager"]
    return _log(reading.of_program(argv, secret_rules.is_kernel_line_allowed))


def manager_log() -> Content:
    path = manager_files.log_path()
    if not path:
        raise GpufleetError("Fabric Manager logs to syslog. See `journalctl -u nvidia-fabricmanager`")
    return _log(reading.of_file(sysfs.at(path), secret_rules.is_manager_line_allowed))


def _log(found: reading.Lines) -> Content:
    if found.failure and not found.lines:
        raise GpufleetError(found.failure)
    lacks = [f"the lines before its last {reading.MAX_BYTES >> 20} MiB"] * found.is_cut
    lacks += [f"its end, since {found.failure}"] * bool(found.failure)
    return Content("".join(f"{secret_rules.scrubbed(line)}\n" for line in found.lines), lacks)


def system() -> Content:
    folder = sysfs.at("/sys/class/dmi/id")
    if not os.path.isdir(folder):
        raise GpufleetError("the firmware has no DMI tables")
    values = {name: files.peek(f"{folder}/{name}") or None for name in _SYSTEM}
    closed = [
        name for name in _SYSTEM if os.path.exists(f"{folder}/{name}") and not os.access(f"{folder}/{name}", os.R_OK)
    ]
    return _data(values, [f"{', '.join(closed)}, which need root"] if closed else [])


def pci() -> Content:
    def described(folder: str) -> dict[str, Any]:
        values = {name: files.peek(f"{folder}/{name}").splitlines() for name in _OF_A_DEVICE}
        return {name: lines if name.startswith("aer") else lines[0] for name, lines in values.items() if lines}

    return _data({address: described(folder) for address, folder in _devices().items()})


def lspci() -> Content:
    """Ask for one device at a time, since reading the product data of others, such as RAID cards, can stall them."""
    found = [reading.of_program(["lspci", "-D", "-nn", "-vvv", "-s", address]) for address in _devices()]
    failure = next((one.failure for one in found if one.failure), "")
    lines = [line.expandtabs() for one in found for line in (*one.lines, "") if one.lines]
    content = _log(reading.Lines(lines, any(one.is_cut for one in found), failure))
    return content if os.geteuid() == 0 else content._replace(lacks=["the capabilities, which need root"])


def _devices() -> dict[str, str]:
    """Give the folders of NVIDIA's devices, and of the bridges on the way to them."""
    found = {}
    for device in hardware.nvidia_devices(sysfs.at("/")):
        folder = os.path.realpath(sysfs.at(f"/sys/bus/pci/devices/{device['bus_id']}"))
        while sysfs.PCI_ADDRESS.fullmatch(os.path.basename(folder)):
            found[os.path.basename(folder)] = folder
            folder = os.path.dirname(folder)
    if not found:
        raise GpufleetError("no device of NVIDIA's is on the PCI bus")
    return dict(sorted(found.items()))


def rdma_ports(rails: Sequence[str]) -> Content:
    network = rdma.network(rails)
    described = rdma_rules.as_facts(network)

    def counters(port: rdma_rules.Port) -> dict[str, str]:
        folder = f"{rdma.folder_of(port)}/counters"
        return {name: files.peek(f"{folder}/{name}") for name in files.names_in(folder)}

    numbers = {rail.port.name: rail.number for rail in network.rails}
    ports = [
        {**facts, "rail": numbers.get(port.name), "counters": counters(port)}
        for port, facts in zip(network.ports, described["ports"])
    ]
    return _data({"ports": ports, "missing": described["missing"], "doubt": described["doubt"]})


def drivers_view() -> Content:
    """The driver remembers this of a GPU that no longer answers."""
    folder = sysfs.at("/proc/driver/nvidia/gpus")
    if not os.path.isdir(folder):
        raise GpufleetError("the driver is not loaded")

    def described(address: str) -> dict[str, str]:
        parts = (line.partition(":") for line in files.peek(f"{folder}/{address}/information").splitlines())
        return {name: value.strip() for name, _separator, value in parts if name in _OF_THE_DRIVER}

    return _data({address: described(address) for address in files.names_in(folder)})


def smi(*, has_answered: bool) -> Content:
    if not has_answered:
        raise GpufleetError("no GPU answered the doctor, and nvidia-smi could hang, load the module or make devices")
    if not os.path.exists(sysfs.at("/dev/nvidia-uvm")):
        raise GpufleetError("nvidia-smi could load nvidia-uvm. Run `nvidia-modprobe -u -c 0` first, if you allow that")
    found = reading.of_program(["nvidia-smi", "-q", "-x"])
    try:
        text, left_out = smi_text.allowed("\n".join(found.lines))
    except ContentError as error:
        refusals = [line for line in found.lines[:3] if line.startswith(("Unable to", "Failed to", "No devices"))]
        raise GpufleetError(" ".join([found.failure or f"nvidia-smi: {error}.", *refusals])) from error
    content = _log(reading.Lines(text.splitlines(), is_cut=False, failure=found.failure))
    sections = [f"the sections {', '.join(left_out)}, which are left out on purpose"] if left_out else []
    return content._replace(lacks=[*content.lacks, *sections])


def acceptance() -> Content:
    """The output of a site's own commands may hold anything, so only DCGM's is kept."""
    if not (last := state.load()):
        raise GpufleetError("the node has no result of accept.yml")
    tests = [
        {
            "name": one.name,
            "status": one.status,
            "seconds": one.seconds,
            "lines": [one.gist, *one.lines] if one.name == _DCGM else [],
        }
        for one in last.outcomes
    ]
    tests += [{"name": name, "status": "not_run", "seconds": 0, "lines": []} for name in last.names[len(tests) :]]
    status = next((test["status"] for test in tests if test["status"] != "passed"), "passed")
    return _data({"status": status, "time": printable.moment(last.updated_at), "tests": tests})


def _data(values: Any, lacks: Sequence[str] = ()) -> Content:
    return Content(json.dumps(secret_rules.scrubbed_data(values), indent=1) + "\n", lacks)


def by_name(*, has_answered: bool, rails: Sequence[str] = ()) -> dict[str, tuple[str, Callable[[], Content]]]:
    """Give what each file holds, and its source. Those that a hung GPU can hold up come last."""
    ports = {"rdma.json": ("The RDMA ports, with their firmware, GUIDs and counters", lambda: rdma_ports(rails))}
    return {
        "kernel.log": ("The kernel's lines about the hardware", kernel_log),
        "fabricmanager.log": ("Fabric Manager's log", manager_log),
        "kernel-previous-boot.log": ("The kernel's lines about the hardware, in the boot before", earlier_kernel_log),
        "acceptance.json": ("The last acceptance", acceptance),
        "system.json": ("The system, its board and its BIOS", system),
        "pci.json": ("Links and error counters of NVIDIA's devices, and of the bridges above them", pci),
        "lspci.txt": ("lspci -vvv of those devices", lspci),
        **(ports if files.names_in(sysfs.at(rdma.CLASS)) else {}),
        "driver.json": ("What the driver remembers of each GPU", drivers_view),
        "nvidia-smi.xml": ("nvidia-smi -q -x, without processes", lambda: smi(has_answered=has_answered)),
    }
