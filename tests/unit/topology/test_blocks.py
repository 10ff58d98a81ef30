"""NVLink domains, from NVML's answer to the blocks."""

import ctypes
import sys
from types import SimpleNamespace

import pynvml
import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import node_removal_rules, topology_text
from ansible_collections.gpufleet.core.plugins.module_utils._system import hardware, nvlink_domain

from tests import fabrics
from tests.planning import CONF, IDLE, PATH, YAML, groups, in_domains, site, with_topology

RACK = bytes(range(16))
NAMED = "00010203-0405-0607-0809-0a0b0c0d0e0f.7"


def answer_with(monkeypatch, gpus):
    def fill(handle, reference):
        info = reference._obj
        cluster, info.cliqueId, info.state, info.status = gpus[handle]
        ctypes.memmove(reference, cluster, 16)

    library = SimpleNamespace(
        NVMLError=pynvml.NVMLError,
        c_nvmlGpuFabricInfo_t=pynvml.c_nvmlGpuFabricInfo_t,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: len(gpus),
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetGpuFabricInfo=fill,
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    monkeypatch.setattr(hardware, "loaded_module", lambda: {"version": "580"})


@pytest.mark.parametrize(
    ("gpus", "domain"),
    [
        ([(RACK, 7, 3, 0)] * 2, NAMED),
        ([(RACK, 0, 2, 0), (RACK, 7, 3, 0)], NAMED),
        ([(bytes(16), 7, 3, 0)], ""),
        ([(RACK, 7, 2, 0)], ""),
        ([(RACK, 7, 3, 999)], ""),
    ],
)
def test_a_domain_needs_a_cluster_and_a_registration(monkeypatch, gpus, domain):
    answer_with(monkeypatch, gpus)
    assert nvlink_domain.find() == domain


def test_gpus_that_disagree_name_none(monkeypatch):
    answer_with(monkeypatch, [(RACK, 7, 3, 0), (RACK, 8, 3, 0)])
    with pytest.raises(GpufleetError, match="different domains"):
        nvlink_domain.find()


@pytest.mark.parametrize(("version", "size"), [((24, 5), 1), ((25, 5), 2)])
def test_the_size_is_that_of_the_smallest_block_that_slurm_counts(version, size):
    draft = with_topology(site("gpu[1-6]"), in_domains("xxxyy"), version=version, running=IDLE)
    assert draft.after[CONF].splitlines()[1:] == [
        "BlockName=nvl-x Nodes=gpu[1-3]",
        "BlockName=nvl-y Nodes=gpu[4-5]",
        "BlockName=other Nodes=gpu6",
        f"BlockSizes={size}",
    ]
    assert (draft.main.get("TopologyPlugin"), draft.needs_idle) == ("topology/block", True)
    assert f"BlockSizes is only {size}" in draft.notices[-1]
    again = with_topology(draft.after, in_domains("x"), version=version)
    assert (again.after, again.pending, again.notices) == (draft.after, [], [])


@pytest.mark.parametrize(
    ("domains", "options", "plugin", "notice"),
    [
        ("xxyy", {}, "block", ""),
        ("wxyz", {}, "tree", ""),
        ("xxyy", {"topology_blocks": False}, "tree", ""),
        ("xxyy", {"version": (23, 11)}, "tree", "blocks need Slurm 24.05"),
    ],
)
def test_domains_win_over_the_tree_where_slurm_can_have_them(domains, options, plugin, notice):
    draft = with_topology(site(), in_domains(domains), fabrics.plain(4, 3), running=IDLE, **options)
    assert draft.main.get("TopologyPlugin") == f"topology/{plugin}"
    assert [notice in line for line in draft.notices] == [True] * bool(notice)


@pytest.mark.parametrize(("nodes", "size"), [("gpu[1-2]", 4), ("gpu[1-5]", 4), ("gpu[2-6]", 3), ("gpu[1,5]", 1)])
def test_a_job_can_have_all_of_a_partition(nodes, size):
    draft = with_topology(site("gpu[1-8]", f"PartitionName=part Nodes={nodes}\n"), in_domains("xxxxyyyy"), running=IDLE)
    assert draft.after[CONF].endswith(f"BlockSizes={size}\n")


def test_blocks_do_not_need_the_fabric():
    draft = with_topology(site(), in_domains("xxyy"), running=IDLE, problems=["It is off."])
    assert (groups(draft), draft.notices) == (["gpu1 gpu2", "gpu3 gpu4"], ["The cabling was not checked. It is off."])


@pytest.mark.parametrize("path", [CONF, YAML])
def test_the_size_follows_a_block_that_loses_a_node(path):
    texts = with_topology({**site("gpu[1-6]"), path: ""}, in_domains("xxxyyy"), running=IDLE).after
    retired = node_removal_rules.edited_texts(texts.get, PATH, ["gpu6"], (24, 11))[path]
    by_hand = with_topology({**texts, PATH: texts[PATH].replace("1-6", "1-5")}, in_domains("xxxyy")).after[path]
    assert retired == by_hand
    assert [topology_text.parse(text, path).block_size for text in (texts[path], retired)] == [3, 2]
