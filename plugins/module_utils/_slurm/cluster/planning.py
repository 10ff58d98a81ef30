"""Makes the plan on the controller: the cluster's files as they are to be. It writes nothing."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._base import files
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._system.check_rules import some
from .. import client, copies, daemons, default_rules, keys, name_rules, release_rules, running_rules
from ..conf import edited_files, gres_rules, value_rules
from ..job_mode import hook_rules
from ..variable_rules import Cluster
from . import (
    cluster_rules,
    drift_rules,
    leftovers,
    live_rules,
    node_rules,
    rehearsal,
    retired,
    spread_rules,
    state,
    topology_rules,
)
from .addresses import with_needed_address
from .draft_rules import Draft, listed
from .host_rules import Host
from .plan_rules import Activation, Kept, Plan, PlannedNode


def plan(
    run: Run, cluster: Cluster, hosts: list[Host], inventory: list[str], *, are_releases_checked: bool
) -> dict[str, Any]:
    """Give the `plan`, or `needs_installing` where the hosts' releases have to be checked first, each on its own."""
    return plan_with(_place, run, cluster, hosts, inventory, are_releases_checked=are_releases_checked)


def plan_with(
    place: Callable[[Draft, Mapping[str, Host]], None],
    run: Run,
    cluster: Cluster,
    hosts: list[Host],
    inventory: list[str],
    *,
    are_releases_checked: bool,
) -> dict[str, Any]:
    """As `plan`. `place` puts the nodes into the topology."""
    controller = next((host for host in hosts if host.is_controller), None)
    version = controller.version if controller else daemons.version()
    if not are_releases_checked and not release_rules.serves_all(version, {host.version for host in hosts}):
        return {"needs_installing": True}
    config = cluster.config_path or daemons.config_path(daemons.CONTROLLER)
    stored = state.load()
    if not controller and copies.read(config) is None:
        raise GpufleetError(
            f"Slurm's controller has no {config}, and is not in this run, so the cluster cannot be set up. Add that "
            "host to --limit, and to the first batch."
        )
    running = state.running(config)
    # The nodes outside the play count too, or the files would depend on --limit.
    found = [version, *(host.version for host in hosts), *(node.get("Version") for node in running.nodes.values())]
    with edited_files.opened(Run(check_mode=True)) as group:
        draft = Draft(group.read, config, release_rules.oldest(found), running, cluster.allow_unsafe_changes)
        hosts = retired.left_out(draft, hosts)
        earlier = [text for document in draft.original for text in document.texts.values()]
        known = [*stored.digests, *(copies.digest(text).meaning for text in earlier)]
        nodes = _draw_up(draft, controller, [_without_shared_gres(host, known) for host in hosts], cluster)
        place(draft, nodes)
        leftovers.plan(run, draft, nodes, cluster)
        texts = {copies.name_of(path, config): text for path, text in draft.texts.items()}
        activation = max(cluster_rules.activation(draft), stored.owed_activation)
    if activation and (not controller or controller.is_installed):
        rehearsal.check_syntax(draft.main)
    made = _from_draft(draft, nodes, texts, known, activation=activation, stored=stored)
    are_outdated = _compare_hosts(draft, made, hosts)
    missed = [node.name for node in made.nodes.values() if node.name in stored.missed]
    if any("INVALID" in running.nodes.get(name, {}).get("State", "") for name in missed):
        made.activation = max(made.activation, _reloading(draft))
    if made.activation:
        made.kept = _check_running(run, draft, made.activation, stored)
        _name_the_unreached(draft, nodes, inventory)
    made.concerns_all = bool(made.activation) or made.texts != made.before or made.known != stored.digests
    has_joiners = any(node.name in stored.joining for node in made.nodes.values())
    should_start = not running.is_up and daemons.is_waiting(daemons.CONTROLLER)
    made.has_work = made.concerns_all or are_outdated or has_joiners or should_start or bool(missed)
    run.pending += draft.pending
    run.warnings += draft.warnings
    return {"plan": made}


