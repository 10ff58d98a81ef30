"""The node tool's command line."""

from __future__ import annotations

import argparse
import math
from typing import Any

CANNOT = 3
_OTHER_STATUSES = "2 for a command line that cannot be parsed, 3 for a wrong value or other failure."


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="gpufleet",
        description="Says why a GPU is not usable, waits until it is, and sets a node up for Docker and Slurm.",
        epilog=f"Exit status: 0 for success, 1 for a GPU that is not usable, {_OTHER_STATUSES}",
    )
    commands = top.add_subparsers(dest="command", required=True)
    _doctor(commands)
    _wait(commands)
    _configure(commands)
    _check_image(commands)
    _check_gpu(commands)
    _has(commands)
    apply = _command(commands, "apply", "apply what the role gpu_config has declared, as each boot does", "0 once done")
    apply.add_argument("--timeout", type=seconds, default=900, metavar="S", help="for the driver (%(default)s s)")
    _slurm(commands.add_parser("slurm", help="what Slurm runs on a node").add_subparsers(dest="step", required=True))
    return top


def _command(commands: Any, name: str, purpose: str, statuses: str) -> Any:
    description = f"{purpose[0].upper()}{purpose[1:]}."
    return commands.add_parser(
        name, help=purpose, description=description, epilog=f"Exit status: {statuses}, {_OTHER_STATUSES}"
    )


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError
    return value


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    return name, value


def _expectations(command: Any) -> None:
    command.add_argument("--gpus", type=int, default=0, metavar="N", help="expect at least N GPUs on the PCI bus")
    command.add_argument(
        "--ignore", action="append", default=[], metavar="ID", help="leave out a finding, or a whole check; repeatable"
    )


def _reporting(command: Any) -> None:
    command.add_argument(
        "--timeout", "--probe-timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)"
    )
    command.add_argument("--metrics", metavar="FILE", help="also write Prometheus metrics there")


def _doctor(commands: Any) -> None:
    purpose = "say why a container or job sees no GPU, without changing anything"
    doctor = _command(commands, "doctor", purpose, "0 with no error (warnings may remain), 1 with an error")
    doctor.add_argument("--json", action="store_true", help="print the report as JSON")
    _expectations(doctor)
    doctor.add_argument("--container", metavar="IMAGE", help="also run nvidia-smi in this local image")
    doctor.add_argument("--cuda", action="store_true", help="also initialise CUDA through libcuda")
    _reporting(doctor)


def _wait(commands: Any) -> None:
    purpose = "block until the GPUs, their device files, the fabric, the CDI spec and the engine are ready"
    wait = _command(commands, "wait", purpose, "0 once ready, 1 when the time has run out")
    wait.add_argument("--timeout", type=seconds, default=900, metavar="S", help="give up then (%(default)s s)")
    wait.add_argument("--json", action="store_true", help="print the doctor's last report as JSON")
    _expectations(wait)
    wait.add_argument("--probe-timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)")
    wait.add_argument("--if-present", action="store_true", help="succeed at once on a node with no GPU of its own")
    wait.add_argument("--engine", choices=("docker", "containerd", "crio", "podman"), help="also wait for its install")
    wait.add_argument(
        "--catch-up", action="store_true", help="once a late driver is there, make its device files and start its units"
    )


def _configure(commands: Any) -> None:
    purpose = "wait for the driver and Docker, install the container toolkit if it is absent, and configure both"
    command = _command(commands, "configure", purpose, "0 once a container would get the GPUs, 1 if not in time")
    command.add_argument("--timeout", type=seconds, default=900, metavar="S", help="for all waiting (%(default)s s)")
    command.add_argument("--check", action="store_true", help="only say what would be done, and wait for nothing")
    command.add_argument("--await-extension", action="store_true", help="first let Azure's driver extension end")
    _expectations(command)
    roles = command.add_argument_group("as the roles' variables of these names")
    meanings = {"default": "make nvidia the default runtime", "cdi": "turn CDI on", "no-cgroups": "in config.toml"}
    for name, meaning in meanings.items():
        roles.add_argument(f"--{name}", choices=("auto", "true", "false"), default="auto", help=meaning)
    roles.add_argument("--cgroup-driver", choices=("cgroupfs", "systemd"), default="", help="Docker's; else unchanged")
    roles.add_argument("--install-docker", action="store_true", help="and do not wait for the platform to")
    roles.add_argument("--toolkit-version", default="", metavar="V", help="else the installed one, or the newest")
    for prefix in ("toolkit", "docker"):
        for name in ("repo-url", "key-url", "key-fingerprint"):
            roles.add_argument(f"--{prefix}-{name}", default="", metavar="TEXT", help="for a mirror")
    roles.add_argument("--no-add-repos", action="store_true", help="use only the package sources that are there")
    for name in ("proxy", "no-proxy"):
        roles.add_argument(f"--{name}", default="", metavar="TEXT", help="for packages and keys")


