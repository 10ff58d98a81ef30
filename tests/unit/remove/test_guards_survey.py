"""What stops a removal before it has changed anything."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import node_lock, record, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import removal as driver_removal
from ansible_collections.gpufleet.core.plugins.module_utils._engines.activation import restart_action
from ansible_collections.gpufleet.core.plugins.module_utils._remove import node as undo_node
from ansible_collections.gpufleet.core.plugins.module_utils._remove.node import Survey
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation
from ansible_collections.gpufleet.core.plugins.module_utils._system.systemd import Unit
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import state


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    for module, name in ((node_lock, "PATH"), (node_lock, "_TURNS"), (state, "PATH"), (state, "_CACHE")):
        monkeypatch.setattr(module, name, str(tmp_path / f"{module.__name__[-5:]}{name}"))
    return tmp_path


@pytest.fixture
def entries(monkeypatch):
    monkeypatch.setattr(record, "load", lambda: {"entries": noted})
    monkeypatch.setattr(undo_node.kernel, "library_versions", lambda: ["595.1"])
    return (noted := [])


def survey(is_drained=False, kubernetes=False, **shared):
    return undo_node.survey(SharedSettings(**shared), Situation(manages_kubernetes=kubernetes), is_drained=is_drained)


def test_a_removal_is_rehearsed_before_the_drain_and_after_it(node, entries, monkeypatch):
    rehearsals = []
    monkeypatch.setattr(undo_node, "remove", lambda run, shared, *_, **__: rehearsals.append(shared))
    assert survey(remove_driver=True) == Survey(has_record=False, driver_is_gone=False)
    monkeypatch.setattr(undo_node.kernel, "library_versions", list)
    assert [survey(remove_driver=asked).driver_is_gone for asked in (True, False)] == [True, False]
    entries.append({"name": undo_node.CHOICE_PATH})
    found = [survey(remove_driver=True), survey(True, remove_driver=True)]
    assert found == [Survey(has_record=True, needs_drain=True), Survey(has_record=True)]
    assert [shared.allow_container_stop for shared in rehearsals] == [True, False]
    node.start("condor_startd")
    with pytest.raises(GpufleetError, match=r"HTCondor.*left as it is"):
        survey(remove_driver=True)
    side = state.Side(None, "k", "1")
    state.save(state.Upgrade(side, side, reboots=False, has_begun=True))
    with pytest.raises(GpufleetError, match="An upgrade has begun"):
        survey()


def postpones(run, shared, *_):
    if not shared.allow_container_stop:
        run.postpone("docker.service needs a restart", cure="restart docker.service")


def finds_the_runtime_in_use(run, shared, *_):
    if not shared.allow_container_stop:
        raise GpufleetError("The runtime to remove is in use")


def restarts_harmlessly(run, *_):
    run.act("restart docker.service, keeping its containers alive", interrupts=True)


@pytest.mark.parametrize(
    ("removal", "ours", "options", "needs_drain"),
    [
        (restarts_harmlessly, undo_node.CHOICE_PATH, {}, False),
        (restarts_harmlessly, "/etc/other", {"remove_driver": True}, False),
        (restarts_harmlessly, "/etc/other", {"kubernetes": True}, True),
        (postpones, "/etc/other", {"allow_container_stop": True}, True),
        (finds_the_runtime_in_use, "/etc/other", {}, True),
    ],
)
def test_a_node_is_drained_only_where_work_is_in_the_way(
    node, entries, monkeypatch, removal, ours, options, needs_drain
):
    monkeypatch.setattr(undo_node, "remove", removal)
    entries.append({"name": ours})
    assert survey(**options).needs_drain == needs_drain


def test_the_preview_of_a_drained_node_has_what_follows_the_wait(node, monkeypatch):
    def removal(run, shared, *_):
        finds_the_runtime_in_use(run, shared)
        run.act(restart_action(Unit("docker.service"), "features", "a client is attached"), interrupts=True)
        platform = SimpleNamespace(is_image=False, settings=shared, situation=Situation())
        driver_removal.remove_driver(run, SimpleNamespace(platform=platform), "595.1", is_drained=True)

    node.start("slurmstepd", title="slurmstepd: [7.batch]")
    monkeypatch.setattr(undo_node, "remove", removal)
    undo_node.preview_drained(run := Run(check_mode=True), SharedSettings(), Situation(), undo_node.SlurmsPart())
    assert (run.pending, run.digest.interruptions) == ([], run.actions)
    assert run.actions == [
        "restart docker.service, if its work has ended by then (a client is attached), for features",
        "remove driver 595.1, once the node is free",
    ]
