"""Undoes the role slurm_gpu. Every host needs the same files, so the controller's decide."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from typing import Any

from ..._base import commands, entry_rules, files, record
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._editors import hostlist
from ..._system import systemd
from .. import client, copies, daemons, running_rules
from ..conf import edited_files
from ..conf.document_text import Document
from ..default_rules import HOOKS, SENT_HOOKS, SPANK_PLUGIN
from . import drift_rules, member, rehearsal

_CHANGE = "remove"
_SECONDS, _SETTLING_SECONDS = 90, 2
_HOOK_NAMES = "|".join((*HOOKS.values(), *SENT_HOOKS.values()))
_OUR_LINES = re.compile(rf"^[ \t]*(?:\w+[ \t]*=[ \t]*(?:{_HOOK_NAMES})|optional {SPANK_PLUGIN})[ \t]*\r?\n?", re.M)
_SITES_SCRIPT = re.compile(r"^# gpufleet's (\w+) also runs: ", re.M)


def entries(config: str) -> dict[str, entry_rules.Entry]:
    """Give the record's entries for Slurm's files, by name. A run that was cut short may have removed one."""
    known = {*copies.survey(config), *copies.USUAL, *SENT_HOOKS.values()} - {*HOOKS.values()}
    named = {copies.name_of(one["name"], config): one for one in record.load()["entries"] if one["kind"] == "file"}
    return {name: entry for name, entry in named.items() if name in known}


def plan(run: Run, outside: list[str], is_drained: bool) -> dict[str, Any]:
    """Work out, on the controller, the files without our changes. After the drain, an error is given as `rejection`."""
    try:
        return _plan(run, outside, is_drained=is_drained)
    except GpufleetError as error:
        if not is_drained:
            raise GpufleetError(f"{error} No node was drained, and nothing was removed.") from error
        return {"texts": None, "earlier": {}, "rejection": str(error)}


def _plan(run: Run, outside: list[str], *, is_drained: bool) -> dict[str, Any]:
    config = daemons.config_path(daemons.CONTROLLER)
    if not (noted := entries(config)):
        return {"texts": {}, "earlier": {}}
    has_jobs = client.is_up(config) and client.job_constraints(config)
    if outside or (has_jobs and is_drained):
        lacking = f"{hostlist.fold(hostlist.in_order(outside))} too" if outside else "an empty queue"
        run.pending.append(f"Slurm's files and hooks, which are the whole cluster's. Run again with {lacking}.")
        return {"texts": None, "earlier": {}}
    texts = _without_ours(run, noted, config)
    if texts.get("slurm.conf") != copies.read(config):  # or a run that was cut short has restored it
        _refuse_untried_plugin(config)

    def read(path: str) -> str | None:
        return texts.get(copies.name_of(path, config), copies.read(path))

    rehearsal.check_syntax(Document(config, read))
    return {"texts": texts, "earlier": {name: entry.get("earlier") for name, entry in noted.items()}}


def _refuse_untried_plugin(config: str) -> None:
    settings = client.settings(config) if client.is_up(config) else {}
    is_edited = running_rules.other_hash(settings)
    if is_edited and (plugin := drift_rules.untried_plugin(Document(config, copies.read), settings)):
        raise GpufleetError(f"{config} names {plugin}, so a restart may fail. Apply that edit, or take it back.")


def _without_ours(run: Run, noted: Mapping[str, entry_rules.Entry], config: str) -> dict[str, str | None]:
    """Undo our edits. A cluster that the role has set up, or whose edits cannot be told apart, keeps its GPUs."""
    present = {name: copies.read(copies.path_of(name, config)) for name in noted}
    texts = {name: text and entry_rules.text_without(noted[name], text) for name, text in present.items()}
    is_tangled = any(text is entry_rules.TANGLED for text in texts.values())
    if is_tangled or texts.get("slurm.conf", "") is None or any(_has_new_gres(texts[n], noted[n]) for n in texts):
        run.warnings.append("Slurm keeps its nodes and their GPUs. Only the prolog, epilog and plugin are taken out.")
        return {name: text and _SITES_SCRIPT.sub(r"\1=", _OUR_LINES.sub("", text)) for name, text in present.items()}
    return texts


def _has_new_gres(text: str | None, entry: entry_rules.Entry) -> bool:
    """Say whether the site has added GPU settings since, which may build on ours."""
    added = set((text or "").splitlines()) - set(entry.get("earlier", "").splitlines())
    return any(re.match("[^#]*(gres|gpu:)", line, re.I) for line in added)


def check(run: Run, texts: dict[str, str | None], earlier: dict[str, str | None]) -> None:
    """Refuse, before the drain, a host whose files cannot be replaced."""
    for path, text in _own_texts(texts, earlier).items():
        if text != copies.read(path):
            files.check_replaceable(path, len(text or ""))


def restore(run: Run, texts: dict[str, str | None], earlier: dict[str, str | None]) -> dict[str, Any]:
    """Write this host's files without our changes. An error is given as `rejection`."""
    try:
        own = _own_texts(texts, earlier)
        if not run.check_mode:
            member.keep_earlier(_CHANGE, own)
        with edited_files.opened(run) as group:
            for path, text in own.items():
                if text is None:
                    group.remove(path)
                else:
                    group.save({path: text})
    except (GpufleetError, OSError) as error:
        return {"rejection": str(error)}
    return {}


