"""What keeps an engine from being restarted, or a runtime from being taken away."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._system import systemd

from tests.simulated import FAILURE, SILENCE


@pytest.mark.parametrize(
    ("reply", "is_user", "has_manager", "is_unknown"),
    [
        (SILENCE, True, False, True),
        (FAILURE, False, True, True),
        (FAILURE, True, True, False),
        (FAILURE, False, False, False),
    ],
)
def test_systemds_silence_is_not_a_stopped_unit(node, monkeypatch, reply, is_user, has_manager, is_unknown):
    monkeypatch.setattr(systemd, "is_running", lambda: has_manager)
    unit = systemd.Unit("a.service", is_user)
    node.answer("show", "ActiveState=active", reply)
    assert unit.state().active
    if is_unknown:
        with pytest.raises(GpufleetError, match="systemd does not report"):
            unit.state()
    else:
        assert not unit.state().exists
