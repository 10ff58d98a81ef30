"""Puts a new node into service, on proof that it can run a job."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._acceptance.api import proof, reason_rules
from .._base import printable
from .._base.run import Run
from .._doctor.api import catalogue, diagnosis, report_text
from .._slurm.api import (
    OUR_SCRIPTS,
    Member,
    Plan,
    PlannedNode,
    client,
    copies,
    daemons,
    reloading,
    running_rules,
    scripts,
)
from .._system.settings import AcceptSettings, SharedSettings

_FOR_THE_SITE = f"ready, and {reason_rules.FOR_THE_SITE}"
_WAITS = "resuming the node, which stays drained"


def admit(
    run: Run,
    shared: SharedSettings,
    plan: Plan,
    member: Member,
    doctor_ignores: list[str],
    acceptance: AcceptSettings | None = None,
) -> None:
    """Resume the node, or say why not. `acceptance` has the tests that it must have passed, if any."""
    node = plan.nodes[member.name]
    name = node.name
    config = daemons.nodes_config()
    is_running = daemons.is_running(daemons.NODE)
    if not is_running and not (run.check_mode and reloading.is_to_start(run, node)):
        run.pending.append(f"{_WAITS}, since its slurmd does not run. Start slurmd, and run again.")
        return
    is_coming = run.check_mode and (node.is_arriving or not is_running)
    live = {} if is_coming else client.node(config, name)
    if live and not running_rules.is_joining(live):
        return  # someone else has resumed it, or given a reason of their own
    obstacles = _lacks(run, plan, node, copies.config_path(member))
    if not obstacles and not (run.check_mode and (is_coming or plan.has_work)):
        obstacles = _faults(live, diagnosis.sites_request(shared, doctor_ignores))
    if not obstacles and (lack := proof.lack(acceptance, shared, doctor_ignores)):
        # accept.yml resumes a node with the first of these reasons.
        lead = reason_rules.AWAITED if member.settings.resume_new_nodes else f"it is {reason_rules.FOR_THE_SITE}"
        obstacles = [(reason_rules.plain(f"{lead}: {lack}"), "Run accept.yml until the node passes")]
    if not obstacles and member.settings.resume_new_nodes:
        if run.act(f"resume {name}, once the doctor finds it fit"):
            _update(config, name, "State=RESUME" if "DOWN" in live["State"] else "State=UNDRAIN")
            run.digest.notices.append("the new node has passed its checks, and takes jobs")
        return
    if obstacles:
        run.pending += [f"{_WAITS}: {cause}. {remedy}, and run again." for cause, remedy in obstacles]
    else:
        run.pending.append(
            f"resuming the node, which is {_FOR_THE_SITE}. After those, run `scontrol update NodeName={name} "
            "State=RESUME`."
        )
    reason = running_rules.JOINING + printable.line(obstacles[0][0] if obstacles else _FOR_THE_SITE, 200)
    reason = reason.replace('"', "'")
    if reason != running_rules.reason_of(live) and run.act(f"keep {name} drained ({reason})"):
        _update(config, name, "State=DRAIN", f"Reason={reason}")


def _lacks(run: Run, plan: Plan, node: PlannedNode, config: str) -> list[tuple[str, str]]:
    """List what the node lacks, each with its remedy."""
    main = copies.planned("slurm.conf", plan, config)
    folder = os.path.dirname(config if run.check_mode else daemons.nodes_config())
    lacking = scripts.missing(main, folder, node.release)
    if run.check_mode:  # ours are still to come, and so is what a configless controller sends
        lacking = [
            (key, path)
            for key, path in lacking
            if not (path in OUR_SCRIPTS or (plan.config_server and "/" not in path))
        ]
    found = [
        (f"it lacks the site's {key} {path}", "Copy that script to the node, make it executable")
        for key, path in lacking
    ]
    if node.unplaced_in:
        cause = f"it is on no switch and in no block of {node.unplaced_in}"
        found.append((cause, "Set slurm_gpu_switch or slurm_gpu_like for the node"))
    return found


def _faults(live: Mapping[str, str], request: diagnosis.Request) -> list[tuple[str, str]]:
    if not running_rules.is_responding(live) and "DOWN" not in live["State"]:
        return [("the controller gets no answer from its slurmd", "Check the node's address and firewall")]
    errors = catalogue.draining_errors(diagnosis.diagnose(request))
    return [(report_text.headline(error), "Mend that") for error in errors[:1]]


def _update(config: str, name: str, *arguments: str) -> None:
    client.require(config, "scontrol", "update", f"NodeName={name}", *arguments)