def _own_texts(texts: dict[str, str | None], earlier: dict[str, str | None]) -> dict[str, str | None]:
    """Give what this host's files are to be, by their paths, from what the controller's are to be."""
    config = daemons.config_path(daemons.CONTROLLER if daemons.is_running(daemons.CONTROLLER) else daemons.NODE)
    noted = entries(config) if os.path.exists(config) else {}
    own = {}
    for name in (name for name in texts if name in noted):
        path, text = copies.path_of(name, config), texts[name]
        # A node's own gres.conf, or its own spelling of the controller's file, comes back too.
        if text in (None, earlier.get(name)) and "earlier" in noted[name]:
            text = entry_rules.text_without(noted[name], copies.read(path) or "")
        if text is not entry_rules.TANGLED and not (text is None and os.path.islink(path)):
            own[path] = text
    return own


def restart(run: Run) -> dict[str, Any]:
    """Restart Slurm's daemons. The result has `rejection` if the controller does not come back."""
    for unit in (daemons.CONTROLLER, daemons.NODE):
        if not _is_meant_to_run(unit) or not run.act(f"restart {unit.name}", interrupts=True):
            continue
        if unit is daemons.CONTROLLER and (complaint := _restart_controller()):
            return {"rejection": complaint}
        if unit is daemons.NODE and not unit.control("restart"):
            run.warnings.append("slurmd has not come back. That is right if the site's files never had this node.")
    return {}


def _restart_controller() -> str | None:
    unit, since = daemons.CONTROLLER, time.time()

    def has_stopped() -> bool:
        return not unit.state().active

    def answers() -> bool:
        return client.answers(daemons.config_path(unit))

    has_started = unit.control("restart") and not commands.wait_until(has_stopped, _SETTLING_SECONDS, 0.3)
    if has_started and commands.wait_until(lambda: has_stopped() or answers(), _SECONDS, 0.2) and not has_stopped():
        return None
    return f"slurmctld does not start on the files. Its log:\n{unit.log(since)}"


def put_back(run: Run) -> None:
    """Bring back the files that `restore` has replaced, and restart the controller on them."""
    member.put_back(run, _CHANGE)
    if (
        _is_meant_to_run(daemons.CONTROLLER)
        and run.act("restart slurmctld", interrupts=True)
        and (complaint := _restart_controller())
    ):
        raise GpufleetError(f"The files were put back, and the controller is DOWN. {complaint}")


def _is_meant_to_run(unit: systemd.Unit) -> bool:
    """Say whether it runs, or should: it may have failed on the files of an earlier run."""
    return unit.state().active or daemons.is_waiting(unit)
