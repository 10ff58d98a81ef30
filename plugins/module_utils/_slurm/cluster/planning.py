"""The slurm_gpu role's plan, made on the controller: the cluster's files as they are to be. It writes nothing."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from ..._base import files
from ..._base.errors import GpufleetError
from ..._base.run import Run
from .. import client, copies, daemons, default_rules, keys, name_rules, release_rules, running_rules
from ..conf import edited_files, gres_rules, value_rules
from ..job_mode import hook_rules
from ..name_rules import Host
from . import cluster_rules, drift_rules, live_rules, node_rules, rehearsal, spread_rules, topology_rules
from . import state as slurm_state
from .addresses import with_needed_address
from .draft_rules import Draft, listed
from .plan_rules import Plan


def plan(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    cluster, hosts = options["cluster"], options["hosts"]
    config, state = copies.controllers_path(cluster), slurm_state.load()
    controller = next((host for host in hosts if host["is_controller"]), None) or _outside_the_play(config)
    running = slurm_state.running(config)
    # The nodes outside the play count too, or the files would depend on --limit.
    found = [host["version"] for host in (controller, *hosts)] + [n.get("Version") for n in running.nodes.values()]
    with edited_files.opened(Run(check_mode=True)) as group:
        draft = Draft(group.read, config, release_rules.oldest(found), running, cluster["allow_unsafe_changes"])
        earlier = [text for document in draft.original.values() for text in document.texts.values()]
        known = [*state.digests, *(copies.digests(text)[1] for text in earlier)]
        nodes = _draw_up(draft, controller, [_with_own_gres(host, known) for host in hosts], cluster)
        texts = {copies.name_of(path, config): text for path, text in draft.texts.items()}
        activation = cluster_rules.stronger(cluster_rules.activation(draft), state.unapplied)
    if activation and controller["is_installed"]:
        rehearsal.check_syntax(draft.main)
    others = _other_files(draft, texts, nodes)
    texts |= others
    before = {name: copies.read(copies.path_of(name, config)) for name in texts}
    known += [copies.digests(text)[1] for text in (*before.values(), *texts.values()) if text is not None]
    address, port = _controllers_address(draft), draft.main.get("SlurmctldPort", "6817").partition("-")[0]
    made = Plan(
        change=state.change or uuid.uuid4().hex,
        has_work=False,
        is_new=draft.is_new,
        is_up=running.is_up,
        needs_idle=draft.needs_idle,
        activation=activation,
        concerns_all=False,
        texts=texts,
        before=before,
        companions=[name for name in others if name in spread_rules.COMPANIONS],
        known=list(dict.fromkeys(known)),
        private={name: copies.privacy(copies.path_of(name, config)) for name in texts},
        stamps={name: copies.stamp(name, config) for name in texts},
        key=keys.of_controller(draft.main),
        hands_out_key=False,
        kept={},
        drops_epilog=hook_rules.has_epilog(draft.original["main"]) and not hook_rules.has_epilog(draft.main),
        controller=address,
        config_server=f"{address}:{port}" if _is_configless(draft) else "",
        nodes={host["name"]: _expected(draft, name, host, state.joining) for name, host in nodes.items()},
    )
    are_outdated = _compare_hosts(draft, made, hosts)
    missed = [node["name"] for node in made.nodes.values() if node["name"] in state.missed]
    if any("INVALID" in running.nodes.get(name, {}).get("State", "") for name in missed):
        made.activation = cluster_rules.stronger(made.activation, _reloading(draft))
    if made.activation:
        made.kept = _check_running(draft, made.activation, state)
        _name_the_unreached(draft, nodes, options["inventory"])
    made.concerns_all = bool(made.activation) or texts != before or made.known != state.digests
    has_joiners = any(node["name"] in state.joining for node in made.nodes.values())
    should_start = not running.is_up and daemons.is_waiting(daemons.CONTROLLER)
    made.has_work = made.concerns_all or are_outdated or has_joiners or should_start or bool(missed)
    run.pending += draft.pending
    run.warnings += draft.warnings
    return {"plan": vars(made)}


def _outside_the_play(config: str) -> Host:
    if copies.read(config) is None:
        raise GpufleetError(f"The controller has no {config}. Add it to --limit, and to the first batch.")
    return {"name": daemons.host_name(), "version": daemons.version(), "is_installed": True}


def _with_own_gres(host: Host, known: Sequence[str]) -> Host:
    copy = host["copies"].get("gres.conf")
    is_own = copy and copy[1] not in known and not host["is_configless"]
    return {**host, "own_gres": host["gres_text"] if is_own else None}


def _draw_up(draft: Draft, controller: Host, hosts: Sequence[Host], cluster: Mapping[str, Any]) -> dict[str, Host]:
    """Edits the draft, and gives the hosts that are nodes by Slurm's names for them."""
    if draft.is_new and (members := [host["name"] for host in hosts if host["runs_slurmd"]]):
        raise GpufleetError(
            f"{listed(members)} run slurmd, but {controller['name']} has no {draft.path}, so nothing was changed. "
            "Check the first host in slurm_controllers, or set slurm_gpu_config_path."
        )
    nodes = node_rules.with_models(draft.main, name_rules.nodes_by_name(draft.main, draft.running.nodes, hosts))
    draft.dynamic_nodes = {*draft.running.dynamic_nodes}
    draft.dynamic_nodes |= {
        name
        for name, host in nodes.items()
        if (host["slurmd"]["is_dynamic"] or host["slurmd"]["is_mapped"]) and name not in draft.main.nodes
    }
    for name in sorted(nodes.keys() - draft.main.nodes.keys() - draft.dynamic_nodes):
        nodes[name] = with_needed_address(nodes[name])
    cluster_rules.plan(draft, with_needed_address(controller) if draft.is_new else controller, nodes, cluster)
    topology_rules.plan(draft, nodes, _named_topologies(draft))
    return nodes


