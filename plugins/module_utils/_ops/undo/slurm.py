"""Undoing the slurm_gpu role. Every host needs the same files, so the controller's decide."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from ..._formats import hostlist
from ..._host import commands, record, slurm, slurm_client
from ..._rules.slurm_defaults import HOOKS, SENT_HOOKS, SPANK_PLUGIN
from .. import slurm_copies, slurm_files
from ..run import Run
from .texts import undone

_HOOK_NAMES = "|".join((*HOOKS.values(), *SENT_HOOKS.values()))
_OUR_LINES = re.compile(rf"^[ \t]*(?:\w+[ \t]*=[ \t]*(?:{_HOOK_NAMES})|optional {SPANK_PLUGIN})[ \t]*\r?\n?", re.M)
_SITES_SCRIPT = re.compile(r"^# gpufleet's (\w+) also runs: ", re.M)


def entries(config: str) -> dict[str, Mapping[str, Any]]:
    """By the names that `slurm_copies` gives."""
    known = {*slurm_copies.survey(config)} - {*HOOKS.values()}
    named = {
        slurm_copies.name_of(one["name"], config): one for one in record.load()["entries"] if one["kind"] == "file"
    }
    return {name: entry for name, entry in named.items() if name in known}


def plan(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """On the controller. A cluster that the role has set up, or whose edits cannot be told apart, keeps its GPUs."""
    config = slurm.config_path(slurm.CONTROLLER)
    if not (noted := entries(config)):
        return {"texts": {}, "earlier": {}}
    if options["outside"] or (slurm_client.is_up(config) and slurm_client.job_constraints(config)):
        lacking = (
            f"{hostlist.fold(hostlist.in_order(options['outside']))} too" if options["outside"] else "an empty queue"
        )
        run.pending.append(f"Slurm's files and hooks, which are the whole cluster's. Run again with {lacking}.")
        return {"texts": None, "earlier": {}}
    present = {name: slurm_copies.read(slurm_copies.path_of(name, config)) or "" for name in noted}
    texts = {name: undone(entry, present[name]) for name, entry in noted.items()}
    is_tangled = any(text == present[name] != noted[name].get("earlier") for name, text in texts.items())
    if is_tangled or texts.get("slurm.conf", "") is None or any(_has_new_gres(texts[n], noted[n]) for n in texts):
        run.warnings.append("Slurm keeps its nodes and their GPUs. Only the prolog, epilog and plugin are taken out.")
        texts = {name: _SITES_SCRIPT.sub(r"\1=", _OUR_LINES.sub("", text)) for name, text in present.items()}
    return {"texts": texts, "earlier": {name: entry.get("earlier") for name, entry in noted.items()}}


def _has_new_gres(text: str | None, entry: Mapping[str, Any]) -> bool:
    """The site may have built on ours."""
    added = set((text or "").splitlines()) - set(entry.get("earlier", "").splitlines())
    return any(re.match("[^#]*(gres|gpu:)", line, re.I) for line in added)


def restore(run: Run, options: Mapping[str, Any]) -> None:
    config = slurm.config_path(slurm.CONTROLLER if slurm.is_running(slurm.CONTROLLER) else slurm.NODE)
    if not os.path.exists(config):
        return
    noted = entries(config)
    with slurm_files.opened(run) as group:
        for name, text in options["texts"].items():
            path, entry = slurm_copies.path_of(name, config), noted.get(name, {})
            # A node's own gres.conf, or its own spelling of the controller's file, comes back too.
            if text in (None, options["earlier"].get(name)) and "earlier" in entry:
                text = undone(entry, group.read(path) or "")
            if entry:
                group.remove(path) if text is None else group.save({path: text})


def restart(run: Run, options: Mapping[str, Any]) -> None:
    for unit in (slurm.CONTROLLER, slurm.NODE):
        if unit.state().active and run.act(f"restart {unit.name}"):
            if unit is slurm.CONTROLLER:
                unit.require("restart")
                commands.wait_until(lambda: slurm_client.answers(slurm.config_path(slurm.CONTROLLER)), 60, 0.2)
            elif not unit.control("restart"):
                run.warnings.append("slurmd has not come back. That is right if the site's files never had this node.")
