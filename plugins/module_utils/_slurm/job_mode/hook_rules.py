"""Plans the prolog and epilog that set a job's compute mode and check the GPUs after it, beside the site's own."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._base.text import newline_of
from ..._base.versions import Version
from ..._system.own_names import TOOL
from ..cluster.draft_rules import Draft, features_of, listed
from ..conf import edit_rules, gres_rules, slurm_text, value_rules
from ..conf.document_text import Document, Entry
from ..default_rules import FIRST_WITH_SEVERAL_PROLOGS, HOOKS, OUR_SCRIPTS, SENT_HOOKS, SPANK_PLUGIN
from . import mode_rules

if TYPE_CHECKING:
    from ..cluster.host_rules import Host
    from ..settings import ClusterSettings
    from ..variable_rules import Cluster

# Before 24.05 Slurm takes one prolog, so ours runs the site's. This comment in slurm.conf says which that is.
_NOTE = "# gpufleet's {0} also runs: "
_FEATURES = [mode_rules.FEATURE + mode for mode in mode_rules.NUMBERS]
_NEEDED = "A node that is reimaged or added later fails its jobs until site.yml has run on it. "
_HARMLESS = "Slurm's controller sends them to configless nodes. Any other node needs them beside its slurm.conf. "


class _Purpose(NamedTuple):
    name: str
    keys: Sequence[str]
    script: str  # the first that a node would lack
    announcement: str
    how_to_decline: str


_FOR_MODES = _Purpose(
    "compute modes",
    tuple(HOOKS),
    "prolog",
    "gpufleet's prolog and epilog are added to this cluster, so that jobs can ask for a compute mode. ",
    "set slurm_gpu_compute_modes to []",
)
_FOR_THE_CHECK = _Purpose(
    "the check after each job",
    ("Epilog",),
    "epilog",
    "gpufleet's scripts for Slurm are added to this cluster, so that the epilog checks the GPUs after each job. ",
    "set slurm_gpu_epilog_check to false",
)
_FOR_ENROOT = _Purpose(
    "Enroot's directories for each job",
    tuple(HOOKS),
    "prolog",
    "gpufleet's prolog and epilog are added to this cluster, so that each job has its directories for Enroot. ",
    "set gpufleet_enroot and gpufleet_pyxis to false",
)
_FOR_BOTH = _FOR_ENROOT._replace(
    name=f"{_FOR_MODES.name} and {_FOR_ENROOT.name}",
    how_to_decline=f"{_FOR_MODES.how_to_decline}, and {_FOR_ENROOT.how_to_decline}",
)


def plan(draft: Draft, surveyed: Mapping[str, Host], cluster: Cluster) -> None:
    modes = cluster.compute_modes
    if not modes:
        has_job_modes = {name: host.has_job_modes for name, host in surveyed.items()}
        purposes = [_FOR_ENROOT] * cluster.has_enroot + [_FOR_THE_CHECK] * cluster.epilog_check
        turn_off(draft, has_job_modes, kept=[key for purpose in purposes for key in purpose.keys])
        for purpose in purposes:
            if _add_hooks(draft, surveyed, cluster, purpose):
                break
        return
    if not _add_hooks(draft, surveyed, cluster, _FOR_BOTH if cluster.has_enroot else _FOR_MODES):
        return
    features = {"Features": [mode_rules.FEATURE + mode for mode in modes]}
    nodes = {
        name: features
        for name, record in draft.main.nodes.items()
        if name in surveyed
        and gres_rules.gpu_count(record.values.get("gres", ""))
        and not draft.main.is_managed(record.entry)
    }
    # Without Alloc, salloc skips the prolog.
    draft.main = edit_rules.apply(draft.main, {"PrologFlags": "Alloc"}, nodes)
    if cluster.spank:
        _add_plugin(draft)


def _add_hooks(draft: Draft, surveyed: Collection[str], cluster: ClusterSettings, purpose: _Purpose) -> bool:
    """Name the scripts in slurm.conf, and write them. Say whether that could be done."""
    was_on = bool(_ours(draft.original.main, purpose.keys[0]))
    if not was_on and not _can_turn_on(draft, surveyed, purpose):
        return False
    is_configless = value_rules.has(draft.main.get("SlurmctldParameters"), "enable_configless")
    is_sent = is_configless and draft.version >= FIRST_WITH_SEVERAL_PROLOGS
    for key in purpose.keys:
        path = HOOKS[key]
        if not _ours(draft.main, key):
            _turn_on(draft, key, SENT_HOOKS[key] if is_sent else path)
        draft.other_texts[path] = script(key, cluster, sites_pattern(draft.main, key))
        if SENT_HOOKS[key] in draft.main.values(key):
            draft.other_texts[draft.beside(SENT_HOOKS[key])] = draft.other_texts[path]
    if not was_on and not draft.is_new:
        risk = _HARMLESS if is_sent else _NEEDED
        draft.warnings.append(f"{purpose.announcement}{risk}To go without them, {purpose.how_to_decline}.")
    return True


def script(key: str, cluster: ClusterSettings, site: str | None, *, finds_site: bool = False) -> str:
    words = [TOOL, "slurm", key.lower()]
    if key == "Prolog":
        words.append(f"--allow={','.join(cluster.compute_modes)}")
    if site:
        words.append(f"--site={site}")
    if finds_site:
        words.append("--find-site")
    # The site's script is never skipped in silence.
    guard = "" if site or finds_site else f"test -x {TOOL} || exit 0\n"
    work = f"exec {shlex.join(words)}\n"
    if key == "Epilog" and cluster.epilog_check:
        # Last, since the site's epilog may reset the GPUs. A node's tool may be too old to know the flag.
        work = f"{shlex.join(words)} || exit\n{TOOL} slurm health --after-job || true\n"
    return f"#!/bin/sh\n# Written by gpufleet.\n{guard}{work}"


def has_epilog(main: Document) -> bool:
    return bool(_ours(main, "Epilog"))


def needed_scripts(main: Document, version: Version) -> list[tuple[str, str]]:
    """List each key with the path, or pattern, that a node has to have."""
    found = []
    for key in ("Prolog", "Epilog", "TaskProlog", "TaskEpilog", "HealthCheckProgram"):
        repeats = key in HOOKS and version >= FIRST_WITH_SEVERAL_PROLOGS
        found += [(key, path) for path in (main.values(key) if repeats else [main.get(key)]) if path]
        if key in HOOKS and _ours(main, key) and (chained := sites_pattern(main, key)):
            found += [(key, chained), (key, TOOL)]
    return found


def _ours(main: Document, key: str) -> list[Entry]:
    return [entry for entry in main.definitions.get(key.lower(), []) if entry.statement.pairs[0].value in OUR_SCRIPTS]


def turn_off(draft: Draft, has_job_modes: Mapping[str, bool], *, kept: Collection[str] = ()) -> None:
    """Take our hooks out of slurm.conf. The scripts stay, for a slurmd that has not read the new files yet."""
    if "Prolog" not in kept:
        _take_out(draft, "Prolog")
    if "Epilog" not in kept:
        _take_out_epilog(draft, has_job_modes)
    if any(mode_rules.FEATURE in job for job in draft.running.jobs):
        return  # Slurm would hold a job whose feature is gone
    without = {}
    has_default = any(
        entry.statement.values.get("nodename", "").upper() == "DEFAULT" and "features" in entry.statement.values
        for entry in draft.main.entries
    )
    for name, record in draft.main.nodes.items():
        features = features_of(record.entry.statement.values)
        others = [one for one in features if one not in _FEATURES]
        if others != features:
            # With the key gone, the node would take the features of a DEFAULT record.
            without[name] = {"Features": others or ("" if has_default else None)}
    draft.main = edit_rules.apply(draft.main, nodes=without, replace=["Features"])


def _take_out_epilog(draft: Draft, has_job_modes: Mapping[str, bool]) -> None:
    holding = [name for name, has_any in has_job_modes.items() if has_any]
    holding += [name for name in draft.running.busy_nodes if name not in has_job_modes]
    if holding and has_epilog(draft.main):
        draft.pending.append(
            f"taking gpufleet's epilog out. Jobs on {listed(holding)} may have set a compute mode, which the epilog "
            "has to reset. Run again with those nodes, once such jobs have ended."
        )
    else:
        _take_out(draft, "Epilog")


def _take_out(draft: Draft, key: str) -> None:
    if not _ours(draft.main, key):
        return
    site = sites_pattern(draft.main, key)
    main = draft.main.with_texts({name: _note(key).sub("", text) for name, text in draft.main.texts.items()})
    for entry in _ours(main, key):
        if site:
            main.change(entry, {key: site})
        else:
            main.remove(entry)
    draft.main = main.edited()


def sites_pattern(main: Document, key: str) -> str | None:
    return noted_pattern("\n".join(main.texts.values()), key)


def noted_pattern(text: str, key: str) -> str | None:
    found = _note(key).findall(text)
    return str(found[-1].strip()) if found else None


def _note(key: str) -> re.Pattern[str]:
    return re.compile(rf"^{re.escape(_NOTE.format(key))}([^\r\n]+)\r?\n?", re.M)


def _can_turn_on(draft: Draft, surveyed: Collection[str], purpose: _Purpose) -> bool:
    if others := [name for name in (*draft.main.nodes, *draft.dynamic_nodes) if name not in surveyed]:
        draft.pending.append(
            f"setting up {purpose.name}. Every node needs gpufleet's {purpose.script} first, or Slurm would drain it. "
            f"Run on {listed(others)} too, in one batch, or {purpose.how_to_decline}."
        )
        return False
    present = [value for key in purpose.keys for value in draft.main.values(key)[-1:]]
    shipped = [value for value in present if value and not value.startswith("/")]
    if shipped and draft.version < FIRST_WITH_SEVERAL_PROLOGS:
        draft.pending.append(
            f"setting up {purpose.name}. gpufleet's {purpose.script} has to run your script {shipped[0]}, and needs "
            f"its full path. Write that path into slurm.conf, or {purpose.how_to_decline}."
        )
        return False
    return True


def _turn_on(draft: Draft, key: str, path: str) -> None:
    main = draft.main
    entries, has_several = main.definitions.get(key.lower(), []), draft.version >= FIRST_WITH_SEVERAL_PROLOGS
    if has_several and key == "Epilog" and entries and not main.is_managed(entries[0]):
        main.add_above(slurm_text.line_of({key: path}), entries[0])  # Slurm stops at the first that fails
        draft.main = main.edited()
    elif has_several or not entries:
        draft.main = edit_rules.apply(main, {key: [path]})
    else:
        main = main.with_texts({name: _note(key).sub("", text) for name, text in main.texts.items()})
        entry = main.definitions[key.lower()][-1]
        main.change(entry, {key: path})
        if site := main.get(key):
            main.add([_NOTE.format(key) + site], entry)
        draft.main = main.edited()


def _add_plugin(draft: Draft) -> None:
    """Add the SPANK plugin as optional, so that a host without it still submits and runs jobs."""
    path = draft.main.get("PlugStackConfig") or draft.beside("plugstack.conf")
    text = draft.read(path) or ""
    if not re.search(rf"^[^#\n]*{re.escape(SPANK_PLUGIN)}", text, re.M):
        newline = newline_of(text)
        if text and not text.endswith("\n"):
            text += newline
        text += f"optional {SPANK_PLUGIN}{newline}"
    draft.other_texts[path] = text
