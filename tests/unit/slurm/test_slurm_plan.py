"""Planning a site's cluster, without one."""

import json
import socket

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import shapes
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import drift_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.addresses import with_needed_address
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.host_rules import Host
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.spread_rules import Digest
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import gres_edit_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.default_rules import HOOKS
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.name_rules import Slurmd
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.settings import HostSettings
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.variable_rules import Oversubscribe

from tests.planning import PATH, host, planned


def test_a_new_node_takes_neither_gpus_nor_cpus_from_a_default_record():
    site = "GresTypes=gpu,nic\nNodeName=DEFAULT CPUs=128 Gres=nic:1,gpu:a100:4\nPartitionName=p Nodes=ALL Default=YES\n"
    draft = planned({PATH: site}, {"a": host([1, 0]), "b": host([])}, oversubscribe=[Oversubscribe("", "YES", "a")])
    shown = [(draft.main.nodes[name].values["cpus"], draft.main.nodes[name].values["gres"]) for name in "ab"]
    assert shown == [("32", "nic:1,gpu:l4:2"), ("32", "nic:1")]
    assert (
        "File=/dev/nvidia1 Cores=0-7\nNodeName=a Name=gpu Type=l4 File=/dev/nvidia0 Cores=8-15"
        in draft.texts["/s/gres.conf"]
    )
    assert draft.main.partitions["p"].values["oversubscribe"] == "YES"


def test_a_prolog_in_the_settings_settles_and_can_change_before_24_05():
    texts = {PATH: "NodeName=a\n"}
    for script in ("/old", "/new"):
        texts = planned(texts, {"a": host([0])}, (23, 11), settings={"Prolog": script}).texts
        assert texts[HOOKS["Prolog"]].endswith(f"--site={script}\n")
        assert planned(texts, {"a": host([0])}, (23, 11), settings={"Prolog": script}).texts == texts


def test_our_epilog_comes_before_the_sites_and_our_prolog_after():
    main = planned({PATH: "Prolog=/p\nEpilog=/e\nNodeName=a\n"}, {"a": host([0])}).main
    assert (main.values("Prolog"), main.values("Epilog")) == (["/p", HOOKS["Prolog"]], [HOOKS["Epilog"], "/e"])


@pytest.mark.parametrize(
    ("flags", "loaded", "loss"),
    [
        ("", {"State": "UP", "Nodes": "a"}, None),
        ("", {"State": "DOWN", "Nodes": "a"}, "the partition p is DOWN"),
        ("ReconfigFlags=KeepPartState", {"State": "DOWN", "Nodes": "a"}, None),
        ("", {"State": "UP", "Nodes": "a,b"}, "the partition p has b"),
    ],
)
def test_what_a_reconfiguration_would_take_from_a_partition(flags, loaded, loss):
    main = Document(PATH, lambda _: f"{flags}\nNodeName=a,b\nPartitionName=p Nodes=a\n")
    assert drift_rules.of_partitions(main, {"p": loaded}, is_restart=False) == loss


def test_nodes_own_gres_files_are_taken_in_together(monkeypatch):
    edits, apply = [], gres_edit_rules.apply
    monkeypatch.setattr(gres_edit_rules, "apply", lambda *arguments: edits.append(1) or apply(*arguments))
    own = ["Name=gpu File=/dev/nvidia0\n", "Name=gpu File=/dev/nvidia0\nName=nic Count=2\n"]
    nodes = {f"n{n}": host([0], own_gres=own[n % 2]) for n in range(40)}
    draft = planned({PATH: "GresTypes=gpu\nNodeName=n[0-39] Gres=gpu:1\n"}, nodes)
    kinds = [[record["name"] for record in gres_edit_rules.Lines(draft.gres).records(name)] for name in nodes]
    assert (kinds, len(edits) <= 3) == ([["gpu"], ["gpu", "nic"]] * 20, True)


@pytest.mark.parametrize(
    ("known", "given", "trait", "taken"),
    [
        ({"a": "10.0.0.1"}, "10.9.9.9", "", ""),
        ({"a": "10.0.0.1"}, "10.9.9.9", "is_address_set", "10.9.9.9"),
        ({"a": "10.0.0.1"}, "10.9.9.9", "is_controller", ""),
        ({"a": "10.0.0.1"}, "10.0.0.1", "is_controller", "10.0.0.1"),
        ({"a": "fd00::1"}, "a", "", ""),
        ({"a": "fe80::1", "10.9.9.9": "10.9.9.9"}, "10.9.9.9", "", "10.9.9.9"),
        ({"a": "127.0.1.1", "10.9.9.9": "10.9.9.9"}, "10.9.9.9", "", "10.9.9.9"),
        ({"a": "127.0.1.1", "localhost": "::1"}, "localhost", "is_controller", ""),
        ({"a.mgmt": "10.9.9.9"}, "a.mgmt", "", "a.mgmt"),
        ({"127.0.0.1": "127.0.0.1"}, "127.0.0.1", "", None),
        ({}, "a", "", None),
        ({}, "ssh-alias", "", None),
    ],
)
def test_a_new_hosts_address(monkeypatch, known, given, trait, taken):
    def resolve(name, *_, **__):
        if name not in known:
            raise socket.gaierror(name)
        return [(0, 0, 0, "", (known[name], 0))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    settings = HostSettings(address=given if trait == "is_address_set" else "")
    node = host([0], address=given, is_controller=trait == "is_controller", settings=settings)
    if taken is None:
        with pytest.raises(GpufleetError, match=f"no address for .*{given}, .* set slurm_gpu_address for a"):
            with_needed_address(node)
    else:
        assert with_needed_address(node).address == taken


def test_a_description_comes_through_json_as_it_was():
    described = host([0], copies={"slurm.conf": Digest("a", "b")}, slurmd=Slurmd(aliases=["a"], addresses=[]), shards=2)
    assert shapes.load(Host, json.loads(json.dumps(shapes.as_data(described)))) == described
