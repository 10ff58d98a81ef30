"""Starting and stopping a named lab. Needs root."""

import json
import os
import shutil
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from . import isolation, machine, newer, node, roots, snapshots, systems, vendor
from .cache import CACHE, LabError, exclusive, run, write

LABS = CACHE / "labs"
_BOOT_SECONDS = 120


def up(lab, nodes):
    """`nodes` maps names to descriptions. A lab that is already up with the same nodes is reused."""
    described = {name: node.describe(text) for name, text in nodes.items()}
    folder = LABS / lab
    bases = {name: roots.root(name) for name in sorted({systems.SYSTEMS[d.system][0] for d in described.values()})}
    mirror = vendor.repositories(with_rpms="rhel" in bases)
    if any(one.offers_newer for one in described.values()):
        mirror.append(newer.repository())
    lower = {name: _layers(one, bases) for name, one in described.items()}
    recipe = repr((described, mirror, lower))
    with exclusive():
        if _is_up(folder, recipe):
            return
        down(lab)
        try:
            _start(lab, described, mirror, bases, lower)
            write(folder / "recipe", recipe)
        except BaseException:
            down(lab)
            raise


def _layers(described, bases):
    """Topmost first."""
    if described.image:
        return [Path(described.image)]
    base = bases[systems.SYSTEMS[described.system][0]]
    if described.snapshots:
        return [snapshots.layer(described.system, base, described.snapshots), base / "root"]
    return [base / "root"]


def build_all():
    for name in roots.NAMES:
        roots.root(name)
    vendor.repositories(with_rpms=True)


def down(lab):
    isolation.end(isolation.CGROUPS / lab)
    isolation.remove_network(lab)
    shutil.rmtree(LABS / lab, ignore_errors=True)


def down_all():
    for lab in {path.name for parent in (LABS, isolation.CGROUPS) for path in parent.glob("*") if path.is_dir()}:
        down(lab)


def _is_up(folder, recipe):
    if not (folder / "recipe").exists() or (folder / "recipe").read_text() != recipe:
        return False
    hosts = json.loads((folder / "inventory.json").read_text())["all"]["hosts"]
    has_network = os.path.exists(f"/run/netns/{isolation.namespace(folder.name)}")
    return has_network and all(_answers(host["ansible_host"]) for host in hosts.values())


def _answers(address):
    with suppress(OSError), socket.create_connection((address, 22), timeout=2) as connection:
        return connection.recv(3) == b"SSH"
    return False


def _start(lab, described, mirror, bases, lower):
    folder, subnet = LABS / lab, isolation.free_subnet()
    client = folder / "client"
    client.mkdir(parents=True, mode=0o700)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", client / "key")
    isolation.create_bridge(lab, subnet)
    _serve(lab, subnet[isolation.MIRROR], mirror, bases)

    addresses = {name: str(subnet[isolation.FIRST_NODE + index]) for index, name in enumerate(described)}
    write(folder / "addresses.json", json.dumps({**addresses, "mirror.lab": str(subnet[isolation.MIRROR])}))
    (folder / "shared").mkdir()
    for name, one in described.items():
        home, public_key = folder / "nodes" / name, (client / "key.pub").read_text()
        node.prepare(
            home, None if one.image else one.system, one.hardware, subnet[isolation.MIRROR], public_key, addresses
        )
        if one.system == "vm":
            machine.start(lab, home, lower[name], addresses[name], one.hardware["faults"])
        else:
            node.start(lab, home, lower[name], addresses[name])
    (folder / "nodes").chmod(0o700)

    deadline = time.monotonic() + (machine.BOOT_SECONDS if "vm" in bases else _BOOT_SECONDS)
    for name, address in addresses.items():
        while not _answers(address):
            if time.monotonic() > deadline:
                logs = filter(Path.exists, (folder / "nodes" / name / file for file in ("console", "log")))
                said = "".join(log.read_text(errors="replace") for log in logs)
                raise LabError(f"{name} did not boot:\n{said[-3000:]}")
            time.sleep(0.2)

    known_hosts = ""
    for name, address in addresses.items():
        keys = (
            layer / "etc/ssh/ssh_host_ed25519_key.pub" for layer in (folder / "nodes" / name / "upper", *lower[name])
        )
        known_hosts += f"{address} {next(filter(Path.exists, keys)).read_text()}"
    write(client / "known_hosts", known_hosts)
    stateless = [name for name, one in described.items() if "stateless" in one.hardware["faults"]]
    _write_client_files(folder, addresses, vendor.fingerprint(), stateless, is_slow="vm" in bases)


