"""Plans the nodes' GPUs, in gres.conf and in slurm.conf."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ..._base import versions
from ..._base.errors import ContentError, GpufleetError, about
from .. import default_rules, running_rules
from ..conf import edit_rules, gres_edit_rules, gres_request_rules, gres_rules, value_rules
from ..conf.document_text import Document
from .draft_rules import Draft, listed
from .host_rules import Host

_GRES_KEYS = ("AutoDetect", "Name", "Type", "File", "MultipleFiles", "Count", "Cores", "CPUs", "Links", "Flags")


def take_own_gres(draft: Draft, texts: Mapping[str, str]) -> None:
    """Move the records of each node's own gres.conf into the cluster's, under the node's name."""
    spelled = {key.lower(): key for key in _GRES_KEYS}
    shared = gres_edit_rules.Lines(draft.gres)
    parsed: dict[str, gres_edit_rules.Lines] = {}
    by_kinds: dict[frozenset[str], dict[str, list[gres_rules.Record]]] = defaultdict(dict)
    for name, text in texts.items():
        if text not in parsed:
            parsed[text] = _own_lines(name, text)
        own = parsed[text].records(name)
        kinds = frozenset(record["name"].lower() for record in (*own, *shared.records(name)))
        by_kinds[kinds][name] = [{spelled.get(k, k): v for k, v in one.items() if k != "autodetect"} for one in own]
    methods = {name: parsed[text].autodetect(name) for name, text in texts.items()}
    others = [other for other, record in draft.main.nodes.items() if record.values.get("gres")]
    others += draft.dynamic_nodes
    for kinds, wanted in by_kinds.items():
        draft.gres = gres_edit_rules.apply(draft.gres, wanted, methods, others, kinds)


def _own_lines(name: str, text: str) -> gres_edit_rules.Lines:
    return gres_edit_rules.Lines(Document(f"gres.conf of {name}", lambda _: text))


def give_gpus(draft: Draft, nodes: Mapping[str, Host]) -> None:
    """Give each node its GPUs. One that Slurm already has right is left as the site wrote it."""
    lines = gres_edit_rules.Lines(draft.gres)
    wanted: dict[str, gres_request_rules.Node] = {}
    values: dict[str, str] = {}
    unknown, unsafe = defaultdict(list), []
    for name, host in nodes.items():
        sharing = _sharing(draft, host)
        if not host.settings.declares_gpus and host.discovered["problem"]:
            unknown[host.discovered["problem"]].append(name)
            continue
        present = draft.main.nodes[name].values if name in draft.main.nodes else {}
        with about(f"the GPUs of {name}"):
            node = _node(host, present)
        whole = gres_rules.node_gres(node.gpus, sharing)
        have = present.get("gres", "")
        if name in draft.dynamic_nodes:
            _advise_dynamic(draft, name, whole)
        elif node.gpus and _is_served(lines, name, node, have, host):
            shares = [item for item in whole.split(",") if not item.startswith("gpu:")]
            values[name] = ",".join(shares)
            if any(f"{item.partition(':')[0]}:" in have and item not in have.split(",") for item in shares):
                unsafe.append(name)
        elif node.gpus:
            wanted[name], values[name] = node, whole
            if gres_rules.gpu_count(have) and not _has_nothing_to_lose(draft, name, host, whole):
                unsafe.append(name)
    for why, names in unknown.items():
        draft.pending.append(
            f"giving Slurm the GPUs of {listed(names)}, which are not known yet: {why}. The first run that can see "
            "them adds them, which may be the one that installs the driver."
        )
    if unsafe and not draft.may(f"correcting the GPUs of {listed(unsafe)}, which differ from those in Slurm's files"):
        for name in unsafe:
            wanted.pop(name, None)
            del values[name]
    draft.corrected = {name for name in wanted if "INVALID" in draft.running.nodes.get(name, {}).get("State", "")}
    _write(draft, wanted, {name: value for name, value in values.items() if value})


