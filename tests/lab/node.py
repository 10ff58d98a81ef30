"""One node: its files, and the keeper process that boots it, again after each reboot."""

import json
import os
import shlex
import shutil
import sys
from itertools import count
from pathlib import Path
from typing import NamedTuple

from . import isolation, snapshots, systems
from .cache import SOURCE, LabError, write

FAULTS = ("nouveau", "vfio", "unsigned-module", "secure-boot", "hung", "lost-gpu", "mig", "mig-on", "slurm", "grub")
FAULTS += ("stateless",)
_REBOOTED = 133
_ENGINE_STORES = ("docker", "containerd", "containers")  # overlays do not stack on the node's own
_BOOT_UNIT = """\
[Unit]
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/lab-boot
"""


class Description(NamedTuple):
    system: str
    hardware: dict
    image: str
    snapshots: list
    offers_newer: bool


def describe(text):
    """PROFILE[+TRAIT...][@IMAGE], where a trait is a fault, a system, a snapshot or `newer`."""
    text, _, image = text.partition("@")
    profile, *traits = text.split("+")
    file, known = SOURCE / "profiles" / f"{profile}.json", (*systems.SYSTEMS, *FAULTS, *snapshots.TRAITS, "newer")
    if not file.exists() or set(traits) - set(known):
        profiles = ", ".join(sorted(path.stem for path in SOURCE.glob("profiles/*.json")))
        raise LabError(f"{text}: the profiles are {profiles}, and the traits {', '.join(known)}")
    if image and not os.path.isdir(f"{image}/etc"):
        raise LabError(f"{image} is not the root of a system")
    hardware = {**json.loads(file.read_text()), "faults": [trait for trait in traits if trait in FAULTS]}
    system = next((trait for trait in traits if trait in systems.SYSTEMS), "debian13")
    hardware["is_virtual"] = system == "vm"
    installed = [trait for trait in snapshots.TRAITS if trait in traits]
    return Description(system, hardware, image and os.path.abspath(image), installed, "newer" in traits)


def prepare(folder, system, hardware, mirror, public_key, neighbours):
    """With no `system` it boots an image, to which only the hardware and a way to log in are added."""
    upper = folder / "upper"
    for name in ("work", "root", *_ENGINE_STORES):
        (folder / name).mkdir(parents=True)
    if system:
        systems.dress(upper, system, mirror)
    files = {
        "etc/hostname": f"{folder.name}\n",
        "etc/hosts": f"127.0.0.1 localhost {folder.name}\n{mirror} mirror.lab\n",
        "etc/resolv.conf": "",
        "etc/ssh/sshd_config.d/lab.conf": "AuthorizedKeysFile /etc/lab/authorized_keys\n",
        "etc/lab/authorized_keys": public_key,
        "etc/lab/hardware.json": json.dumps(hardware),
        # A node counts as up once sshd answers, and until this has run no user may log in.
        "etc/systemd/system/ssh.service.d/lab.conf": "[Unit]\nAfter=systemd-user-sessions.service\n",
        "etc/systemd/system/lab-boot.service": _BOOT_UNIT,
        "etc/systemd/system/sysinit.target.d/lab.conf": "[Unit]\nWants=lab-boot.service\n",
    }
    if not system:  # as the site's DNS would
        files["etc/hosts"] += "".join(f"{address} {name}.lab\n" for name, address in neighbours.items())
    for path, text in files.items():
        write(upper / path, text)
    # They would change files at moments that no test chose.
    for timer in ("apt-daily", "apt-daily-upgrade", "dpkg-db-backup", "systemd-tmpfiles-clean"):
        (upper / f"etc/systemd/system/{timer}.timer").symlink_to("/dev/null")
    if "stateless" in hardware["faults"]:
        shutil.copytree(upper, folder / "pristine", symlinks=True)


def _reset(folder):
    for name in ("upper", "work", *_ENGINE_STORES):
        shutil.rmtree(folder / name)
        (folder / name).mkdir()
    shutil.copytree(folder / "pristine", folder / "upper", symlinks=True, dirs_exist_ok=True)


def start(lab, folder, layers, address):
    argv = [sys.executable, "-B", "-m", __name__, lab, folder, ":".join(map(str, layers)), address]
    isolation.spawn(isolation.CGROUPS / lab / folder.name / "keeper", argv, folder / "log", cwd=SOURCE.parents[1])


def _keep(lab, folder, base, address):
    name = folder.name
    is_legacy = (
        isolation.HYBRID and "slurm" in json.loads((folder / "upper/etc/lab/hardware.json").read_text())["faults"]
    )
    overlay = f"lowerdir={base},upperdir={folder}/upper,workdir={folder}/work"
    nspawn = [
        "systemd-nspawn",
        *("--directory", f"{folder}/root", "--machine", name, "--boot", "--register=no", "--keep-unit"),
        *("--console=pipe", "--resolv-conf=off", "--link-journal=no", "--timezone=off"),
        f"--network-namespace-path=/run/netns/{isolation.namespace(lab, name)}",
        *("--capability=CAP_NET_ADMIN,CAP_BPF,CAP_PERFMON,CAP_IPC_LOCK", "--system-call-filter=@keyring bpf"),
        *(f"--bind={folder}/{store}:/var/lib/{store}" for store in _ENGINE_STORES),
        f"--bind={folder.parents[1]}/shared:/srv/shared",
    ]
    steps = [
        ["mount", "-t", "overlay", "-o", overlay, "overlay", f"{folder}/root"],
        # nspawn keeps files here by machine name, which two labs may share.
        ["mount", "--mkdir", "-t", "tmpfs", "lab", "/run/systemd/nspawn"],
        *[["mount", "--bind", "/sys/fs/cgroup/unified", "/sys/fs/cgroup"]] * (isolation.HYBRID and not is_legacy),
        ["exec", *nspawn],
    ]
    settings = {"UNIFIED_HIERARCHY": "0" if is_legacy else "1", "LOCK": "0", "API_VFS_WRITABLE": "network"}
    environment = {"PATH": os.environ["PATH"], **{f"SYSTEMD_NSPAWN_{key}": value for key, value in settings.items()}}
    for boot in count():
        isolation.plug_in(lab, name, address)
        group = isolation.CGROUPS / lab / name / f"boot{boot}"
        argv = ["unshare", "--mount", "sh", "-c", " && ".join(map(shlex.join, steps))]
        status = isolation.spawn(group, argv, folder / "log", is_legacy, env=environment).wait()
        isolation.end(group)
        if status != _REBOOTED:
            return
        if (folder / "pristine").exists():
            _reset(folder)


if __name__ == "__main__":
    _keep(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
