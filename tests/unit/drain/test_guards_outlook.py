"""Until when a node in Slurm is busy, and which nodes are out of service."""

import time

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError

from tests.editing import write
from tests.unit.drain.asking import OURS, SAYS_NOTHING, absent, look


@pytest.fixture(autouse=True)
def member(node, tmp_path):
    node.start("slurmd", "-f", str(write(tmp_path / "slurm.conf", "NodeName=gpu1\n")), "-N", "gpu1")
    node.answer("show node", shown("gpu1", "MIXED"))


def shown(name, state, reason=None):
    return f"NodeName={name}\n   State={state}\n" + (f"   Reason={reason} [root@now]\n" if reason else "")


@pytest.mark.parametrize(
    ("listed", "minutes"),
    [
        ("7 RUNNING 6-23:59:00\n8 RUNNING 5:00\n", 7 * 24 * 60 - 1),
        ("7 RUNNING 1:00:00\n8 RUNNING UNLIMITED\n", None),
        ("7 SUSPENDED 5:00\n", None),
        ("7 COMPLETING UNLIMITED\n8 RUNNING INVALID\n", 0),
    ],
)
def test_the_last_limit_counts(node, listed, minutes):
    node.answer("^squeue", listed)
    node.start("python3", opens=["/dev/nvidia0"])
    free_at = look().free_at
    assert (free_at and round((free_at - time.time()) / 60)) == minutes


def test_other_work_has_no_end(node):
    assert look() == ([], 0, False, "", "", False, ["gpu1"])
    node.start("python3", opens=["/dev/nvidia0"])
    assert look()[:2] == (["program python3"], None)
    node.answer("^squeue", "7 RUNNING 5:00\n")
    node.start_in_podman("trainer", None)
    assert look()[:2] == (["job 7", "container trainer"], None)


def test_who_has_taken_which_node_out(node):
    nodes = [
        shown("gpu1", "MIXED+DRAIN", OURS),
        shown("gpu2", "IDLE+DRAIN", "new disk"),
        shown("gpu3", "IDLE+NOT_RESPONDING"),
        shown("gpu4", "IDLE+POWERED_DOWN"),
        shown("gpu5", "IDLE", OURS),
        shown("gpu6", "DOWN", "gpufleet health: x"),
    ]
    node.answer("show node", "".join(nodes))
    assert absent() == {"gpu1": "upgrade", "gpu2": "", "gpu3": "", "gpu6": "health"}
    assert look()[2:6] == (True, "upgrade", OURS, False)
    node.answer("show node", SAYS_NOTHING)
    with pytest.raises(GpufleetError, match="lists no node"):
        absent()


def test_a_job_of_grid_engine_outlives_its_daemon(node):
    node.start("sge_shepherd", "-bg", title="sge_shepherd-12")
    assert look().work == ["Grid Engine job 12"]