def _write(draft: Draft, wanted: Mapping[str, gres_request_rules.Node], values: Mapping[str, str]) -> None:
    general = gres_edit_rules.Lines(draft.gres).records("")
    with about(draft.gres.path):
        draft.gres = gres_request_rules.apply(draft.gres, draft.main, wanted, draft.dynamic_nodes)
    if draft.dynamic_nodes and gres_edit_rules.Lines(draft.gres).records("") != general:
        draft.warnings.append(
            f"The lines of {draft.gres.path} that had no NodeName now list their nodes. If you add a dynamic node with "
            "a new name, give it a line of its own in that file."
        )
    kinds = list(dict.fromkeys(item.partition(":")[0] for value in values.values() for item in value.split(",")))
    settings = {"GresTypes": list(dict.fromkeys(["gpu", *kinds]))} if values else {}
    draft.main = edit_rules.apply(draft.main, settings, {name: {"Gres": value} for name, value in values.items()})


def _has_nothing_to_lose(draft: Draft, name: str, host: Host, whole: str) -> bool:
    """Say whether its MIG layout is new, or Slurm rejects it while idle and no job's request would change."""
    if host.is_regrouped:
        return True
    live, have = draft.running.nodes.get(name), draft.main.nodes[name].values["gres"]
    is_rejected = bool(live and "INVALID" in live["State"] and not running_rules.is_busy(live))
    return is_rejected and value_rules.merged("Gres", have, whole) == have


def _advise_dynamic(draft: Draft, name: str, whole: str) -> None:
    live = draft.running.nodes.get(name)
    if live and gres_rules.gpu_count(live.get("Gres", "")) != gres_rules.gpu_count(whole):
        draft.pending.append(
            f"giving Slurm the GPUs of {name}, which is a dynamic node. Start its slurmd with --conf 'Gres={whole}', "
            "and add a line for the GPUs to gres.conf. Once the node is idle, delete it with scontrol and restart its "
            "slurmd."
        )


def _node(host: Host, present: Mapping[str, str]) -> gres_request_rules.Node:
    method = host.settings.autodetect
    if method == "nvml" and host.is_installed and not host.discovered["has_nvml"]:
        raise ContentError(
            "this node's Slurm has no NVML plugin. Install the plugin, or set slurm_gpu_autodetect to auto."
        )
    if method == "nvidia" and versions.parse(host.version) < default_rules.FIRST_WITH_NVIDIA_DETECTION:
        raise ContentError("AutoDetect=nvidia needs Slurm 24.11 or newer. Set slurm_gpu_autodetect to auto.")
    if not host.settings.declares_gpus:
        return gres_request_rules.discovered(host.discovered, present, method)
    return gres_request_rules.Node(
        gres_rules.declared(host.settings.gpus, "slurm_gpu_gpus"), "off" if method == "auto" else method
    )


def _is_served(lines: gres_edit_rules.Lines, name: str, node: gres_request_rules.Node, have: str, host: Host) -> bool:
    method, files = lines.autodetect(name) or "off", lines.gpu_files(name)
    count = gres_rules.gpu_count(gres_rules.node_gres(node.gpus, gres_rules.Sharing()))
    if gres_rules.gpu_count(have) != count or "" in files:
        return False
    if host.is_regrouped or host.settings.autodetect not in ("auto", method):
        return False
    types = gres_rules.gpu_types(have)
    if method != "off":
        detected = host.discovered["detected_names"]
        return not detected or all(any(kind in one for one in detected) for kind in types)
    devices = {f"/dev/nvidia{gpu.minor}" for gpu in node.gpus}
    return {file.partition(",")[0] for file in files} == devices and not types - lines.gpu_types(name)


def _sharing(draft: Draft, host: Host) -> gres_rules.Sharing:
    sharing = gres_rules.Sharing(host.settings.shards, host.settings.mps)
    if all(sharing) or min(sharing) < 0:
        raise GpufleetError(
            f"For {host.name}, set one of slurm_gpu_shards and slurm_gpu_mps to a number for each GPU, or neither."
        )
    if sharing.shards and draft.version < default_rules.FIRST_WITH_SHARDS:
        raise GpufleetError(
            "slurm_gpu_shards needs Slurm 22.05 or newer on every host. Unset it, or use slurm_gpu_mps."
        )
    usual = "cons_tres" if draft.version >= default_rules.FIRST_WITHOUT_OLD_RECIPES else "linear"
    if any(sharing) and not draft.main.get("SelectType", usual).lower().endswith("cons_tres"):
        raise GpufleetError("Shards and MPS need SelectType=select/cons_tres. Set that in slurm_gpu_settings first.")
    return sharing
