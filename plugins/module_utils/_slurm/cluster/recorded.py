"""Slurm's files in this host's record, and whether its slurmd still needs our hooks."""

from __future__ import annotations

from ..._base import files, record
from ..._base.entry_rules import Entry
from ..._base.errors import GpufleetError
from .. import copies, daemons
from ..conf import value_rules
from ..conf.document_text import Document
from ..default_rules import HOOKS, OUR_SCRIPTS, SENT_HOOKS

_UNLOADED = "/run/gpufleet/slurmd-unloaded"  # names the process of a slurmd that could not be given new files


def entries(config: str) -> dict[str, Entry]:
    """Give the record's entries for Slurm's files, by name. A run that was cut short may have removed one."""
    known = {*copies.survey(config), *copies.USUAL, *SENT_HOOKS.values()} - {*HOOKS.values()}
    named = {copies.name_of(one["name"], config): one for one in record.load()["entries"] if one["kind"] == "file"}
    return {name: entry for name, entry in named.items() if name in known}


def names_hooks(main: Document) -> bool:
    return any(value in OUR_SCRIPTS for key in HOOKS for value in main.values(key))


def note_unloaded() -> None:
    files.make_directory(_UNLOADED.rpartition("/")[0])
    files.replace(_UNLOADED, " ".join(one.instance for one in daemons.daemons(daemons.NODE)).encode())


def why_hooks_stay(*, is_preview: bool) -> str | None:
    """Say why a job here could still call our prolog or epilog. A preview has not changed the files yet."""
    running = daemons.daemons(daemons.NODE)
    if not running and daemons.NODE.state().enablement != "enabled":
        return None
    try:
        main = Document(daemons.nodes_config(), copies.read)
        if not is_preview and names_hooks(main):
            return f"{main.path} still names them. Copy that file from Slurm's controller to this host"
        runs_in_job = value_rules.has(main.get("PrologFlags"), "RunInJob")
    except GpufleetError as error:
        return f"it is not known whether Slurm needs them. {error}".rstrip(".")
    if not is_preview and any(one.instance in files.peek(_UNLOADED) for one in running):
        return "slurmd still runs with the earlier files, which name them. Restart slurmd"
    if runs_in_job and daemons.has_jobs():
        return "a running job still calls that epilog (PrologFlags has RunInJob). Let the job end"
    return None