def _check_image(commands: Any) -> None:
    purpose = "tell whether an image will get a GPU, and print the lines that it lacks"
    image = _command(commands, "check-image", purpose, "0 if it will, 1 if not")
    image.add_argument("image", metavar="IMAGE_OR_FILE", help="a local image, its config as JSON, or a Dockerfile")
    image.add_argument(
        "--runtime", required=True, choices=("docker", "kubernetes", "mesos", "cos", "enroot", "apptainer")
    )
    image.add_argument("--json", action="store_true", help="print the verdict as JSON")
    image.add_argument("--mesos-version", default="1.11.0", metavar="V", help="%(default)s unless given")
    image.add_argument(
        "--build-arg",
        dest="build_args",
        type=assignment,
        action="append",
        metavar="NAME=VALUE",
        help="for a Dockerfile; repeatable",
    )
    node = image.add_argument_group("the node that it is to run on, if not this one")
    for name, example in (("driver", "535.183.01"), ("cuda", "12.2"), ("arch", "9.0"), ("brand", "nvidia or tesla")):
        node.add_argument(f"--{name}", help=f"such as {example}")
    node.add_argument(
        "--mode", choices=("legacy", "jit-cdi", "cdi"), help="the toolkit's; jit-cdi is usual from 1.18 on"
    )


def _check_gpu(commands: Any) -> None:
    purpose = "run the doctor, and compare gpu_facts with nvidia-smi, without changing anything"
    check = _command(commands, "check-gpu", purpose, "0 if they agree and the doctor finds no error, 1 if not")
    check.add_argument("--save", metavar="FILE", help="write a hardware profile with no identifiers; - prints it")
    check.add_argument("--timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)")


def _has(commands: Any) -> None:
    has = _command(commands, "has", "tell an image's units whether this hardware is for them", "0 for yes, 1 for no")
    has.add_argument(
        "thing",
        metavar="THING",
        choices=("gpus", "fabric", "driver"),
        help="gpus: some that the driver supports; fabric: NVSwitches too; driver: one that suits whatever is there",
    )
    has.add_argument("--generation", metavar="NAME", help="of the GPUs, such as hopper")


def _slurm(steps: Any) -> None:
    prolog = steps.add_parser("prolog", help="give the job's GPUs the compute mode that it asks for")
    prolog.add_argument(
        "--allow",
        default="default,exclusive",
        metavar="MODES",
        help="of default, exclusive and prohibited (%(default)s)",
    )
    epilog = steps.add_parser("epilog", help="put the site's compute mode back; fails if it cannot")
    for hook in (prolog, epilog):
        hook.add_argument("--site", metavar="PATTERN", help="the site's own scripts, to be run as Slurm would run them")
        hook.add_argument("--find-site", action="store_true", help="take that pattern from the note in slurm.conf")
    _command(steps, "key", "fetch munge's key from where the image says, as each boot does", "0 once it is in place")
    gres = steps.add_parser("gres", help="write this node's GPUs into its own gres.conf")
    gres.add_argument("--path", default="/etc/slurm/gres.conf", help="%(default)s unless given")
    gres.add_argument("--autodetect", default="auto", choices=("auto", "nvml", "nvidia", "off"))
    purpose = "drain this node for the doctor's first error, or resume it if this command had drained it"
    health = _command(steps, "health", purpose, "0 once Slurm has the right state, drained or not")
    _expectations(health)
    _reporting(health)
    health.add_argument("--any-error", action="store_true", help="also drain for an error that only containers meet")
    health.add_argument("--patience", type=seconds, default=0, metavar="S", help="keep trying a drain for so long")
