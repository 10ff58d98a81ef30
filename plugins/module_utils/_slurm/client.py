"""Asks the controller in charge, through Slurm's own commands."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from .._base import commands
from .._base.errors import GpufleetError
from . import daemons

_SECONDS = 60
_NODE_FIELDS = re.compile(
    r"(?<!\S)(State|Gres|Weight|AvailableFeatures|ActiveFeatures|NodeAddr|NodeHostName|Version)=(\S*)"
)
_FREE_TEXT = re.compile(r"^ +(?:Reason|Comment|Extra|OS)=.*", re.M)


def run(config: str, name: str, *arguments: str, timeout: float = _SECONDS) -> commands.Result:
    environment = {"SLURM_CONF": config}
    # Before slurmd has started, its flag names the server, or else DNS does.
    if config == daemons.SENT_PATH and not os.path.exists(config):
        server = daemons.flags(daemons.NODE).get("--conf-server")
        environment = {"SLURM_CONF_SERVER": server} if server else {}
    return commands.run([daemons.program(name) or name, *arguments], timeout, environment)


def require(config: str, name: str, *arguments: str, timeout: float = _SECONDS) -> str:
    if not (result := run(config, name, *arguments, timeout=timeout)).ok:
        raise GpufleetError(f"`{name} {' '.join(arguments)}` failed:\n{result.tail()}")
    return result.stdout


def answers(config: str) -> bool:
    """Say whether the primary controller or a backup is up."""
    return os.path.exists(config) and " is UP" in run(config, "scontrol", "ping").stdout


def is_up(config: str) -> bool:
    """Say whether a controller runs. One that runs here and gives no answer may have jobs, so that is an error."""
    if answers(config):
        return True
    if daemons.is_running(daemons.CONTROLLER):
        said = run(config, "scontrol", "ping").tail(5) if os.path.exists(config) else "That file does not exist."
        raise GpufleetError(
            f"slurmctld runs, and gives no answer to a command that reads {config}. Its jobs are therefore not known, "
            f"and nothing was changed. Make `scontrol ping` work on Slurm's controller, and run again.\n{said}"
        )
    return False


def job_constraints(config: str) -> list[str]:
    """List each job, waiting ones too, with the features that it asks for."""
    return require(config, "squeue", "--noheader", "--all", "--format=%i %f").splitlines()


def settings(config: str) -> dict[str, str]:
    shown = require(config, "scontrol", "show", "config")
    return {key.lower(): value for key, value in re.findall(r"^(\w+) += ?(.*?) *$", shown, re.M)}


def nodes(config: str, timeout: float = _SECONDS) -> dict[str, Mapping[str, str]]:
    return _nodes(require(config, "scontrol", "--all", "show", "nodes", timeout=timeout))


def node(config: str, name: str, timeout: float = _SECONDS) -> Mapping[str, str]:
    shown = require(config, "scontrol", "--all", "show", "node", name, timeout=timeout)
    if name not in (found := _nodes(shown)):
        raise GpufleetError(f"Slurm has no node {name}: {shown.strip()}")
    return found[name]


def _nodes(shown: str) -> dict[str, Mapping[str, str]]:
    return {block.split()[0]: _node(block) for block in re.split(r"^NodeName=", shown, flags=re.M)[1:]}


def _node(block: str) -> Mapping[str, str]:
    fields = dict(reversed(_NODE_FIELDS.findall(_FREE_TEXT.sub("", block))))
    reason = re.search(r"^ +Reason=(.*)", block, re.M)
    if reason and re.search("DRAIN|DOWN|FAIL|REBOOT|INVALID", fields.get("State", "")):  # a resumed node keeps its last
        fields["Reason"] = reason[1]
    if comment := re.search(r"^ +Comment=(?!\(null\)$)(.*)", block, re.M):
        fields["Comment"] = comment[1]
    return fields


def partitions(config: str) -> dict[str, Mapping[str, str]]:
    rows = _rows(require(config, "scontrol", "--all", "--oneliner", "show", "partitions"))
    return {row["PartitionName"]: row for row in rows if "PartitionName" in row}


def topology(config: str, name: str = "", timeout: float = _SECONDS) -> dict[str, str]:
    """Give the nodes of each leaf switch or block, in the topology of that name or else the default one."""
    rows = _rows(require(config, "scontrol", "show", "topology", *([name] if name else []), timeout=timeout))
    return {
        row.get("SwitchName") or row["BlockName"]: row.get("Nodes", "").replace("(null)", "")
        for row in rows
        if "BlockName" in row or ("SwitchName" in row and "Switches" not in row)
    }


def nodes_under(config: str, switch: str) -> str:
    """Give the nodes that the controller has under a switch of the default topology."""
    rows = _rows(require(config, "scontrol", "show", "topology"))
    return next((row.get("Nodes", "").replace("(null)", "") for row in rows if row.get("SwitchName") == switch), "")


def _rows(shown: str) -> list[dict[str, str]]:
    return [dict(re.findall(r"(?<!\S)(\w+)=(\S*)", line)) for line in shown.splitlines()]
