"""The tree that slurm_gpu_topology writes, and how it follows the cluster."""

import random

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import (
    cluster_rules,
    survey_rules,
    topology_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.plan_rules import Activation
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import node_removal_rules, topology_text

from tests import fabrics
from tests.planning import CONF, PATH, YAML, groups, host, planned, site, with_topology


def on(*switches):
    return {"switches": list(switches)}


def test_every_node_of_slurm_conf_is_under_one_root():
    texts = site("gpu[1-4],cpu1", "NodeName=cloud[1-2] State=CLOUD\n")
    draft = with_topology(texts, fabric=fabrics.plain(4, 2))
    assert draft.after[CONF].splitlines()[1:] == [
        "SwitchName=leaf1 Nodes=gpu[1-2]",
        "SwitchName=leaf2 Nodes=gpu[3-4]",
        "SwitchName=other Nodes=cloud[1-2],cpu1",
        "SwitchName=spine1 Switches=leaf1,leaf2",
        "SwitchName=root Switches=other,spine1",
    ]
    assert draft.after[PATH] == texts[PATH].replace("head\n", "head\nTopologyPlugin=topology/tree\n")
    assert list(draft.texts) == [CONF, PATH]
    assert (draft.pending, draft.needs_idle, draft.backs_up) == ([], False, False)
    assert with_topology(draft.after, fabric=fabrics.plain(4, 2)).after == draft.after


@pytest.mark.parametrize(("version", "first"), [((22, 5), Activation.RESTART), ((23, 11), Activation.RECONFIGURE)])
def test_only_an_old_slurm_is_restarted_and_only_for_the_plugin(version, first):
    draft = with_topology(site(), fabric=fabrics.plain(4, 2), version=version)
    assert cluster_rules.activation(draft) is first
    later = with_topology(draft.after, fabric=fabrics.plain(4, 1), version=version)
    assert cluster_rules.activation(later) is Activation.RECONFIGURE


def test_hosts_go_by_slurms_names_for_them():
    texts = site("n3", "NodeName=n1 NodeHostname=x\nNodeName=n2 NodeHostname=y\nNodeName=n4 NodeAddr=10.0.0.4\n")
    hosts = ["playing", "outside", "n3.example.org", "dead", "retired"]
    sightings = {"outside": {"node": "n2"}, "dead": {"address": "10.0.0.4"}, "retired": {"node": "n9"}}
    draft = with_topology(texts, sightings, fabrics.plain(hosts, 2), nodes={"n1": host([], name="playing")})
    assert groups(draft) == ["n1 n2", "n3 n4"]


@pytest.mark.parametrize("seed", range(30))
def test_nodes_that_are_off_or_lack_a_cable_change_nothing(seed):
    chance = random.Random(seed)
    fabric = fabrics.rail_optimised(12, 4, 4) if seed % 2 else fabrics.plain(12, 2, rails=4, leaves_per_pod=2)
    first = with_topology(site("gpu[1-12]"), fabric=fabric).after
    off = chance.sample(range(1, 13), chance.randint(1, 11))
    for number in range(1, 13):
        for rail in range(4) if number in off else chance.sample(range(4), chance.randint(0, 1)):
            fabric.unplug(f"gpu{number}", rail)
    if seed % 3:  # nor can they be asked
        fabric.adapters = {key: one for key, one in fabric.adapters.items() if int(key[0][3:]) not in off}
    assert with_topology(first, fabric=fabric).after == first


def test_a_wrong_cable_is_named_under_its_host_and_moves_no_node():
    fabric = fabrics.rail_optimised(8, 8, 4)
    first = with_topology(site("gpu[1-8]"), fabric=fabric)
    fabric.move("gpu3", 5, "su2-leaf5")
    draft = with_topology(first.after, fabric=fabric)
    assert (first.miscabling, draft.after) == ([], first.after)
    ((name, sentence),) = draft.miscabling
    assert (name, "su2-leaf5" in sentence, "su1-leaf5" in sentence) == ("gpu3", True, True)
    assert sentence.startswith("its rail 5 ")  # the summary puts the host before it


def test_a_node_leaves_other_once_it_is_seen_and_follows_its_cables():
    first = with_topology(site(), fabric=fabrics.plain(2, 2))
    assert "gpu[3-4] is on no known switch" in first.notices[0]
    fabric = fabrics.plain(4, 2)
    second = with_topology(first.after, fabric=fabric)
    assert "other" not in second.after[CONF]
    fabric.move("gpu3", 0, "leaf1")
    assert groups(with_topology(second.after, fabric=fabric)) == ["gpu1 gpu2 gpu3", "gpu4"]


def test_a_switch_may_be_called_root():
    fabric = fabrics.plain(4, 2, spines=0)
    fabric.trunk("leaf1", "root")
    fabric.trunk("leaf2", "root")
    draft = with_topology(site(), fabric=fabric)
    assert draft.after[CONF].endswith("Switches=leaf1,leaf2\nSwitchName=root Switches=root-switch\n")
    assert with_topology(draft.after, fabric=fabric).after == draft.after


def test_the_inventory_gives_a_whole_tree():
    sightings = {"gpu1": on("row1", "rack1"), "gpu2": on("rack1"), "gpu3": on("row1", "rack2")}
    draft = with_topology(site("gpu[1-5]"), sightings, topology="inventory", nodes={"gpu4": host([], like="gpu3")})
    assert draft.after[CONF].splitlines()[1:] == [
        "SwitchName=rack1 Nodes=gpu[1-2]",
        "SwitchName=rack2 Nodes=gpu[3-4]",
        "SwitchName=other Nodes=gpu5",
        "SwitchName=row1 Switches=rack1,rack2",
        "SwitchName=root Switches=other,row1",
    ]
    assert with_topology(draft.after, {"gpu2": on("rack1"), "gpu1": on("row1", "rack1")}).after == draft.after
    moved = with_topology(draft.after, {**sightings, "gpu2": on("rack3")}, topology="inventory")
    assert groups(moved) == ["gpu1", "gpu2", "gpu3 gpu4", "gpu5"]


def test_ethernet_stands_beside_the_fabric_or_joins_one_of_its_leaves():
    sightings = {"eth1": on("rack1"), "eth2": on("leaf2"), "gpu1": on("rack1")}
    draft = with_topology(site("gpu[1-4],eth[1-2]"), sightings, fabrics.plain(4, 2))
    assert groups(draft) == ["eth1 gpu1", "eth2 gpu3 gpu4", "gpu2"]
    assert "SwitchName=root Switches=rack1,spine1\n" in draft.after[CONF]
    assert with_topology(draft.after, sightings, fabrics.plain(4, 2)).after == draft.after


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (["x", "r"], ["y", "r"], "puts r under y, but it is under x too"),
        (["r"], ["r", "s"], "puts a switch under r, which is a leaf"),
        (["x", "y", "r"], ["y", "x", "s"], "puts x under itself"),
        (["spine1"], ["r"], "names spine1, which has switches under it"),
    ],
)
def test_switches_that_make_no_tree_are_refused(first, second, cause):
    with pytest.raises(GpufleetError, match=cause):
        with_topology(site("gpu[1-4],e[1-2]"), {"e1": on(*first), "e2": on(*second)}, fabrics.plain(4, 2))