def _named_topologies(draft: Draft) -> dict[str, topology_rules.Units] | None:
    text = draft.read(draft.beside("topology.yaml"))
    if text is None or draft.version < default_rules.FIRST_WITH_TOPOLOGY_YAML:
        return None
    if not draft.running.is_up:
        raise GpufleetError(
            f"No controller runs, so what {draft.beside('topology.yaml')} holds is not known. Start it."
        )
    names = (topology_rules.DEFAULT, *topology_rules.names_in(text, draft.beside("topology.yaml")))
    return {name: client.topology(draft.path, name) for name in names}


def _other_files(draft: Draft, texts: Mapping[str, str], nodes: Mapping[str, Host]) -> dict[str, str]:
    """Those that the plan has not read. One that not all may read can hold a password, and is not carried around."""
    names = [name for name in (*spread_rules.TOPOLOGY_FILES, *spread_rules.COMPANIONS) if name not in texts]
    paths = {name: draft.beside(name) for name in names if os.path.isfile(draft.beside(name))}
    private = [name for name in paths if name in spread_rules.COMPANIONS and copies.privacy(paths[name])]
    if private and any(_is_new(draft, name) for name in nodes):
        draft.pending.append(f"copying {', '.join(private)} to the new nodes. It is private, so that is left to you.")
    return {name: files.read_text(path) for name, path in paths.items() if name not in private}


def _compare_hosts(draft: Draft, made: Plan, hosts: Sequence[Host]) -> bool:
    """Says whether a host needs something. A running slurmd that is behind has the cluster reconfigured."""
    wanted = {name: copies.digests(text) for name, text in made.texts.items()}
    are_outdated, leaving = False, dict[str, list[str]]()
    for host in hosts:
        have = host["copies"]
        share = copies.share(made, host, have, wanted, keeps_copies=not host["is_configless"])
        if share.foreign:
            raise GpufleetError(
                f"{', '.join(share.foreign)} on {host['name']} says something other than the controller's, so no file "
                "of Slurm's was changed. Make them agree, or set slurm_gpu_overwrite_node_files, which keeps a backup."
            )
        for name in share.own:
            leaving.setdefault(name, []).append(host["name"])
        needs_key = _needs_key(draft, made, host)
        made.hands_out_key |= needs_key
        needs_munge = made.key["kind"] == keys.MUNGE and host["munge_is_waiting"]
        are_outdated |= bool(share.written or needs_key or needs_munge or host["is_waiting"])
        loaded = [name for name in share.written if not copies.is_hook(name)]
        if host["runs_slurmd"] and any(name not in have or have[name][1] != wanted[name][1] for name in loaded):
            made.activation = cluster_rules.stronger(made.activation, _reloading(draft))
    draft.warnings += [
        f"{name} on {listed(names)} is not as the controller's, and was left so. Make them agree, or set "
        "slurm_gpu_overwrite_node_files, which keeps a backup."
        for name, names in leaving.items()
    ]
    return are_outdated


def _reloading(draft: Draft) -> str:
    return "restart" if draft.version < default_rules.FIRST_THAT_RECONFIGURES_ALL else "reconfigure"