def of_edit(run: Run, draft: Draft, inventory: Sequence[str], known: Sequence[str], least: Activation) -> Plan:
    """Plan a change that sets no host up, and only gives them all the draft's files."""
    stored = state.load()
    texts = {copies.name_of(path, draft.path): text for path, text in draft.texts.items()}
    if activation := max(cluster_rules.activation(draft), stored.owed_activation, least):
        rehearsal.check_syntax(draft.main)
    made = _from_draft(draft, {}, texts, [*stored.digests, *known], activation=activation, stored=stored)
    if activation:
        made.kept = _check_running(run, draft, activation, stored)
        _name_the_unreached(draft, {}, inventory)
    made.has_work = made.concerns_all = bool(activation)
    run.pending += draft.pending
    run.warnings += draft.warnings
    return made


def _from_draft(
    draft: Draft,
    nodes: Mapping[str, Host],
    texts: Mapping[str, str],
    known: Sequence[str],
    *,
    activation: Activation,
    stored: state.State,
) -> Plan:
    others = _other_files(draft, texts, nodes)
    texts = {**texts, **others}
    deleted = [copies.name_of(path, draft.path) for path in draft.deleted]
    paths = {name: copies.path_of(name, draft.path) for name in (*texts, *deleted)}
    before = {name: copies.read(path) for name, path in paths.items()}
    meanings = [copies.digest(text).meaning for text in (*before.values(), *texts.values()) if text is not None]
    address = _controllers_address(draft)
    port = draft.main.get("SlurmctldPort", "6817").partition("-")[0]
    return Plan(
        change=stored.change or uuid.uuid4().hex,
        config=draft.path,
        is_new=draft.is_new,
        is_up=draft.running.is_up,
        needs_idle=draft.needs_idle,
        activation=activation,
        texts=texts,
        before=before,
        companions=[name for name in others if name in spread_rules.COMPANIONS],
        known=list(dict.fromkeys([*known, *meanings])),
        private={name: copies.privacy(path) for name, path in paths.items()},
        stamps={name: copies.stamp(name, draft.path) for name in paths},
        key=keys.of_controller(draft.main),
        drops_epilog=hook_rules.has_epilog(draft.original.main) and not hook_rules.has_epilog(draft.main),
        controller_address=address,
        config_server=f"{address}:{port}" if _is_configless(draft) else "",
        nodes={host.name: _planned_node(draft, name, host, stored.joining) for name, host in nodes.items()},
        deleted=deleted,
        backs_up=draft.backs_up,
    )


def _without_shared_gres(host: Host, known: Sequence[str]) -> Host:
    copy = host.copies.get("gres.conf")
    is_own = copy and copy.meaning not in known and not host.is_configless
    return host if is_own else replace(host, own_gres=None)


def _draw_up(draft: Draft, controller: Host | None, hosts: Sequence[Host], cluster: Cluster) -> dict[str, Host]:
    """Edit the draft, and give the hosts that are nodes by Slurm's names for them."""
    founder = controller if draft.is_new else None
    members = [host.name for host in hosts if host.runs_slurmd]
    if founder and members:
        raise GpufleetError(
            f"{listed(members)} run slurmd, but {founder.name} has no {draft.path}, so nothing was changed. "
            "Check the first host in slurm_controllers, or set slurm_gpu_config_path."
        )
    nodes = node_rules.with_models(draft.main, name_rules.nodes_by_name(draft.main, draft.running.nodes, hosts))
    draft.dynamic_nodes = {*draft.running.dynamic_nodes}
    draft.dynamic_nodes |= {
        name
        for name, host in nodes.items()
        if (host.slurmd.is_dynamic or host.slurmd.is_mapped) and name not in draft.main.nodes
    }
    for name in sorted(nodes.keys() - draft.main.nodes.keys() - draft.dynamic_nodes):
        nodes[name] = with_needed_address(nodes[name])
    cluster_rules.plan(draft, with_needed_address(founder) if founder else None, nodes, cluster)
    return nodes


def _place(draft: Draft, nodes: Mapping[str, Host]) -> None:
    topology_rules.plan(draft, nodes, named_topologies(draft))


def named_topologies(draft: Draft) -> dict[str, topology_rules.Units] | None:
    text = draft.read(draft.beside("topology.yaml"))
    if text is None or draft.version < default_rules.FIRST_WITH_TOPOLOGY_YAML:
        return None
    if not draft.running.is_up:
        raise GpufleetError(
            f"slurmctld does not run, so the topologies in {draft.beside('topology.yaml')} are not known. Start "
            "slurmctld, and run again."
        )
    names = (topology_rules.DEFAULT, *topology_rules.names_in(text, draft.beside("topology.yaml")))
    return {name: client.topology(draft.path, name) for name in names}