def _serve(lab, address, mirror, bases):
    site = LABS / lab / "mirror"
    for part in mirror:
        shutil.copytree(part, site, copy_function=os.symlink, dirs_exist_ok=True)
    links = {}
    for system, base in bases.items():
        links |= {system: base / "debian", "probe.tar": base / "probe.tar"}
    for name, target in links.items():
        (site / name).symlink_to(target)
    server = [sys.executable, "-m", "http.server", "--bind", address, "--directory", site, "80"]
    argv = ["ip", "netns", "exec", isolation.namespace(lab), *server]
    isolation.spawn(isolation.CGROUPS / lab / "mirror.lab", argv, LABS / lab / "mirror.log")


def _write_client_files(folder, addresses, fingerprint, stateless, is_slow):
    client = folder / "client"
    options = {"User": "admin", "IdentityFile": client / "key", "IdentitiesOnly": "yes", "BatchMode": "yes"}
    options |= {"UserKnownHostsFile": client / "known_hosts", "ControlPath": client / "%h", "ControlMaster": "auto"}
    options |= {"ControlPersist": 60, "ServerAliveInterval": 60 if is_slow else 10}
    hosts = "".join(f"Host {name}\n  HostName {address}\n" for name, address in addresses.items())
    for name in stateless:  # each boot gives it new keys
        hosts += f"Host {name} {addresses[name]}\n  UserKnownHostsFile /dev/null\n  StrictHostKeyChecking no\n"
    write(client / "ssh_config", hosts + "Host *\n" + "".join(f"  {key} {value}\n" for key, value in options.items()))
    # Only what a site could set.
    variables = {
        "ansible_ssh_args": f"-F {client}/ssh_config",
        "ansible_python_interpreter": "/usr/bin/python3",
        **({"ansible_timeout": 120} if is_slow else {}),
        "nvidia_driver_repo_url": "http://mirror.lab/compute/cuda/repos",
        "nvidia_driver_key_fingerprint": fingerprint,
        "nvidia_container_toolkit_repo_url": "http://mirror.lab/libnvidia-container",
        "nvidia_container_toolkit_key_fingerprint": fingerprint,
        "gpufleet_epel_repo_url": "http://mirror.lab/epel",
        "gpufleet_epel_key_fingerprint": fingerprint,
        "gpu_runtime_docker_repo_url": "http://mirror.lab/docker",
        "gpu_runtime_docker_key_fingerprint": fingerprint,
        "gpu_runtime_install_docker": True,
        # So that no check runs at a moment that no test chose, and a node with a fault boots soon.
        "gpu_health_interval": 86400,
        "gpu_health_gate_timeout": 20,
        # Nodes have only the device and freezer controllers.
        "slurm_gpu_settings": {"JobAcctGatherType": "jobacct_gather/linux", "TaskPlugin": "task/cgroup"},
        "slurm_gpu_cgroup_settings": {"ConstrainCores": False},
    }
    inventory = {"hosts": {name: {"ansible_host": address} for name, address in addresses.items()}, "vars": variables}
    write(folder / "inventory.json", json.dumps({"all": inventory}, indent=1))
    for path in (client, *client.iterdir()):
        os.chown(path, int(os.environ.get("SUDO_UID", 0)), int(os.environ.get("SUDO_GID", 0)))
