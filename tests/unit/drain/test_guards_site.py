"""The site's own commands."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.commands import Result
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain, holds, work
from ansible_collections.gpufleet.core.plugins.module_utils._drain.site import Site
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.simulated import FAILURE, SILENCE
from tests.unit.drain.asking import OURS, absent, kill, look, put_back, take_out

SITE = SharedSettings(
    scheduler_drain=["out", "--host={node}", "{reason}", "{print}"],
    scheduler_busy=["ask", "{node}"],
    scheduler_resume=["back", "{node}"],
    scheduler_kill=["end", "{node}"],
)


@pytest.fixture(autouse=True)
def programs(node):
    node.programs |= {"out", "ask", "back", "end"}
    node.answer("^ask gpu1$", "idle\n")


@pytest.mark.parametrize("daemon", ["condor_startd", "pbs_mom", "kubelet"])
def test_they_take_the_place_of_ours(node, daemon):
    node.start(daemon)
    work.require_drainable(SITE, Situation())
    assert (bool(take_out(SITE, check_mode=True).actions), put_back(SITE).actions, look(SITE).is_out) == (
        True,
        [],
        False,
    )
    take_out(SITE, why="`why`; {node}")
    assert node.called("^out") == ["out --host=gpu1 gpufleet upgrade: why node {print}"]
    node.answer("^out", "already\n")
    assert (take_out(SITE).actions, take_out(SITE, "remove").actions, take_out(SITE, check_mode=True).actions) == (
        [],
    ) * 3
    assert (len(node.called("^out")), look(SITE).reason, absent(SITE)) == (3, OURS, {"gpu1": "upgrade"})
    assert (put_back(SITE, "remove").actions, bool(put_back(SITE, check_mode=True).actions)) == ([], True)
    assert node.called("^back") == []
    put_back(SITE)
    assert (node.called("^back"), absent(SITE)) == (["back gpu1"], {})


def test_a_node_that_was_out_already_is_not_resumed(node):
    node.answer("^out", "already\r\n")
    assert ("stays so" in take_out(SITE).warnings[0], put_back(SITE).actions) == (True, [])
    node.answer("^out", FAILURE)
    with pytest.raises(GpufleetError, match="gpufleet_scheduler_drain failed with the exit status 1"):
        take_out(SITE)
    assert put_back(SITE).actions == []


@pytest.mark.parametrize(
    ("said", "seen"),
    [
        ("\ufeffidle\r\n", ([], 0)),
        ("busy\n", (["job (not listed)"], None)),
        ("busy\t7\t2000000000\n\nbusy 8 1900000000", (["job 7", "job 8"], 2000000000)),
        ("busy 7 2000000000\nbusy 8 of ann\n", (["job 7", "job 8 of ann"], None)),
    ],
)
def test_busy_and_idle(node, said, seen):
    node.answer("^ask", said)
    assert look(SITE)[:2] == seen


@pytest.mark.parametrize("reply", ["", "0\n", "idle\nbusy 7\n", "not idle\n", Result(1, "idle\n", ""), SILENCE])
def test_any_other_answer_cannot_tell(node, reply):
    take_out(SITE)
    node.answer("^ask", reply)
    with pytest.raises(GpufleetError, match="gpufleet_scheduler_busy"):
        look(SITE)
    with pytest.raises(GpufleetError, match="stays drained"):
        put_back(SITE)
    assert node.called("^back") == []
    node.answer("^ask", reply, "idle\n")
    put_back(SITE)
    assert node.called("^back")


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("", "It printed: nothing"),
        ("0\n", "It printed: 0"),
        (Result(1, "", ""), "it printed nothing. Mend the command"),
        (SILENCE, "no answer. Raise gpufleet_scheduler_timeout"),
    ],
)
def test_the_refusal_has_what_the_command_said(node, reply, said):
    node.answer("^ask", reply)
    with pytest.raises(GpufleetError, match=said):
        look(SITE)


def test_another_purposes_drain_is_not_resumed(node):
    take_out(SITE, "remove")
    Site(SITE).resume(run := Run(), "upgrade")
    assert (run.actions, node.called("^back")) == ([], [])


def test_jobs_are_killed(node):
    assert (kill(SITE), node.called("^end")) == ([], [])
    node.answer("^ask", lambda: "idle" if node.called("^end") else "busy 7")
    assert (kill(SITE, check_mode=True), kill(SITE)) == (["job 7"], [])


def test_a_resume_that_fails_or_is_not_given_is_left_to_a_later_run(node):
    take_out(SITE)
    node.answer("^back", FAILURE, "")
    with pytest.raises(GpufleetError, match="gpufleet_scheduler_resume failed"):
        put_back(SITE)
    assert "stays drained in the site's scheduler" in put_back().pending[0]
    assert (bool(put_back(SITE).actions), holds.load()) == (True, [])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"scheduler_drain": [], "scheduler_busy": []}, "Set gpufleet_scheduler_drain and gpufleet_scheduler_busy too"),
        ({"scheduler_resume": ["back {node}"]}, "gpufleet_scheduler_resume names .* Give it as a list"),
        ({"scheduler_resume": ["bakc"]}, "no program here. Give its path"),
        ({"scheduler_kill": [], "drain_kill": True}, "gpufleet_drain_kill needs gpufleet_scheduler_kill"),
        ({"scheduler_timeout": 0}, "gpufleet_scheduler_timeout is 0"),
    ],
)
def test_a_mistake_is_found_before_the_drain(node, changes, said):
    for attempt in (look, take_out):
        with pytest.raises(GpufleetError, match=said):
            attempt(replace(SITE, **changes))
    assert (node.called("^out"), put_back(replace(SITE, **changes)).actions) == ([], [])


@pytest.mark.parametrize("changes", [{"scheduler_kill": []}, {"drain_kill": True}])
def test_the_command_that_kills_is_needed_only_for_killing(changes):
    assert look(replace(SITE, **changes)).work == []


def test_a_role_does_not_disturb_the_node_unless_the_site_has_drained_it(node):
    def obstacle(shared):
        return drain.obstacle(Platform(None, "", False, shared, Situation(), {}), every=True)

    assert "gpufleet_scheduler_drain schedules this node" in obstacle(SITE)
    node.start("condor_startd")
    assert obstacle(SITE).startswith("HTCondor")
    by_site = replace(SITE, drained_by_site=True)
    assert (obstacle(by_site), take_out(by_site).actions, node.called("^ask|^out")) == (None, [], [])
