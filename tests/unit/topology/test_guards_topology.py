"""What keeps the topology from costing a node its place, a job its nodes, or a site its file."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import (
    leftovers,
    removal_rules,
    retirement_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.draft_rules import Draft
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.harm_rules import Job, Queue
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import node_removal_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.variable_rules import Cluster

from tests import fabrics
from tests.planning import BUSY, CONF, IDLE, PATH, YAML, groups, in_domains, site, with_topology

TREE = "TopologyPlugin=topology/tree\n"
OWN = "SwitchName=x Nodes=gpu[1-2]\nSwitchName=y Nodes=gpu[3-4]\nSwitchName=z Switches=x,y\n"
OWN_YAML = "- topology: own\n  tree:\n    switches:\n      - {switch: x, nodes: 'gpu[1-4]'}\n"
FABRIC = fabrics.plain(4, 2)


def our_tree(more=""):
    return with_topology(site(more=more), fabric=FABRIC, running=IDLE).after


def our_blocks(domains="xxyy", version=(24, 11)):
    return with_topology(site(f"gpu[1-{len(domains)}]"), in_domains(domains), running=IDLE, version=version).after


def grown(texts, last):
    return {**texts, PATH: texts[PATH] + f"NodeName=gpu[5-{last}]\n"}


@pytest.mark.parametrize("texts", [site(), our_tree()])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"problems": ["It was cut."], "sightings": {"gpu1": {"switches": ["rack9"]}}}, "It was cut."),
        ({}, "No node that answers is on an InfiniBand switch"),
        ({"topology": "inventory"}, "No node has slurm_gpu_switch"),
    ],
)
def test_a_discovery_that_fails_or_finds_nothing_changes_nothing(texts, options, cause):
    draft = with_topology(texts, **options)
    assert draft.after == texts
    assert cause in draft.pending[0]


def test_a_new_node_has_a_place_even_then():
    draft = with_topology(grown(our_tree(), 5), problems=["It was cut."])
    assert groups(draft) == ["gpu1 gpu2", "gpu3 gpu4", "gpu5"]


def test_a_fabric_that_has_fallen_apart_is_taken_only_on_request():
    texts, pieces = our_tree(), fabrics.plain(4, 2, spines=0)
    draft = with_topology(texts, fabric=pieces)
    assert (draft.after, "in pieces" in draft.pending[0]) == (texts, True)
    assert "root Switches=leaf1,leaf2\n" in with_topology(texts, fabric=pieces, overwrite_topology=True).after[CONF]


@pytest.mark.parametrize(
    ("more", "files", "words"),
    [
        (TREE, {CONF: OWN.replace("1-2", "1-3").replace("3-4", "4")}, "groups gpu3 differently"),
        (TREE, {CONF: OWN.replace("gpu[3-4]", "gpu3")}, "groups gpu4 differently"),
        (TREE, {CONF: "Include more\n", "/s/more": "SwitchName=x Nodes=gpu[1-4]\n"}, "groups gpu[3-4] differently"),
        (TREE, {CONF: our_tree()[CONF].replace("gpu[1-2]", "gpu1")}, "groups gpu2 differently"),
        ("", {CONF: OWN}, "no plugin reads it"),
        ("TopologyPlugin=topology/3d_torus\n", {}, "of another kind"),
        ("TopologyPlugin=topology/block\n", {CONF: "BlockName=b Nodes=gpu[1-4]\n"}, "of another kind"),
        ("", {YAML: OWN_YAML}, "own in /s/topology.yaml is the site's own, and groups gpu[3-4] differently"),
    ],
)
def test_a_sites_own_is_replaced_only_on_request(more, files, words):
    texts = {**site(more=more), **files}
    draft = with_topology(
        texts, fabric=FABRIC, running=IDLE, named={"own": {"x": "gpu[1-4]"}} if YAML in files else None
    )
    assert (draft.after, draft.is_ours) == (texts, False)
    assert words in draft.pending[0]
    asked = with_topology(texts, fabric=FABRIC, running=IDLE, overwrite_topology=True)
    assert (groups(asked), asked.backs_up) == (["gpu1 gpu2", "gpu3 gpu4"], True)
    under_jobs = with_topology(texts, fabric=FABRIC, overwrite_topology=True)
    assert under_jobs.is_ours is ("another kind" not in words)
    assert len(under_jobs.pending) == (not under_jobs.is_ours)


@pytest.mark.parametrize(
    "text",
    [
        OWN,
        OWN.replace("gpu[3-4]", "gpu3,host4").replace("\n", "\r\n").lower(),
        OWN + "SwitchName=x2 Nodes=gpu[1-2]\nSwitchName=y2 Nodes=gpu[3-4]\n",
        our_tree()[CONF] + "# a remark of the site's\n",
    ],
)
def test_one_that_agrees_is_told_so_whatever_its_names(text):
    texts = {**site("gpu[1-3]", f"NodeName=gpu4 NodeHostname=host4\n{TREE}"), CONF: text}
    draft = with_topology(texts, fabric=FABRIC)
    assert (draft.after, draft.pending) == (texts, [])
    assert "groups the nodes as the switches that were found do" in draft.notices[0]


def test_our_file_stays_ours_with_other_line_ends():
    texts = our_tree()
    texts[CONF] = texts[CONF].replace("\n", " \r\n") + "\r\n"
    draft = with_topology(texts, fabric=FABRIC)
    assert (draft.after, draft.is_ours) == (texts, True)


def test_records_that_name_a_topology_keep_it_from_being_replaced():
    texts = {**site(more=f"{TREE}NodeName=gpu5 Topology=default:x\n"), CONF: OWN.replace("3-4", "3")}
    draft = with_topology(texts, fabric=FABRIC, overwrite_topology=True)
    assert (draft.after, "Topology= from every node and partition, as in /s/slurm.conf" in draft.pending[0]) == (
        texts,
        True,
    )


def test_the_plugin_is_set_in_one_place():
    with pytest.raises(GpufleetError, match="Remove TopologyPlugin from slurm_gpu_settings"):
        with_topology(site(), fabric=FABRIC, settings={"topologyplugin": "topology/tree"})


@pytest.mark.parametrize(
    ("more", "cause"),
    [("MaxNodeCount=5\n", "a dynamic node"), ("SelectType=select/linear\n", "cons_tres"), ("MaxNodeCount=4\n", None)],
)
def test_it_is_not_turned_on_where_nodes_would_get_no_job(more, cause):
    draft = with_topology(site(more=more), fabric=FABRIC)
    assert draft.is_ours is (cause is None)
    assert [cause in line for line in draft.pending] == [True] * bool(cause)


def test_dynamic_nodes_lose_nothing_where_a_topology_is_in_use_already():
    texts = {**site(more=f"MaxNodeCount=9\n{TREE}"), CONF: OWN}
    assert with_topology(texts, fabric=FABRIC, overwrite_topology=True).is_ours


def test_ours_is_kept_current_where_it_would_not_be_turned_on():
    texts = our_tree()
    texts[PATH] += "SelectType=select/linear\n"
    assert groups(with_topology(texts, fabric=fabrics.plain(4, 4))) == ["gpu1 gpu2 gpu3 gpu4"]


def test_a_dynamic_node_has_a_place_and_keeps_it_while_it_is_deleted():
    running = Running(is_up=True, nodes={"dyn1": {"State": "IDLE+DYNAMIC_NORM"}})
    texts = site(more="MaxNodeCount=9\n")
    draft = with_topology(texts, in_domains("xxyy"), FABRIC, running=running, topology_with_dynamic_nodes=True)
    assert (groups(draft)[0], draft.main.get("TopologyPlugin")) == ("dyn1", "topology/tree")
    assert "with dynamic nodes need Slurm 25.05" in draft.notices[0]
    assert with_topology(draft.after, fabric=FABRIC).after == draft.after


@pytest.mark.parametrize("running", [BUSY, Running()])
def test_blocks_come_and_go_only_with_an_empty_queue(running):
    assert with_topology(site(), in_domains("xxyy"), running=running).after == site()
    meanwhile = with_topology(site(), in_domains("xxyy"), FABRIC, running=running)
    assert (meanwhile.after, "as blocks" in meanwhile.pending[0]) == (our_tree(), True)
    assert with_topology(our_tree(), in_domains("xxyy"), FABRIC, running=running).after == our_tree()
    assert with_topology(our_blocks(), fabric=FABRIC, running=running, topology_blocks=False).after == our_blocks()
    assert with_topology(our_blocks(), fabric=FABRIC, running=IDLE, topology_blocks=False).after == our_tree()


def test_the_tree_follows_the_cables_while_the_blocks_wait():
    draft = with_topology(our_tree(), in_domains("xxyy"), fabrics.plain(4, 3))
    assert groups(draft) == ["gpu1 gpu2 gpu3", "gpu4"]


def test_under_jobs_blocks_take_new_nodes_and_move_none():
    draft = with_topology(grown(our_blocks(), 8), in_domains("xxyyxzz"), version=(25, 5))
    assert (groups(draft), draft.pending) == (["gpu1 gpu2 gpu5", "gpu3 gpu4", "gpu6 gpu7", "gpu8"], [])
    assert not draft.needs_idle
    draft = with_topology(grown(our_blocks(), 5), in_domains("xxyy"))
    assert (groups(draft), draft.unplaced) == (["gpu1 gpu2", "gpu3 gpu4"], {"gpu5": "topology.conf"})
    assert "a new place for gpu5 and BlockSizes=1" in draft.pending[0]
    draft = with_topology(our_blocks(), in_domains("xyxy"))
    assert (draft.after, "a new place for gpu[2-3]" in draft.pending[0]) == (our_blocks(), True)


def test_nor_does_a_tree_that_ranks_the_nodes():
    assert not with_topology(site(more="TopologyParam=SwitchAsNodeRank\n"), fabric=fabrics.plain(1)).is_ours
    texts = our_tree("TopologyParam=SwitchAsNodeRank\n")
    draft = with_topology(grown(texts, 5), fabric=fabrics.plain(5, 3))
    assert groups(draft) == ["gpu1 gpu2", "gpu3 gpu4 gpu5"]
    assert "a new place for gpu3" in draft.pending[0]


@pytest.mark.parametrize(
    ("gone", "job", "objects"),
    [
        ("gpu7", Job("9", True, node_count=3), False),
        ("gpu1", Job("9", True, node_count=3), True),
        ("gpu1", Job("9", True, node_count=2), False),
        ("gpu1", Job("9", False, node_count=3), False),
    ],
)
def test_retiring_lowers_the_block_size_only_above_the_waiting_jobs(gone, job, objects):
    texts = our_blocks("xxxyyyy")
    draft = Draft(texts.get, PATH, (24, 11), BUSY, allows_unsafe=False)
    draft.other_texts = node_removal_rules.edited_texts(texts.get, PATH, [gone], (24, 11))
    assert bool(list(retirement_rules.of_block_size(draft, Queue([job])))) is objects


def pruned(before, now, running=BUSY, prunes=True, edit=None, **variables):
    entries = [
        {"kind": "file", "name": path, "written": text, **({"earlier": before[path]} if path in before else {})}
        for path, text in now.items()
        if text != before.get(path)
    ]
    texts = edit(now) if edit else now
    run, draft = Run(prunes=prunes, noted=entries), Draft(texts.get, PATH, (25, 5), running, allows_unsafe=False)
    leftovers.plan(run, draft, {}, Cluster(**variables))
    return run, {path: text for path, text in {**texts, **draft.texts}.items() if path not in draft.deleted}


def test_a_prune_takes_the_tree_out_under_jobs_and_blocks_without():
    run, texts = pruned(site(), our_tree(), prunes=False)
    assert (run.digest.leftovers, texts) == ([f"the topology in {CONF}"], our_tree())
    assert pruned(site(), our_tree())[1] == site()
    assert pruned(site(), our_tree(), topology="discover")[1] == our_tree()
    run, texts = pruned(site(), our_blocks())
    assert (texts, "the queue is not empty" in run.pending[0]) == (our_blocks(), True)
    assert pruned(site(), our_blocks(), IDLE)[1] == site()


def test_a_prune_leaves_a_file_that_was_edited_with_its_plugin():
    edited = {**our_tree(), CONF: our_tree()[CONF] + "# mine\n"}
    assert pruned(site(), our_tree(), IDLE, edit=lambda texts: edited)[1] == edited


@pytest.mark.parametrize("own", [{**site(more=TREE), CONF: OWN}, {**site(), YAML: OWN_YAML}])
@pytest.mark.parametrize("domains", ["", "xxyy"])
def test_the_sites_own_comes_back_only_with_every_node_and_an_empty_queue(own, domains):
    ours = with_topology(own, in_domains(domains), FABRIC, running=IDLE, overwrite_topology=True).after
    assert pruned(own, ours, IDLE)[1] == own
    assert pruned(own, ours)[1] == ours
    run, texts = pruned(own, ours, IDLE, edit=lambda texts: {**texts, PATH: f"NodeName=gpu5\n{texts[PATH]}"})
    assert "has no place for gpu5" in run.pending[0]
    assert {**texts, PATH: ""} == {**ours, PATH: ""}


@pytest.mark.parametrize("texts", [site(), our_blocks()])
def test_a_topology_that_stays_is_in_no_removals_way(texts):
    draft = Draft(texts.get, PATH, (24, 11), BUSY, allows_unsafe=False)
    assert removal_rules.draw_up(draft, {PATH: texts[PATH]}, Queue(), {}, [], waits=False).is_restored


@pytest.mark.parametrize(("ours", "is_restored"), [(our_tree(), True), (our_blocks(), False)])
def test_so_does_remove_yml(ours, is_restored):
    draft = Draft(ours.get, PATH, (24, 11), BUSY, allows_unsafe=False)
    outcome = removal_rules.draw_up(draft, {**site(), CONF: None}, Queue(), {}, [], waits=False)
    assert (outcome.is_restored, list(outcome.deleted)) == (is_restored, [CONF] * is_restored)
    assert bool(draft.main.get("TopologyPlugin")) is not is_restored
