"""What stops a removal before it has changed anything."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import node_lock, record, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._remove import node as undo_node
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import state


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    for module, name in ((node_lock, "PATH"), (node_lock, "_TURNS"), (state, "PATH"), (state, "_CACHE")):
        monkeypatch.setattr(module, name, str(tmp_path / f"{module.__name__[-5:]}{name}"))
    return tmp_path


def test_a_removal_is_rehearsed_before_the_drain_and_after_it(node, monkeypatch):
    rehearsals, entries = [], []
    monkeypatch.setattr(record, "load", lambda: {"entries": entries})
    monkeypatch.setattr(undo_node.kernel, "library_versions", lambda: ["595.1"])
    monkeypatch.setattr(undo_node, "remove", lambda run, shared, *_, **__: rehearsals.append(shared))

    def survey(is_drained=False, driver=True):
        return undo_node.survey(SharedSettings(remove_driver=driver), Situation(), is_drained=is_drained)._asdict()

    assert survey() == {"has_record": False, "driver_is_gone": False}
    monkeypatch.setattr(undo_node.kernel, "library_versions", list)
    assert [survey(driver=asked)["driver_is_gone"] for asked in (True, False)] == [True, False]
    entries.append({})
    assert [survey(), survey(True)] == [{"has_record": True, "driver_is_gone": False}] * 2
    assert [shared.allow_container_stop for shared in rehearsals] == [True, False]
    node.start("sge_execd")
    with pytest.raises(GpufleetError, match=r"Grid Engine.*left as it is"):
        survey()
    side = state.Side(None, "k", "1")
    state.save(state.Upgrade(side, side, reboots=False, has_begun=True))
    with pytest.raises(GpufleetError, match="An upgrade has begun"):
        survey()
