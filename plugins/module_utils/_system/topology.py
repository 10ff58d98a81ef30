"""The machine's sockets, cores and memory, and where its GPUs sit among them."""

from __future__ import annotations

import glob
import re
from typing import NamedTuple

from .._base.files import names_in, peek


class Processors(NamedTuple):
    sockets: int
    cores_per_socket: int
    threads_per_core: int
    socket_of_numa_node: dict[int, int]  # without the NUMA nodes that have no CPU, or span sockets


def processors() -> Processors:
    package_of = {}
    cores = set()
    for folder in glob.glob("/sys/devices/system/cpu/cpu[0-9]*/topology"):
        cpu = folder.split("/")[-2]
        package_of[cpu] = int(peek(f"{folder}/physical_package_id") or 0)
        cores.add((package_of[cpu], peek(f"{folder}/thread_siblings_list")))
    packages = sorted(set(package_of.values())) or [0]
    core_count = len(cores) or 1
    numa = {}
    for folder in glob.glob("/sys/devices/system/node/node[0-9]*"):
        own = {package_of[cpu] for cpu in names_in(folder) if cpu in package_of}
        if len(own) == 1:
            numa[int(folder.rpartition("node")[2])] = packages.index(own.pop())
    return Processors(len(packages), max(1, core_count // len(packages)), max(1, len(package_of) // core_count), numa)


def memory_mib() -> int:
    match = re.search(r"MemTotal: +(\d+)", peek("/proc/meminfo"))
    return int(match[1]) // 1024 if match else 0


def mig_caps() -> dict[str, int]:
    """Read the minors under /dev/nvidia-caps, by names such as gpu0/gi1/ci0/access."""
    rows = re.findall(r"^(\S+) (\d+)$", peek("/proc/driver/nvidia-caps/mig-minors"), re.M)
    return {name: int(minor) for name, minor in rows}
