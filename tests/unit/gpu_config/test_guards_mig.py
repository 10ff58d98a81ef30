"""No MIG layout changes under work."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._gpu_config import devices, mig, role
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.simulated import GPU_SPEC


def test_a_mig_change(node, monkeypatch):
    def obstacle(has_controller=True, drained_by_site=False):
        shared = SharedSettings(drained_by_site=drained_by_site)
        return role._obstacle(Platform(None, "", False, shared, Situation(slurm_follows=has_controller), {}))

    monkeypatch.setattr(role.drain, "jobs", list)
    assert obstacle(has_controller=False) is None
    node.start("slurmd")
    assert (obstacle(), "Slurm could not be told" in obstacle(has_controller=False)) == (None, True)
    node.start("pbs_mom")
    assert ("PBS" in obstacle(), obstacle(drained_by_site=True)) == (True, None)
    node.start_in_podman("trainer", GPU_SPEC)
    assert "container trainer" in obstacle(drained_by_site=True)


def test_a_busy_gpu_keeps_its_layout(node, monkeypatch):
    node.start("python3", opens=["/dev/nvidia1"])
    gpus = [{"is_busy": flag, "minor": minor} for flag, minor in ((True, 0), (False, 1), (False, 2))]
    assert [*map(devices.is_busy, gpus)] == [True, True, False]
    mig._require_idle(gpus, [2])
    monkeypatch.setattr(devices, "read", lambda: gpus)
    monkeypatch.setattr(mig, "differing", lambda *_: {1: None, 2: None})
    with pytest.raises(GpufleetError, match="GPU 1 is in use"):
        mig.apply(Run(), [])