def _other_files(draft: Draft, texts: Mapping[str, str], nodes: Mapping[str, Host]) -> dict[str, str]:
    """Read the files that the draft has not. One that not all may read can hold a password, and is left out."""
    names = [name for name in (*spread_rules.TOPOLOGY_FILES, *spread_rules.COMPANIONS) if name not in texts]
    paths = {name: draft.beside(name) for name in names if os.path.isfile(draft.beside(name))}
    paths = {name: path for name, path in paths.items() if path not in draft.deleted}
    private = [name for name in paths if name in spread_rules.COMPANIONS and copies.privacy(paths[name])]
    if private and any(_is_new(draft, name) for name in nodes):
        draft.pending.append(
            f"copying {', '.join(private)} to the new nodes. A file that not everyone may read can hold a password, so "
            "copy it yourself."
        )
    return {name: files.read_text(path) for name, path in paths.items() if name not in private}


def _compare_hosts(draft: Draft, made: Plan, hosts: Sequence[Host]) -> bool:
    """Say whether a host needs something. A running slurmd that is behind has the cluster reconfigured."""
    wanted = {name: copies.digest(text) for name, text in made.texts.items()}
    are_outdated = False
    leaving: dict[str, list[str]] = {}
    foreign: dict[str, list[str]] = {}
    for host in hosts:
        have = host.copies
        share = copies.share(made, host, have, wanted, keeps_copies=not host.is_configless)
        for name in share.foreign:
            foreign.setdefault(name, []).append(host.name)
        for name in share.own:
            leaving.setdefault(name, []).append(host.name)
        needs_key = _needs_key(draft, made, host)
        made.hands_out_key |= needs_key
        needs_munge = made.key.kind == keys.MUNGE and host.munge_is_waiting
        are_outdated |= bool(share.written or needs_key or needs_munge or host.slurmd_is_waiting)
        loaded = [name for name in share.written if not copies.is_hook(name)]
        if host.runs_slurmd and any(name not in have or have[name].meaning != wanted[name].meaning for name in loaded):
            made.activation = max(made.activation, _reloading(draft))
    if foreign:
        differing = "; ".join(f"{name} on {listed(names)}" for name, names in foreign.items())
        raise GpufleetError(
            f"{differing} differs from the copy on Slurm's controller, so no file of Slurm's was changed. Compare the "
            "copies with diff and make them agree, or set slurm_gpu_overwrite_node_files to true, which replaces the "
            "nodes' copies and keeps backups."
        )
    draft.warnings += [
        f"{name} on {listed(names)} differs from the copy on Slurm's controller, and was left alone. Make the "
        "copies agree, or set slurm_gpu_overwrite_node_files to true, which replaces the file and keeps a backup."
        for name, names in leaving.items()
    ]
    return are_outdated


def _reloading(draft: Draft) -> Activation:
    return Activation.RESTART if draft.version < default_rules.FIRST_THAT_RECONFIGURES_ALL else Activation.RECONFIGURE


def _needs_key(draft: Draft, made: Plan, host: Host) -> bool:
    key = made.key
    if key.digest and host.keys[key.kind] == key.digest:
        return False
    if host.runs_slurmd:
        # Two files can differ and still share a key, so the controller has the last word.
        node = draft.running.nodes.get(made.nodes[host.name].name)
        if node and running_rules.is_responding(node):
            return False
        raise GpufleetError(
            f"{host.name} runs slurmd with another key than Slurm's controller has, so it may belong to another "
            f"cluster. No file of Slurm's was changed. Stop slurmd on {host.name}, or take that host out of "
            "slurm_nodes."
        )
    if host.runs_slurmctld:
        return False
    if not key.digest and not keys.is_to_be_made(key):
        raise GpufleetError(
            f"{host.name} needs the cluster's key, and Slurm's controller has none in {key.path}. No file of Slurm's "
            "was changed. Put the key there."
        )
    return True


