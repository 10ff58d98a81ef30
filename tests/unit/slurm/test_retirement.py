"""Taking nodes out of Slurm's files, and finding out which nodes are meant."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._editors import hostlist
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import retired, retirement_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.draft_rules import Draft
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.plan_rules import Activation
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.standing_rules import Standing
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.host_list_text import without_names
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.node_removal_rules import edited_texts
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running
from hypothesis import given
from hypothesis import strategies as st

from tests.planning import PATH, host


def without(names, version=(24, 11), **texts):
    files = {f"/s/{name.replace('_', '.')}": text for name, text in {"slurm_conf": "", **texts}.items()}
    return {path[3:]: text for path, text in edited_texts(files.get, PATH, hostlist.expand(names), version).items()}


@pytest.mark.parametrize(
    ("text", "names", "left"),
    [
        ("gpu[01-04]", "gpu02", "gpu[01,03-04]"),
        ("gpu[1,2,3,7-9],x", "gpu8", "gpu[1,2,3,7,9],x"),
        ("a,gpu[08-11]-ib", "a,gpu09-ib", "gpu[08,10-11]-ib"),
        ("gpu[1-2], b c", "gpu1,b", "gpu2 c"),
        ("r[1-2]n[1-2]", "r1n2", "r1n1,r2n[1-2]"),
        ("gpu[1-10]", "gpu01,gpu", "gpu[1-10]"),
    ],
)
def test_a_host_list_keeps_its_spelling(text, names, left):
    assert without_names(text, hostlist.expand(names)) == left


@given(st.lists(st.integers(0, 120), min_size=1, unique=True), st.integers(1, 3), st.data())
def test_one_by_one_gives_the_same_text_as_all_at_once(numbers, width, data):
    names = [f"n{number:0{width}}" for number in numbers]
    gone, text = data.draw(st.lists(st.sampled_from(names), unique=True)), hostlist.fold(names)
    at_once = without_names(text, gone)
    for name in gone:
        text = without_names(text, [name])
    assert (text, hostlist.expand(text)) == (at_once, [name for name in names if name not in gone])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "nodename = n[1-3]\tNodeAddr=10.0.0.[7-9] NodeHostname=a,b,c \\\r\n Port=6001-6003 # x\r\n",
            "nodename = n[1,3]\tNodeAddr=10.0.0.[7,9] NodeHostname=a,c \\\r\n Port=6001,6003 # x\r\n",
        ),
        ("NodeName=n[1-2] NodeAddr=h,h Port=7", "NodeName=n1 NodeAddr=h Port=7"),
        ("NodeName=n1\nNodeName=n2 CPUs=4 # bought 2019\n", "NodeName=n1\n# bought 2019\n"),
        ('PartitionName=p Nodes="n[1-2],set" AllocNodes=n2', 'PartitionName=p Nodes="n1,set" AllocNodes=n2'),
        (
            "PartitionName=DEFAULT Nodes=n[1-2]\nPartitionName=p Nodes=n2",
            'PartitionName=DEFAULT Nodes=n1\nPartitionName=p Nodes=""',
        ),
        ("NodeSet=s Nodes=n[2-4]\nDownNodes=n2 Reason=x\n", "NodeSet=s Nodes=n[3-4]\n"),
        ("SuspendExcNodes=n2\n", ""),
        ("SuspendExcNodes=n1\nSuspendExcNodes=n2\n", 'SuspendExcNodes=n1\nSuspendExcNodes=""\n'),
        ("SuspendExcNodes=n[2-5]:2,n[1-3]\n", "SuspendExcNodes=n[3-5]:2,n1,n3\n"),
    ],
)
def test_only_the_name_goes(before, after):
    assert without("n2", slurm_conf=before) == {"slurm.conf": after}


def test_a_counted_range_that_would_need_a_comma_stays_and_is_named():
    before = "NodeName=n[1-3]\nSuspendExcNodes=n[1-3]:1\nPartitionName=p Nodes=n2\n"
    after = without("n2", slurm_conf=before)["slurm.conf"]
    emptied, excluded = retirement_rules.remarks(*(Document(PATH, {PATH: text}.get) for text in (before, after)))
    assert ("n[1-3]:1" in after, emptied.endswith(": p"), "still has n2" in excluded) == (True, True, True)


def test_included_files_and_gres_and_no_other():
    texts = {"slurm_conf": "Include more.conf\n", "more_conf": "NodeName=n[1-2]\n", "cgroup_conf": "# n2\n"}
    gres = "Name=nic\nNodeName=n[1-2] Name=gpu File=/dev/nvidia[1-2]\nNodeName=n2 AutoDetect=off\n"
    assert without("n2", gres_conf=gres, **texts) == {
        "more.conf": "NodeName=n1\n",
        "gres.conf": "Name=nic\nNodeName=n1 Name=gpu File=/dev/nvidia[1-2]\n",
    }


def test_an_empty_switch_goes_with_its_parents_where_slurm_would_not_start_on_it():
    tree = "SwitchName=a Nodes=n1\nSwitchName=b Nodes=host2\nSwitchName=c Switches=b\nSwitchName=top Switches=a,c\n"
    texts = {"slurm_conf": "NodeName=n[1-2] NodeHostname=host[1-2]", "topology_conf": tree}
    assert without("n2", **texts)["topology.conf"] == "SwitchName=a Nodes=n1\nSwitchName=top Switches=a\n"
    assert without("n2", (25, 5), **texts)["topology.conf"] == tree.replace(" Nodes=host2", "")


def test_topology_yaml_loses_only_the_names():
    text = (
        "# nodes: n2\r\n- topology: t\r\n  tree:\r\n    switches:\r\n      - switch: a\r\n        nodes: n[1-3] # x\r\n"
        "      - {switch: b, nodes: n2}\r\n      - {switch: c, \"nodes\": 'n[2-4]'}\r\n"
    )
    wanted = text.replace("n[1-3]", "n[1,3]").replace("n2}", '""}').replace("n[2-4]", "n[3-4]")
    assert without("n2", (25, 5), topology_yaml=text) == {"topology.yaml": wanted}


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        ({"topology_conf": "BlockName=a Nodes=n[1-2]\nBlockSizes=2\n"}, "line 1: this block would have 1 nodes"),
        ({"topology_conf": "BlockName=a Nodes=m[1-2]\nBlockName=b Nodes=n[1-2]\n"}, "line 2: .* fewer than 2"),
        ({"topology_yaml": "- torus3d:\n    toruses:\n    - nodes: n[1-4]\n"}, "in a torus"),
        ({"topology_yaml": "- tree:\n    nodes:\n    - n2\n"}, "not one word"),
        ({"slurm_conf": "NodeName=DEFAULT Port=1-3\nNodeName=n[1-3]\n"}, "line 2: .*n3 would get other values"),
        ({"slurm_conf": "# BEGIN AUTOGENERATED SECTION\nNodeName=n[1-3]\n"}, "line 2: Bright"),
        ({"slurm_conf": "\nPartitionName=p Nodes=n[1-\n"}, "line 2: .*bracket"),
    ],
)
def test_what_cannot_be_edited_safely_is_refused_by_its_place(texts, complaint):
    with pytest.raises(GpufleetError, match=complaint):
        without("n2", **texts)


MAIN = Document(
    PATH, lambda _: "SlurmctldHost=boss(10.0.0.9)\nNodeName=n[1-4] NodeHostname=a,b,c,boss NodeAddr=10.0.0.[1-4]"
)
HOSTS = {
    "head": Standing(is_reached=True),
    "first": Standing(is_reached=True, node="n1"),
    "b.example.org": Standing(),
    "third": Standing(address="10.0.0.3"),
}
RUNNING = Running(is_up=True, nodes={"cloud7": {"State": "IDLE+DYNAMIC_NORM"}})


@pytest.mark.parametrize(
    ("asked", "nodes"),
    [
        (["first", "n1"], {"n1": "first"}),
        (["n[2", "3]"], {"n2": "b.example.org", "n3": "third"}),
        (["b.example.org third\n"], {"n2": "b.example.org", "n3": "third"}),
        (["c", "cloud7"], {"n3": "third", "cloud7": ""}),
        (["sold", "n9"], {"n9": ""}),
    ],
)
def test_a_node_is_found_by_any_of_its_names(asked, nodes):
    assert retirement_rules.resolve(retirement_rules.asked_names(asked), HOSTS, MAIN, RUNNING, {"n9": "sold"}) == nodes


def test_the_daemons_are_restarted_up_to_24_05():
    assert [retirement_rules.activation(one) for one in ((24, 5), (24, 11))] == [
        Activation.RESTART,
        Activation.RECONFIGURE,
    ]


@pytest.mark.parametrize(
    ("config", "rejoin", "is_node"),
    [("NodeName=z", False, False), ("NodeName=z", True, True), ("NodeName=n1", False, True)],
)
def test_site_yml_leaves_a_retired_host_out_unless_it_is_to_rejoin(tmp_path, monkeypatch, config, rejoin, is_node):
    monkeypatch.setattr(retired, "PATH", str(tmp_path / "retired.json"))
    monkeypatch.setattr(retired.state_file, "DIRECTORY", str(tmp_path))
    retired.add({"n1": "a"})
    retired.add({"n1": ""})
    draft = Draft({PATH: config}.get, PATH, (24, 11), Running(), allows_unsafe=False)
    found = retired.left_out(draft, [host([0], rejoin=rejoin), host([0], name="b", host_name="b")])
    assert ([one.is_node for one in found], bool(draft.pending)) == ([is_node, True], not is_node)
