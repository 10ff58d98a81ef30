"""The node's RDMA ports and its rails, as sysfs shows them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from .._base import shapes, time_limit
from .._base.errors import GpufleetError
from .._base.files import names_in, peek
from . import gpu_rules, hardware, rail_rules, sysfs
from .rdma_rules import INFINIBAND, Network, Port

CLASS = "/sys/class/infiniband"
_PCI = "/sys/bus/pci/devices"
_WITH_NVLINK_BRIDGES = ("blackwell", "rubin", "unknown")
_SECONDS_TO_ANSWER = 20


def network_in_time(named: Sequence[str] = ()) -> Network:
    """For a caller with no time limit of its own. A port's state comes from the NIC's firmware, which can hang."""
    try:
        answer = time_limit.call(lambda: shapes.as_data(network(named)), _SECONDS_TO_ANSWER)
    except TimeoutError:
        raise GpufleetError(
            f"A NIC's driver gave no answer within {_SECONDS_TO_ANSWER:g} s, so it is not known which rails are up. "
            "See `dmesg`, and reset the NIC or reboot the node."
        ) from None
    found: Network = shapes.load(Network, answer)
    return found


def network(named: Sequence[str] = ()) -> Network:
    """`named` is gpufleet_rails. Without it, the bus decides."""
    found = ports()
    gpus = gpu_rules.gpus(hardware.nvidia_devices(sysfs.at("/"))) if found else []
    if any(gpu["generation"] in _WITH_NVLINK_BRIDGES for gpu in gpus):
        found = _with_nvlink_managers(found)
    return rail_rules.network(found, {gpu["bus_id"]: pci_path(gpu["bus_id"]) for gpu in gpus}, named)


def ports() -> list[Port]:
    """List them in bus order. Only `network` tells which of them manage NVLink."""
    found = [
        _port(device, int(number))
        for device in names_in(sysfs.at(CLASS))
        for number in names_in(sysfs.at(f"{CLASS}/{device}/ports"))
        if number.isdigit()
    ]
    return sorted(found, key=lambda port: (port.bus_id, port.device, port.number))


def folder_of(port: Port) -> str:
    return sysfs.at(f"{CLASS}/{port.device}/ports/{port.number}")


def pci_path(address: str) -> list[str]:
    """List the PCI addresses from the root port down to a device."""
    return _addresses_in(os.path.realpath(sysfs.at(f"{_PCI}/{address}")))


def _addresses_in(folder: str) -> list[str]:
    return [part for part in folder.split("/") if sysfs.PCI_ADDRESS.fullmatch(part)]


def _port(device: str, number: int) -> Port:
    top = sysfs.at(f"{CLASS}/{device}")
    folder, function = f"{top}/ports/{number}", os.path.realpath(f"{top}/device")
    is_software = os.path.exists(f"{top}/parent")  # older kernels link Soft-RoCE to the NIC that it runs on
    is_on_bus = sysfs.PCI_ADDRESS.fullmatch(os.path.basename(function)) and not is_software
    path = _addresses_in(function) if is_on_bus else []
    rate = re.match(r"(\d+(?:\.\d+)?) Gb/sec(?: \((.*)\))?", peek(f"{folder}/rate"))
    return Port(
        device,
        number,
        bus_id=path[-1] if path else "",
        link_layer=peek(f"{folder}/link_layer"),
        state=peek(f"{folder}/state").rpartition(": ")[2],
        physical_state=peek(f"{folder}/phys_state").rpartition(": ")[2],
        rate=float(rate[1]) if rate else 0,
        lanes=(rate[2] or "") if rate else "",
        guid=_guid(peek(f"{folder}/gids/0")),
        node_guid=_guid(peek(f"{top}/node_guid")),
        netdev=peek(f"{top}/parent") or peek(f"{folder}/gid_attrs/ndevs/0") or _netdev(function, number),
        model=peek(f"{top}/hca_type") or peek(f"{function}/device"),
        board=peek(f"{top}/board_id"),
        firmware=peek(f"{top}/fw_ver"),
        driver=os.path.basename(os.readlink(f"{function}/driver")) if os.path.islink(f"{function}/driver") else "",
        path=path,
        is_virtual_function=os.path.islink(f"{function}/physfn"),
    )


def _guid(text: str) -> str:
    """Take it from a GUID, or from the end of a GID."""
    digits = text.replace(":", "").lower()[-16:]
    return digits if re.fullmatch(r"[0-9a-f]{16}", digits) and digits.strip("0") else ""


def _netdev(function: str, number: int) -> str:
    names = names_in(f"{function}/net")
    own = [name for name in names if peek(f"{function}/net/{name}/dev_port") in ("", str(number - 1))]
    return min(own, key=len, default="")  # a partition's interface has its parent's name, and more


def _with_nvlink_managers(found: Sequence[Port]) -> list[Port]:
    """Only some functions of such a device bear the mark. Reading it is slow, and needs root."""
    physical = (port for port in found if port.link_layer == INFINIBAND and not port.is_virtual_function)
    cards = {_card_of(port) for port in physical if port.bus_id and not port.bus_id.endswith(".0")}
    marked = {_card_of(port) for port in found if _card_of(port) in cards and _is_marked(port.bus_id)}
    return [port._replace(manages_nvlink=_card_of(port) in marked) for port in found]


def _card_of(port: Port) -> str:
    return port.bus_id.partition(".")[0]


def _is_marked(address: str) -> bool:
    with suppress(OSError), open(sysfs.at(f"{_PCI}/{address}/vpd"), "rb") as handle:
        return b"SW_MNG" in handle.read()
    return False