def _check_running(run: Run, draft: Draft, activation: Activation, stored: state.State) -> Kept:
    """Refuse what reading the files would end or lose, and give what has to be set again afterwards."""
    running, found = draft.running, draft.original.main
    if running.jobs and (hazard := drift_rules.under_jobs(found, running.settings, running.nodes)):
        raise GpufleetError(
            f"{draft.path} has an edit that is not in effect yet, and could end jobs: {hazard}. No file of Slurm's was "
            "changed. Undo that edit, or have Slurm load it yourself."
        )
    loaded = stored.loaded_document(running, found)
    is_restart = activation is Activation.RESTART
    if loss := drift_rules.of_partitions(draft.main, running.partitions, loaded, is_restart=is_restart):
        raise GpufleetError(
            f"Reloading would make Slurm forget that {loss}, which {draft.path} does not say. No file of Slurm's was "
            "changed. Write the same into that file on every host that has it, or undo it with scontrol."
        )
    kept, displaced = live_rules.kept(running, loaded, found, draft.main)
    if displaced:
        warning = (
            f"{draft.path} has other values than slurmctld runs with, and the file's values now take effect. To get an "
            f"earlier value back, run `scontrol update` with: {'; '.join(some(displaced, 20))}"
        )
        draft.warnings.append(warning)
        run.digest.notices.append(warning)  # the summary has no warnings, and this one must not be missed
    return live_rules.with_unfinished(kept, stored.kept) if stored.kept and loaded is found else kept


def _name_the_unreached(draft: Draft, nodes: Mapping[str, Host], inventory: Sequence[str]) -> None:
    short = {name.partition(".")[0] for name in inventory}
    by_host = name_rules.by_host_name(draft.main)
    reached = {*nodes, *short, *(name for host, name in by_host.items() if host.partition(".")[0] in short)}
    others = [name for name in draft.main.nodes if name not in reached]
    if others and not _is_configless(draft):
        draft.pending.append(
            f"copying Slurm's files to {listed(others)}. No host in the inventory has such a name. Add those nodes to "
            "slurm_nodes, or copy the files yourself, unless the inventory has them by other names."
        )


def _is_configless(draft: Draft) -> bool:
    return value_rules.has(draft.main.get("SlurmctldParameters"), "enable_configless")


def _is_new(draft: Draft, name: str) -> bool:
    return name in draft.main.nodes and name not in draft.original.main.nodes


def _controllers_address(draft: Draft) -> str:
    name, _separator, address = [*draft.main.values("SlurmctldHost"), draft.main.get("ControlMachine")][0].partition(
        "("
    )
    return address.rstrip(")") or draft.main.get("ControlAddr") or name


def _planned_node(draft: Draft, name: str, host: Host, joining: Sequence[str]) -> PlannedNode:
    live, is_new = draft.running.nodes.get(name, {}), _is_new(draft, name)
    if name in draft.main.nodes:
        have = draft.main.nodes[name].values.get("gres", "")
        is_changed = is_new or draft.original.main.nodes[name].values.get("gres", "") != have
    else:
        have, is_changed = live.get("Gres", ""), False
    is_changed |= draft.original.gres.texts != draft.gres.texts
    # A site may define a node before the machine is there, or reimage it.
    is_bare = "slurm.conf" not in host.copies or host.lacks_scripts
    is_to_start = not host.runs_slurmd and (host.will_run_slurmd or not host.is_installed)
    is_arriving = is_new or (is_bare and is_to_start and name in draft.main.nodes)
    is_joining = is_arriving or name in joining or running_rules.is_joining(live)
    if name in draft.unplaced and not is_joining:
        draft.pending.append(
            f"putting {name} on a switch or into a block in {draft.unplaced[name]}. Set slurm_gpu_switch for that node."
        )
    return PlannedNode(
        name=name,
        gpus=gres_rules.gpu_count(have),
        is_checkable=is_changed and not host.discovered["problem"] and bool(live or is_new or have),
        is_new=is_new,
        is_arriving=is_arriving,
        is_joining=is_joining,
        is_corrected=name in draft.corrected,
        unplaced_in=draft.unplaced.get(name, ""),
        will_run=host.will_run_slurmd,
        has_own_gres=host.own_gres is not None,
        release=release_rules.release(host.version),
    )
