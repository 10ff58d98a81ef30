"""The lab's command line. It asks for root through sudo."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys

from . import lifecycle, machine, newer
from .cache import CACHE, LabError, exclusive

_TOOLS = {
    "mmdebstrap": "mmdebstrap",
    "systemd-nspawn": "systemd-container",
    "apt-ftparchive": "apt-utils",
    "ip": "iproute2",
    "gcc": "gcc",
    "gpg": "gpg",
    "gpg-agent": "gpg-agent",
    "ssh": "openssh-client",
    "git": "git",
    "/usr/include/stdio.h": "libc6-dev",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
}


@exclusive("lock-tools")
def install_tools(tools):
    missing = [package for tool, package in tools.items() if not (shutil.which(tool) or os.path.isfile(tool))]
    if missing and not shutil.which("apt-get"):
        raise LabError(f"it needs a Debian or Ubuntu host with {' '.join(missing)}")
    if missing:
        print(f"lab: installing {' '.join(missing)}", flush=True)
        subprocess.run(["apt-get", "update", "-qq"])
        install = ["apt-get", "install", "-qq", "--no-install-recommends", *missing]
        subprocess.run(
            install, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        )


def plain_name(text):
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,19}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a short lower-case name")
    return text


def node_pair(text):
    name, _, description = text.partition("=")
    return plain_name(name), description


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.lab", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", help="start a lab, or reuse it")
    up.add_argument("lab", type=plain_name)
    up.add_argument("nodes", nargs="+", type=node_pair, metavar="NAME=PROFILE[+TRAIT...][@IMAGE]")
    build = commands.add_parser("build", help="build what any lab may need, and start none")
    build.add_argument("--newer", action="store_true", help="fetch the newer daemons instead")
    commands.add_parser("down", help="stop one lab, or all").add_argument("lab", nargs="?", type=plain_name)
    arguments = parser.parse_args()

    if arguments.command == "down" and not CACHE.exists():
        return
    if os.geteuid() != 0:
        again = [sys.executable, "-B", "-m", "tests.lab", *sys.argv[1:]]
        os.execvp("sudo", ["sudo", "env", f"GPUFLEET_LAB_CACHE={CACHE}", *again])
    os.umask(0o022)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    if arguments.command == "up":
        has_machine = any("vm" in text.partition("@")[0].split("+") for _, text in arguments.nodes)
        install_tools(_TOOLS | (machine.TOOLS if has_machine else {}))
        lifecycle.up(arguments.lab, dict(arguments.nodes))
    elif arguments.command == "build":
        install_tools(_TOOLS)
        if arguments.newer:
            newer.repository()
        else:
            lifecycle.build_all()
    elif arguments.lab:
        lifecycle.down(arguments.lab)
    else:
        lifecycle.down_all()


if __name__ == "__main__":
    try:
        main()
    except (LabError, subprocess.SubprocessError) as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit("lab: interrupted")
