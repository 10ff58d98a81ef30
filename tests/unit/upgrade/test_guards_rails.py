"""A kernel or a driver that costs a node its rails does not pass for a good one."""

import shutil
import signal

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import rails

from tests.lab.standins import rdma_sysfs
from tests.rails import changed, h100, without

NAMED = ["mlx5_0", "mlx5_1"]


@pytest.fixture
def lay_out(node):
    def anew(machine):
        shutil.rmtree(node.root / "sys", ignore_errors=True)
        rdma_sysfs.Tree(node.root).lay_out(*machine)

    return anew


@pytest.mark.parametrize(
    ("after", "lacking"), [(changed(h100(), [1], state="polling"), "1"), (without(h100(), *range(8)), "0, 1")]
)
def test_a_rail_that_stays_away_stops_the_node(lay_out, after, lacking):
    lay_out(h100())
    before = rails.up_now(NAMED)
    rails.require_back(before, NAMED, 0, [])
    lay_out(after)
    with pytest.raises(GpufleetError, match=f"are not back after 0 s: {lacking}\\. "):
        rails.require_back(before, NAMED, 0, ["gpus"])
    rails.require_back(before, NAMED, 0, ["rdma.down"])


def test_one_that_was_down_before_is_not_awaited(lay_out):
    lay_out(changed(h100(), [1], state="polling"))
    assert rails.up_now(NAMED) == [0]
    rails.require_back([0], NAMED, 0, [])


@pytest.fixture
def hung_nic(monkeypatch):
    monkeypatch.setattr(rails.rdma, "network", lambda _named: signal.pause())
    monkeypatch.setattr(rails.rdma, "_SECONDS_TO_ANSWER", 0.05)


def test_a_nic_that_hangs_stops_the_step_before_the_move_and_after_it(hung_nic):
    with pytest.raises(GpufleetError, match="so it is not known which rails are up"):
        rails.up_now(NAMED)
    with pytest.raises(GpufleetError, match="so it is not known which rails are up"):
        rails.require_back([0], NAMED, 0, [])


@pytest.mark.parametrize(("before", "ignore"), [([], []), ([0], ["rdma"])])
def test_no_nic_is_asked_where_no_rail_has_to_come_back(hung_nic, before, ignore):
    assert rails.require_back(before, NAMED, 0, ignore) is None
