"""The lab's cgroups and network. Its bridge is in a namespace of its own, out of reach of the host's firewall."""

import ipaddress
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .cache import LabError, run

HYBRID = Path("/sys/fs/cgroup/unified").is_dir()
CGROUPS = Path("/sys/fs/cgroup/unified" if HYBRID else "/sys/fs/cgroup") / "gpufleet-lab"
# Slurm refuses cgroup v2 on a host that has both, so there its nodes get these.
LEGACY = [Path("/sys/fs/cgroup", name, "gpufleet-lab") for name in ("systemd", "devices", "freezer") if HYBRID]
_POOL = ipaddress.ip_network("10.213.0.0/16")
HOST, MIRROR, FIRST_NODE = 1, 2, 11


def spawn(group, argv, log, is_legacy=False, **options):
    """Starts a process inside a cgroup, by which it is later found and ended."""
    groups = [group, *(root / group.relative_to(CGROUPS) for root in LEGACY if is_legacy)]
    for one in groups:
        one.mkdir(parents=True, exist_ok=True)
    with open(log, "a") as output:
        return subprocess.Popen(
            list(map(str, argv)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: [(one / "cgroup.procs").write_text("0") for one in groups],
            **options,
        )


def end(group):
    """Ends every process in a cgroup of the lab, and removes it."""
    for root in (CGROUPS, *LEGACY):
        _end(root / group.relative_to(CGROUPS))
        with suppress(OSError):
            root.rmdir()


def _end(group):
    deadline = time.monotonic() + 30
    while group.exists():
        for folder, _, _ in os.walk(group, topdown=False):
            with suppress(OSError):
                for pid in Path(folder, "cgroup.procs").read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
                os.rmdir(folder)
        if time.monotonic() > deadline:
            raise LabError(f"processes in {group} do not end")
        time.sleep(0.02)


def namespace(lab, node=None):
    return f"gpufleet.{lab}.{node}" if node else f"gpufleet.{lab}"


def free_subnet():
    routes = [route["dst"] for route in json.loads(run("ip", "-json", "-4", "route"))]
    taken = [net for net in (ipaddress.ip_network(r) for r in routes if r != "default") if net.prefixlen >= 16]
    for subnet in _POOL.subnets(new_prefix=24):
        if not any(subnet.overlaps(other) for other in taken):
            return subnet
    raise LabError(f"the host already routes all of {_POOL}, from which the lab takes its addresses")


def create_bridge(lab, subnet):
    hub, link = namespace(lab), f"gpufleet{subnet.network_address.packed[2]}"
    run("ip", "netns", "add", hub)
    # Without an address of its own it follows its ports', so a node's reboot would cut the others off from the mirror.
    _ip(hub, f"link add bridge0 address {hardware_address(subnet[MIRROR])} type bridge")
    _ip(hub, f"addr add {subnet[MIRROR]}/24 dev bridge0", "link set bridge0 up")
    run("ip", "link", "add", link, "type", "veth", "peer", "name", "host", "netns", hub)
    _ip(hub, "link set host master bridge0 up")
    _ip(None, f"addr add {subnet[HOST]}/24 dev {link}", f"link set {link} up")


def plug_in(lab, node, address):
    """A new namespace at each boot, so that bridges and firewall rules go as they do in a reboot."""
    hub, own, port = namespace(lab), namespace(lab, node), f"port{address.rpartition('.')[2]}"
    run("ip", "-n", hub, "link", "del", port, check=False)
    run("ip", "netns", "del", own, check=False)
    run("ip", "netns", "add", own)
    _ip(
        hub,
        f"link add {port} type veth peer name eth0 address {hardware_address(address)} netns {own}",
        f"link set {port} master bridge0 up",
    )
    _ip(own, f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up")


def add_tap(lab, port):
    run("ip", "netns", "exec", namespace(lab), "ip", "tuntap", "add", port, "mode", "tap")
    _ip(namespace(lab), f"link set {port} master bridge0 up")


def remove_network(lab):
    hub = namespace(lab)
    run("ip", "-n", hub, "link", "del", "host", check=False)
    for path in Path("/run/netns").glob("gpufleet.*"):
        if path.name == hub or path.name.startswith(f"{hub}."):
            run("ip", "netns", "del", path.name)


def hardware_address(address):
    return "02:00:" + ipaddress.ip_address(address).packed.hex(":")


def _ip(inside, *commands):
    run("ip", *(["-n", inside] if inside else []), "-batch", "-", input="\n".join(commands))
