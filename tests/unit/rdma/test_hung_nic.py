"""A NIC whose firmware hangs stops a step with a message, and does not hold the run."""

import signal

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance.pairs import means
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._cabling import own_ports
from ansible_collections.gpufleet.core.plugins.module_utils._fabric import doca
from ansible_collections.gpufleet.core.plugins.module_utils._system import rdma
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import AcceptSettings, SharedSettings

from tests.lab.standins import rdma_sysfs
from tests.rails import h100

PAIRS = AcceptSettings(accept_pairs=["rails"])
READERS = {
    "the cabling": lambda: own_ports.describe(SharedSettings()),
    "a restart of openibd": doca._active_ports,
    "the pairing": lambda: means.offer(SharedSettings(), PAIRS, ""),
    "a test of a rail": lambda: means.end_of("rail 0", means.plan_of(PAIRS), []),
    "the all-reduce": lambda: means.has_rdma([]),
}


@pytest.mark.parametrize("reader", READERS)
def test_it_stops(monkeypatch, reader):
    monkeypatch.setattr(rdma, "ports", signal.pause)
    monkeypatch.setattr(rdma, "_SECONDS_TO_ANSWER", 0.05)
    with pytest.raises(GpufleetError, match=r"A NIC's driver gave no answer within 0\.05 s"):
        READERS[reader]()


def test_the_time_limit_changes_nothing_in_the_answer(node):
    rdma_sysfs.Tree(node.root).lay_out(*h100())
    direct, limited = (read(["mlx5_0", "mlx5_99"]) for read in (rdma.network, rdma.network_in_time))
    assert [(rail.number, rail.port.name, rail.port.is_active) for rail in limited.rails] == [(0, "mlx5_0:1", True)]
    assert (limited.ports, list(limited.missing)) == (list(direct.ports), list(direct.missing))
