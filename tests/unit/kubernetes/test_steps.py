"""Which hosts the role kubernetes_gpu leaves out."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.plugin_utils._notes import HostNotes
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import kubernetes


@pytest.mark.parametrize(
    ("notes", "surveyed", "is_skipped"),
    [
        (HostNotes(), {"cluster": {}}, False),
        (HostNotes(host_name="node", python="python3"), {"cluster": {}}, False),
        (HostNotes(host_name="node"), {"cluster": {}}, True),
        (HostNotes(host_name="node", python="python3", is_taken=True), {"cluster": {}}, True),
        (HostNotes(), {"is_unreachable": True}, True),
    ],
)
def test_who_is_prepared(notes, surveyed, is_skipped):
    step = SimpleNamespace(notes=notes, read=lambda kind: kind(), call=lambda *_: {})
    assert kubernetes.prepare(step, surveyed).get("skipped", False) == is_skipped
