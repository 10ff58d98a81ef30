"""What keeps a node cordoned."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import cordon


@pytest.mark.parametrize("status", ["True", "Unknown"])
def test_a_node_that_is_not_ready_stays_cordoned(node, monkeypatch, status):
    calls, conditions = [], [{"type": "DiskPressure", "status": "True"}, {"type": "Ready", "status": status}]
    own = {"metadata": {"annotations": {"gpufleet/cordoned": "upgrade"}}, "status": {"conditions": conditions}}
    monkeypatch.setattr(cordon, "_node", lambda _: (SimpleNamespace(require=lambda *a: calls.append(a)), "n", own))
    if status == "True":
        cordon.uncordon(Run(), cordon.Target("", "", "n"), "upgrade")
    else:
        with pytest.raises(GpufleetError, match="not Ready"):
            cordon.uncordon(Run(), cordon.Target("", "", "n"), "upgrade")
    assert (("uncordon", "n") in calls) == (status == "True")
