"""The slurm_gpu role's second step, on the controller: the cluster's files as they are to be. It writes nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import GpufleetError
from .._formats import versions
from .._host import slurm
from .._rules import gres, slurm_cluster, slurm_defaults, slurm_drift, slurm_values
from .._rules.slurm_draft import Draft, listed
from .._rules.slurm_nodes import Host
from . import slurm_checks, slurm_controller, slurm_copies, slurm_files, slurm_host
from .run import Run
from .slurm_addresses import with_needed_address


def plan(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    cluster, hosts = options["cluster"], options["hosts"]
    config = slurm_host.config_path(cluster, is_controller=True)
    controller = next((host for host in hosts if host["is_controller"]), None) or _outside_the_play(config)
    jobs = slurm.job_count(config)
    with slurm_files.opened(Run(check_mode=True)) as group:
        draft = Draft(
            group.read,
            config,
            slurm_cluster.check_versions(controller, hosts),
            jobs == 0,
            cluster["allow_unsafe_changes"],
        )
        state = slurm_controller.load_state()
        earlier = {path: text for one in draft.original.values() for path, text in one.texts.items()}
        known = [*state["digests"], *(slurm_copies.digests(text)[1] for text in earlier.values())]
        nodes = slurm_cluster.nodes_by_name(draft.main, [_with_own_gres(host, known) for host in hosts])
        draft.dynamic_nodes = [name for name, node in slurm.nodes(config).items() if "DYNAMIC" in node["State"]]
        known_to_slurm = {*draft.main.nodes, *draft.dynamic_nodes}
        nodes |= {name: with_needed_address(host) for name, host in nodes.items() if name not in known_to_slurm}
        slurm_cluster.plan(draft, with_needed_address(controller) if draft.is_new else controller, nodes, cluster)
        texts = {slurm_copies.name_of(path, config): text for path, text in draft.texts.items()}
        before = {name: group.read(slurm_copies.path_of(name, config)) for name in texts}
        seeds = _seeds(draft, texts, has_new_nodes=bool(nodes.keys() - draft.original["main"].nodes.keys()))
        activation = max(slurm_cluster.activation(draft), state["unapplied"])
    if activation and controller["is_installed"]:
        slurm_checks.check_syntax(draft.main)
    wanted = {name: slurm_copies.digests(text) for name, text in texts.items()}
    known = list(
        dict.fromkeys(
            [*known, *(slurm_copies.digests(t)[1] for t in before.values() if t), *(d[1] for d in wanted.values())]
        )
    )
    key = _key(draft, config)
    outdated, unloaded = _compare(hosts, nodes, wanted, known, key, cluster["overwrite_node_files"])
    if unloaded:
        activation = max(
            activation, "restart" if draft.version < slurm_defaults.FIRST_THAT_RECONFIGURES_ALL else "reconfigure"
        )
    _check_running(draft, config, jobs, activation)
    _name_the_unreached(draft, nodes, options["inventory"], activation)
    run.pending += draft.pending
    is_configless = slurm_values.has(draft.main.get("SlurmctldParameters"), "enable_configless")
    has_work = bool(activation or outdated or texts != before or known != state["digests"])
    found = {
        "has_work": has_work or slurm_host.is_waiting(slurm.CONTROLLER),
        "hands_out_key": any(not key["digest"] or host["keys"][key["kind"]] != key["digest"] for host in hosts),
        "activation": activation,
    }
    found |= {"texts": texts, "before": before, "seeds": seeds, "known": known, "key": key}
    found |= {
        "is_new": draft.is_new,
        "needs_idle": draft.needs_idle,
        "changes_files": texts != before or bool(state["unapplied"]),
    }
    found["private"] = {name: slurm_copies.privacy(slurm_copies.path_of(name, config)) for name in texts}
    found["controller"], port = _controllers_address(draft), draft.main.get("SlurmctldPort", "6817").partition("-")[0]
    found["config_server"] = f"{found['controller']}:{port}" if is_configless else ""
    found["nodes"] = {host["name"]: _expected(draft, name, host) for name, host in nodes.items()}
    return {"plan": found}


def _outside_the_play(config: str) -> Host:
    if not (version := slurm.version()) or slurm_copies.read(config) is None:
        raise GpufleetError(f"The controller has no Slurm, or no {config}. Add it to --limit, and to the first batch.")
    return {"name": slurm.host_name(), "version": version, "is_installed": True}


def _with_own_gres(host: Host, known: Sequence[str]) -> Host:
    is_own = not host["is_configless"] and bool(slurm_copies.foreign(host["copies"], {"gres.conf": ""}, known))
    return {**host, "own_gres": host["gres_text"] if is_own else None}


def _key(draft: Draft, config: str) -> dict[str, str]:
    kind = "auth/slurm" if draft.main.get("AuthType").lower().endswith("slurm") else "auth/munge"
    path = slurm_copies.path_of(slurm_host.KEYS[kind], config)
    return {"kind": kind, "path": path, "digest": slurm_copies.key_digest(path)}


def _compare(
    hosts: Sequence[Host],
    nodes: Mapping[str, Host],
    wanted: Mapping[str, Sequence[str]],
    known: Sequence[str],
    key: Mapping[str, str],
    overwrite: bool,
) -> tuple[list[str], bool]:
    """The hosts that need something, and whether a running slurmd has to take a change."""
    outdated, unloaded = [], False
    taken_in = {host["name"] for host in nodes.values() if host["own_gres"] is not None}
    for host in hosts:
        have = host["copies"]
        names = [name for name in wanted if slurm_copies.is_hook(name) or not host["is_configless"]]
        foreign = [
            n
            for n in slurm_copies.foreign(have, dict.fromkeys(names), known)
            if n != "gres.conf" or host["name"] not in taken_in
        ]
        if foreign and not overwrite and (host["is_node"] or foreign != ["gres.conf"]):
            raise GpufleetError(
                f"{', '.join(foreign)} on {host['name']} says something other than the controller's, so no file of "
                "Slurm's was changed. Make them agree, or set slurm_gpu_overwrite_node_files, which keeps a backup."
            )
        has_key = bool(key["digest"]) and host["keys"][key["kind"]] == key["digest"]
        if not has_key and host["runs_slurmd"]:
            raise GpufleetError(
                f"{host['name']} runs slurmd with another key than the controller's, so it may belong to another "
                "cluster. No file of Slurm's was changed. Stop slurmd there, or take it out of slurm_nodes."
            )
        if not has_key or host["is_waiting"] or any(have.get(name) != wanted[name] for name in names):
            outdated.append(host["name"])
        differs = any(have.get(n, "--")[1] != wanted[n][1] for n in names if not slurm_copies.is_hook(n))
        unloaded |= host["runs_slurmd"] and differs
    return outdated, unloaded


def _check_running(draft: Draft, config: str, jobs: int | None, activation: str) -> None:
    if not activation:
        return
    if jobs and (
        hazard := slurm_drift.under_jobs(draft.original["main"], slurm.loaded_settings(config), slurm.nodes(config))
    ):
        raise GpufleetError(
            f"{config} has an edit that is not in effect yet, and could end jobs: {hazard}. No file of Slurm's was "
            "changed. Take that edit back, or apply it yourself."
        )
    if loss := slurm_drift.of_partitions(draft.main, slurm.partitions(config), activation == "restart"):
        raise GpufleetError(
            f"Reading its files would make Slurm forget that {loss}, so none of them was changed. Write that into "
            f"{config} too, or take it back with scontrol."
        )


def _seeds(draft: Draft, texts: Mapping[str, str], has_new_nodes: bool) -> dict[str, str]:
    """One that not all may read can hold a password, and is not carried around."""
    paths = {
        name: path for name in slurm_copies.SEEDS if name not in texts and os.path.isfile(path := draft.beside(name))
    }
    private = [name for name, path in paths.items() if slurm_copies.privacy(path)]
    if private and has_new_nodes:
        draft.pending.append(f"copying {', '.join(private)} to the new nodes. It is private, so that is left to you.")
    return {name: slurm_copies.read(path) or "" for name, path in paths.items() if name not in private}


def _name_the_unreached(draft: Draft, nodes: Mapping[str, Host], inventory: Sequence[str], activation: str) -> None:
    reached = {*nodes, *(name.partition(".")[0] for name in inventory)}
    others = [name for name in draft.main.nodes if name not in reached]
    if activation and others and not slurm_values.has(draft.main.get("SlurmctldParameters"), "enable_configless"):
        draft.pending.append(
            f"copying Slurm's files to {listed(others)}, unless the inventory has them by other names."
        )


def _controllers_address(draft: Draft) -> str:
    name, _, address = [*draft.main.values("SlurmctldHost"), draft.main.get("ControlMachine")][0].partition("(")
    return address.rstrip(")") or draft.main.get("ControlAddr") or name


def _expected(draft: Draft, name: str, host: Host) -> dict[str, Any]:
    """`is_checkable` where Slurm should find the GPUs that this run has given the node."""
    have, earlier = draft.main.nodes[name].values.get("gres", ""), draft.original["main"].nodes.get(name)
    is_changed = (
        not earlier or earlier.values.get("gres", "") != have or draft.original["gres"].texts != draft.gres.texts
    )
    return {
        "name": name,
        "gpus": gres.gpu_count(have),
        "is_checkable": is_changed and not host["discovered"]["problem"],
        "is_new": not earlier,
        "will_run": host["will_run_slurmd"],
        "own_gres": host["own_gres"],
        "version": list(versions.parse(host["version"])),
    }