@pytest.mark.parametrize(
    "value", ["a,b", "a b", "a::b", "s[1-2]", "x\nInclude /etc/x", "root", "n" * 64, "a:" * 8 + "a"]
)
def test_a_name_that_slurm_would_misread_is_refused(value):
    with pytest.raises(GpufleetError, match="slurm_gpu_switch of gpu1 is"):
        survey_rules.switches_in(value, "gpu1")


def test_a_path_may_start_at_the_root():
    assert survey_rules.switches_in(" root: row1 :rack.2", "gpu1") == ["row1", "rack.2"]


@pytest.mark.parametrize("path", [CONF, YAML])
def test_a_retired_node_takes_its_empty_switches_along_and_the_file_stays_ours(path):
    fabric = fabrics.plain(4, 1, leaves_per_pod=2)
    texts = with_topology({**site(), path: ""}, fabric=fabric, version=(25, 5)).after
    text = node_removal_rules.edited_texts(texts.get, PATH, ["gpu3", "gpu4"], (25, 5))[path]
    assert topology_text.parse(text, path).places == {"gpu1": "leaf1", "gpu2": "leaf2"}
    assert ("pod2" in texts[path], "pod2" in text) == (True, False)


def test_without_the_variable_a_new_node_joins_our_file_as_any_other_and_it_stays_ours():
    texts = with_topology(site(), fabric=fabrics.plain(4, 2)).after
    nodes = {"gpu5": host([0], switch="leaf2")}
    draft = planned(texts, nodes)
    topology_rules.plan(draft, nodes, None)
    assert topology_text.parse(draft.texts[CONF], CONF).places["gpu5"] == "leaf2"
