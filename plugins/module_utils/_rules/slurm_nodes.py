"""Planning the nodes of a cluster: their records, their GPUs and their partition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .._errors import ContentError, GpufleetError, about
from .._formats import hostlist, versions
from .._formats.slurm_document import Document
from . import gres, gres_edit, gres_request, slurm_defaults, slurm_edit, slurm_values
from .slurm_draft import Draft, listed

Host = Mapping[str, Any]
_NEW_PARTITION = "gpu"
_GRES_KEYS = ("AutoDetect", "Name", "Type", "File", "MultipleFiles", "Count", "Cores", "CPUs", "Links", "Flags")


def define(draft: Draft, nodes: Mapping[str, Host], options: Mapping[str, Any]) -> None:
    new = [name for name in nodes if name not in draft.main.nodes]
    asked = {name: slurm_defaults.new_node(nodes[name]) for name in new}
    changing = []
    for name in nodes.keys() - asked.keys():
        own, present = slurm_values.checked(nodes[name]["node_settings"], name), draft.main.nodes[name].values
        differing = {
            key.lower()
            for key, v in own.items()
            if slurm_values.merged(key, present.get(key.lower()), v) != present.get(key.lower())
        }
        asked[name] = nodes[name]["node_settings"]
        changing += [name] * bool(differing - {"features", "feature", "weight", "nodeaddr"})
    if changing and not draft.may(f"giving {listed(changing)} their slurm_gpu_node_settings", is_asked=True):
        for name in changing:
            del asked[name]
    draft.main = slurm_edit.apply(draft.main, nodes=asked, partitions=_partition(draft, new, options))
    # A DEFAULT record's GPUs are those of other nodes.
    inherited = {
        name: draft.main.nodes[name].values.get("gres", "") for name in new if "gres" not in map(str.lower, asked[name])
    }
    without = {
        name: {
            "Gres": [item for item in slurm_values.items(have) if item.partition(":")[0] not in ("gpu", "shard", "mps")]
        }
        for name, have in inherited.items()
        if gres.gpu_count(have)
    }
    draft.main = slurm_edit.apply(draft.main, nodes=without, replace=["Gres"])


def _partition(draft: Draft, new: list[str], options: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    partitions = draft.main.partitions
    defaults = [name for name, record in partitions.items() if slurm_values.is_true(record.values.get("default", ""))]
    name = options["partition"] or (defaults[-1] if defaults else "" if partitions else _NEW_PARTITION)
    values = {"Nodes": hostlist.fold(hostlist.in_order(new))} if new else {}
    if options["oversubscribe"]:
        # YAML reads a bare YES or NO as a truth value.
        values["OverSubscribe"] = {"True": "YES", "False": "NO"}.get(options["oversubscribe"], options["oversubscribe"])
    if not name or not (new or name in partitions):
        if values:
            draft.pending.append(f"no partition was changed for {', '.join(values)}. Name one in slurm_gpu_partition.")
        return {}
    return {name: values if partitions else {**values, "Default": "YES"}}


def take_own_gres(draft: Draft, texts: Mapping[str, str]) -> None:
    """Many sites give each node its own gres.conf. Its records go into the cluster's, under the node's name."""
    spelled, shared = {key.lower(): key for key in _GRES_KEYS}, gres_edit.Lines(draft.gres)
    parsed: dict[str, gres_edit.Lines] = {}
    by_kinds: dict[frozenset[str], dict[str, list[gres.Record]]] = defaultdict(dict)
    for name, text in texts.items():
        if text not in parsed:
            parsed[text] = _own_lines(name, text)
        own = parsed[text].records(name)
        kinds = frozenset(record["name"].lower() for record in (*own, *shared.records(name)))
        by_kinds[kinds][name] = [{spelled.get(k, k): v for k, v in one.items() if k != "autodetect"} for one in own]
    methods = {name: parsed[text].autodetect(name) for name, text in texts.items()}
    others = [other for other, record in draft.main.nodes.items() if record.values.get("gres")]
    for kinds, wanted in by_kinds.items():
        draft.gres = gres_edit.apply(draft.gres, wanted, methods, others, kinds)


def _own_lines(name: str, text: str) -> gres_edit.Lines:
    return gres_edit.Lines(Document(f"gres.conf of {name}", lambda _: text))


def give_gpus(draft: Draft, nodes: Mapping[str, Host], options: Mapping[str, Any]) -> None:
    """A node whose GPUs Slurm already has right is left as the site wrote it."""
    lines, sharing = gres_edit.Lines(draft.gres), gres.Sharing(options["shards"], options["mps"])
    _check_sharing(draft, sharing)
    wanted, unknown, differing = {}, defaultdict(list), []
    values: dict[str, dict[str, str]] = {}
    for name, host in nodes.items():
        present = draft.main.nodes[name].values
        if host["gpus"] is None and host["discovered"]["problem"]:
            unknown[host["discovered"]["problem"]].append(name)
            continue
        with about(f"the GPUs of {name}"):
            node = _node(host, present)
        whole, have = gres.node_gres(node.gpus, sharing), present.get("gres", "")
        if not node.gpus:
            continue
        if host.get("is_regrouped"):  # it is drained and idle, and what Slurm has is gone
            wanted[name], is_unsafe = node, False
        elif gres.gpu_count(have) and _is_served(lines, name, node, have, host["autodetect"]):
            whole = ",".join(item for item in whole.split(",") if not item.startswith("gpu:"))
            is_unsafe = any(
                f"{item.partition(':')[0]}:" in have and item not in have.split(",")
                for item in whole.split(",")
                if item
            )
        else:
            wanted[name], is_unsafe = node, bool(gres.gpu_count(have))
        values.update({name: {"Gres": whole}} if whole else {})
        differing += [name] * is_unsafe
    draft.pending += [
        f"the GPUs of {listed(names)} are not known yet: {why}. Run again once they are."
        for why, names in unknown.items()
    ]
    if differing and not draft.may(f"correcting the GPUs of {listed(differing)}, which are not as Slurm has them"):
        for name in differing:
            wanted.pop(name, None)
            values.pop(name, None)
    with about(draft.gres.path):
        draft.gres = gres_request.apply(draft.gres, draft.main, wanted)
    kinds = ["gpu", *(kind for kind, each in zip(("shard", "mps"), sharing) if each)]
    draft.main = slurm_edit.apply(draft.main, {"GresTypes": kinds} if values else {}, values)


def _node(host: Host, present: Mapping[str, str]) -> gres_request.Node:
    method = host["autodetect"]
    if method == "nvml" and host["is_installed"] and not host["discovered"]["has_nvml"]:
        raise ContentError("its Slurm has no NVML plugin. Install that, or set slurm_gpu_autodetect to auto.")
    if method == "nvidia" and versions.parse(host["version"]) < slurm_defaults.FIRST_WITH_NVIDIA_DETECTION:
        raise ContentError("AutoDetect=nvidia came with Slurm 24.11. Set slurm_gpu_autodetect to auto.")
    if host["gpus"] is None:
        return gres_request.discovered(host["discovered"], present, method)
    return gres_request.Node(gres.declared(host["gpus"], "slurm_gpu_gpus"), "off" if method == "auto" else method)


def _is_served(lines: gres_edit.Lines, name: str, node: gres_request.Node, have: str, asked_method: str) -> bool:
    method, files = lines.autodetect(name) or "off", lines.gpu_files(name)
    if gres.gpu_count(have) != gres.gpu_count(gres.node_gres(node.gpus, gres.Sharing())) or "" in files:
        return False
    if asked_method not in ("auto", method):
        return False
    devices = {f"/dev/nvidia{gpu.minor}" for gpu in node.gpus}
    return method != "off" or {file.partition(",")[0] for file in files} == devices


def _check_sharing(draft: Draft, sharing: gres.Sharing) -> None:
    if all(sharing) or min(sharing) < 0:
        raise GpufleetError("Set one of slurm_gpu_shards and slurm_gpu_mps, to a number for each GPU, or neither.")
    if sharing.shards and draft.version < slurm_defaults.FIRST_WITH_SHARDS:
        raise GpufleetError("Shards came with Slurm 22.05. Use slurm_gpu_mps, or neither.")
    usual = "cons_tres" if draft.version >= slurm_defaults.FIRST_WITHOUT_OLD_RECIPES else "linear"
    if any(sharing) and not draft.main.get("SelectType", usual).lower().endswith("cons_tres"):
        raise GpufleetError("Shards and MPS need SelectType=select/cons_tres. Set that in slurm_gpu_settings first.")