def _needs_key(draft: Draft, made: Plan, host: Host) -> bool:
    key = made.key
    if key["digest"] and host["keys"][key["kind"]] == key["digest"]:
        return False
    if host["runs_slurmd"]:
        # Two files can differ and still share a key, so the controller has the last word.
        node = draft.running.nodes.get(made.nodes[host["name"]]["name"])
        if node and running_rules.is_responding(node):
            return False
        raise GpufleetError(
            f"{host['name']} runs slurmd with another key than the controller's, so it may belong to another "
            "cluster. No file of Slurm's was changed. Stop slurmd there, or take it out of slurm_nodes."
        )
    if host["runs_slurmctld"]:
        return False
    if not key["digest"] and not keys.is_to_be_made(key):
        raise GpufleetError(
            f"{host['name']} needs the cluster's key, and the controller has none in {key['path']}. No file of Slurm's "
            "was changed. Put the key there."
        )
    return True


def _check_running(draft: Draft, activation: str, state: slurm_state.State) -> dict[str, Any]:
    """Refuses what reading the files would end or lose. Gives what has to be set again afterwards."""
    running, found = draft.running, draft.original["main"]
    if running.jobs and (hazard := drift_rules.under_jobs(found, running.settings, running.nodes)):
        raise GpufleetError(
            f"{draft.path} has an edit that is not in effect yet, and could end jobs: {hazard}. No file of Slurm's was "
            "changed. Take that edit back, or apply it yourself."
        )
    loaded = state.loaded_document(running, found)
    if loss := drift_rules.of_partitions(draft.main, running.partitions, activation == "restart", loaded):
        raise GpufleetError(
            f"Reading its files would make Slurm forget that {loss}, so none of them was changed. Write that into "
            f"{draft.path} too, or take it back with scontrol."
        )
    kept, displaced = live_rules.kept(running, loaded, found, draft.main)
    if displaced:
        draft.warnings.append(
            f"{draft.path} states other values than the controller runs with, and they now take effect. To have an "
            f"earlier one back, run `scontrol update` with: {'; '.join(displaced[:20])}"
        )
    return live_rules.with_unfinished(kept, state.kept, is_loaded=loaded is found)


def _name_the_unreached(draft: Draft, nodes: Mapping[str, Host], inventory: Sequence[str]) -> None:
    short = {name.partition(".")[0] for name in inventory}
    by_host = name_rules.by_host_name(draft.main)
    reached = {*nodes, *short, *(name for host, name in by_host.items() if host.partition(".")[0] in short)}
    others = [name for name in draft.main.nodes if name not in reached]
    if others and not _is_configless(draft):
        draft.pending.append(
            f"copying Slurm's files to {listed(others)}, unless the inventory has them by other names."
        )


def _is_configless(draft: Draft) -> bool:
    return value_rules.has(draft.main.get("SlurmctldParameters"), "enable_configless")


def _is_new(draft: Draft, name: str) -> bool:
    return name in draft.main.nodes and name not in draft.original["main"].nodes


def _controllers_address(draft: Draft) -> str:
    name, _, address = [*draft.main.values("SlurmctldHost"), draft.main.get("ControlMachine")][0].partition("(")
    return address.rstrip(")") or draft.main.get("ControlAddr") or name


def _expected(draft: Draft, name: str, host: Host, joining: Sequence[str]) -> dict[str, Any]:
    """`is_checkable` where Slurm should find the GPUs that this run has given the node."""
    live, is_new = draft.running.nodes.get(name, {}), _is_new(draft, name)
    if name in draft.main.nodes:
        have = draft.main.nodes[name].values.get("gres", "")
        is_changed = is_new or draft.original["main"].nodes[name].values.get("gres", "") != have
    else:
        have, is_changed = live.get("Gres", ""), False
    is_changed |= draft.original["gres"].texts != draft.gres.texts
    # A site may define a node before the machine is there, or reimage it.
    is_bare = "slurm.conf" not in host["copies"] or host["lacks_scripts"]
    is_to_start = not host["runs_slurmd"] and (host["will_run_slurmd"] or not host["is_installed"])
    is_arriving = is_new or (is_bare and is_to_start and name in draft.main.nodes)
    is_joining = is_arriving or name in joining or running_rules.is_joining(live)
    if name in draft.unplaced and not is_joining:
        draft.pending.append(f"a switch or block for {name} in {draft.unplaced[name]}. Set slurm_gpu_switch for it.")
    return {
        "name": name,
        "gpus": gres_rules.gpu_count(have),
        "is_checkable": is_changed and not host["discovered"]["problem"] and bool(live or is_new or have),
        "is_new": is_new,
        "is_arriving": is_arriving,
        "is_joining": is_joining,
        "is_corrected": name in draft.corrected,
        "unplaced_in": draft.unplaced.get(name, ""),
        "will_run": host["will_run_slurmd"],
        "has_own_gres": host["own_gres"] is not None,
        "version": list(release_rules.release(host["version"])),
    }
