"""The node tool's command line."""

from __future__ import annotations

import argparse
from typing import Any

from .flags import (
    OTHER_STATUSES,
    add_command,
    add_expectations,
    add_ignoring,
    add_policy,
    add_reporting,
    add_severities,
    assignment,
    seconds,
)
from .slurm_arguments import add_steps

CANNOT = 3


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="gpufleet",
        description="Says why a GPU is not usable, waits until it is, and sets a node up for Docker and Slurm.",
        epilog=f"Exit status: 0 for success, 1 for a GPU that is not usable, {OTHER_STATUSES}",
    )
    commands = top.add_subparsers(dest="command", required=True)
    _doctor(commands)
    _finding(commands)
    _explain(commands)
    _topology(commands)
    _report(commands)
    _bulletins(commands)
    _wait(commands)
    _configure(commands)
    _check_image(commands)
    _check_gpu(commands)
    _has(commands)
    apply = add_command(
        commands, "apply", "apply what the role gpu_config has declared, as each boot does", "0 once done"
    )
    apply.add_argument("--timeout", type=seconds, default=900, metavar="S", help="for the driver (%(default)s s)")
    purpose = "follow the RDMA devices, as the role gpu_fabric has systemd do"
    refresh = add_command(commands, "rdma-refresh", purpose, "0 once done")
    refresh.add_argument("--cdi", action="store_true", help="write their CDI spec")
    refresh.add_argument("--nccl", action="store_true", help="name the rails in our part of /etc/nccl.conf")
    accept = add_command(commands, "accept", "run the tests that accept.yml has ordered", "0 if all pass, 1 if not")
    accept.add_argument("plan", metavar="FILE", help="which that playbook has written")
    add_steps(commands.add_parser("slurm", help="what Slurm runs on a node").add_subparsers(dest="step", required=True))
    return top


def _doctor(commands: Any) -> None:
    purpose = "say why a container or job sees no GPU, without changing anything"
    doctor = add_command(commands, "doctor", purpose, "0 with no error (warnings may remain), 1 with an error")
    doctor.add_argument("--json", action="store_true", help="print the report as JSON")
    add_policy(doctor)
    doctor.add_argument("--container", metavar="IMAGE", help="also run nvidia-smi in this local image")
    doctor.add_argument("--cuda", action="store_true", help="also initialise CUDA through libcuda")
    doctor.add_argument("--job", metavar="ID", help="also say why this Slurm job sees no GPU")
    doctor.add_argument("--keep-samples", action="store_true", help="note the counters, as the timer does")
    add_reporting(doctor)


def _finding(commands: Any) -> None:
    purpose = "say what a finding of the doctor means and how to fix it, on any machine"
    finding = add_command(commands, "finding", purpose, "0 once it is printed")
    finding.add_argument("name", metavar="ID", help="a finding such as cdi.stale_path, or a check such as cdi")


def _explain(commands: Any) -> None:
    purpose = "find the hardware faults in saved logs, on any machine"
    explain = add_command(commands, "explain", purpose, "0 with no error (warnings may remain), 1 with an error")
    explain.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a kernel log, Fabric Manager's log or nvidia-bug-report.log.gz; - is the standard input",
    )
    explain.add_argument("--json", action="store_true", help="print the findings as JSON")
    add_ignoring(explain)
    add_severities(explain)


def _topology(commands: Any) -> None:
    purpose = "print Slurm's topology.conf from ibnetdiscover's saved output, and name miscabling, on any machine"
    statuses = "0 with no error (warnings may remain), 1 with miscabling or an incomplete tree"
    topology = add_command(commands, "topology", purpose, statuses)
    topology.add_argument("files", nargs="+", metavar="FILE", help="one for each subnet; - is the standard input")
    topology.add_argument("--nodes", metavar="LIST", help="Slurm's nodes, such as gpu[01-64]; else all hosts")
    topology.add_argument("--earlier", metavar="FILE", help="a topology.conf whose names are to be kept")
    topology.add_argument("--json", action="store_true", help="print the tree and the faults as JSON")


def _report(commands: Any) -> None:
    purpose = "pack the findings, serial numbers and logs that a vendor asks for into one file"
    report = add_command(commands, "report", purpose, "0 once it is written, whatever was found")
    report.add_argument("--output", metavar="FILE", help="else gpufleet-report-HOST-TIME.tar.gz in this folder")
    add_policy(report)
    report.add_argument("--timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)")


def _bulletins(commands: Any) -> None:
    purpose = "print the table of security bulletins, as a start for a site's own"
    bulletins = add_command(commands, "bulletins", purpose, "0 once it is printed")
    bulletins.add_argument("file", nargs="?", metavar="FILE", help="check this table, and print the two as one")


def _wait(commands: Any) -> None:
    purpose = "block until the GPUs, their device files, the fabric, the CDI spec and the engine are ready"
    wait = add_command(commands, "wait", purpose, "0 once ready, 1 when the time has run out")
    wait.add_argument("--timeout", type=seconds, default=900, metavar="S", help="give up then (%(default)s s)")
    wait.add_argument("--json", action="store_true", help="print the doctor's last report as JSON")
    add_policy(wait)
    wait.add_argument("--probe-timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)")
    wait.add_argument("--if-present", action="store_true", help="succeed at once on a node with no GPU of its own")
    wait.add_argument("--engine", choices=("docker", "containerd", "crio", "podman"), help="also wait for its install")
    wait.add_argument(
        "--catch-up", action="store_true", help="once a late driver is there, make its device files and start its units"
    )


def _configure(commands: Any) -> None:
    purpose = "wait for the driver and Docker, install the container toolkit if it is absent, and configure both"
    command = add_command(commands, "configure", purpose, "0 once a container would get the GPUs, 1 if not in time")
    command.add_argument("--timeout", type=seconds, default=900, metavar="S", help="for all waiting (%(default)s s)")
    command.add_argument("--check", action="store_true", help="only say what would be done, and wait for nothing")
    command.add_argument("--await-extension", action="store_true", help="first let Azure's driver extension end")
    add_expectations(command)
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
    image = add_command(commands, "check-image", purpose, "0 if it will, 1 if not")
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
    check = add_command(commands, "check-gpu", purpose, "0 if they agree and the doctor finds no error, 1 if not")
    check.add_argument("--save", metavar="FILE", help="write a hardware profile with no identifiers; - prints it")
    check.add_argument("--timeout", type=seconds, default=20, metavar="S", help="for each probe (%(default)s s)")


def _has(commands: Any) -> None:
    has = add_command(commands, "has", "tell an image's units whether this hardware is for them", "0 for yes, 1 for no")
    has.add_argument(
        "thing",
        metavar="THING",
        choices=("gpus", "fabric", "driver"),
        help="gpus: some that the driver supports; fabric: NVSwitches too; driver: one that suits whatever is there",
    )
    has.add_argument("--generation", metavar="NAME", help="of the GPUs, such as hopper")
