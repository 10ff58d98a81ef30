"""The machine's sockets, cores and memory, and where its GPUs sit among them."""

from __future__ import annotations

import glob
import re
from typing import Any

from .._base.files import peek


def processors() -> dict[str, Any]:
    """`socket_of_numa_node` leaves out the NUMA nodes that have no CPU, or span sockets."""
    places = {}
    for folder in glob.glob("/sys/devices/system/cpu/cpu[0-9]*/topology"):
        places[folder.split("/")[-2]] = (
            int(peek(f"{folder}/physical_package_id") or 0),
            peek(f"{folder}/thread_siblings_list"),
        )
    packages = sorted({package for package, _ in places.values()}) or [0]
    cores = len(set(places.values())) or 1
    numa = {}
    for folder in glob.glob("/sys/devices/system/node/node[0-9]*"):
        own = {places[name][0] for path in glob.glob(f"{folder}/cpu[0-9]*") if (name := path.split("/")[-1]) in places}
        if len(own) == 1:
            numa[int(folder.rpartition("node")[2])] = packages.index(own.pop())
    return {
        "sockets": len(packages),
        "cores_per_socket": max(1, cores // len(packages)),
        "threads_per_core": max(1, len(places) // cores),
        "socket_of_numa_node": numa,
    }


def memory_mib() -> int:
    return int(match[1]) >> 10 if (match := re.search(r"MemTotal: +(\d+)", peek("/proc/meminfo"))) else 0


def mig_caps() -> dict[str, int]:
    """The minors under /dev/nvidia-caps, by names such as gpu0/gi1/ci0/access."""
    rows = re.findall(r"^(\S+) (\d+)$", peek("/proc/driver/nvidia-caps/mig-minors"), re.M)
    return {name: int(minor) for name, minor in rows}
