"""Draining and resuming a node, and what stops a change to the cluster."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import client, daemons
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import controller, drift_rules, reloading
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import removal as undo_slurm
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running

from tests.editing import write
from tests.simulated import FAILURE

UPGRADE, OURS = {"purpose": "upgrade", "reason": "why"}, "gpufleet upgrade: why"
PLATFORM = {"drained_by_site": False, "in_kubernetes": False}


def shown(state, reason=None):
    return f"NodeName=gpu1\n   State={state}\n" + (f"   Reason={reason} [root@now]\n" if reason else "")


def updates(node):
    return [call.removeprefix("scontrol update NodeName=gpu1 ") for call in node.called("^scontrol update")]


@pytest.fixture
def config(tmp_path):
    return write(tmp_path / "site/slurm.conf", "NodeName=gpu1\n")


@pytest.fixture
def member(node, config):
    node.start("slurmd", "-f", str(config), "-N", "gpu1")
    return node


@pytest.fixture
def stopped(node, config, monkeypatch):
    node.programs.add("slurmd")
    monkeypatch.setattr(daemons, "_built_in_config", lambda: str(config))
    monkeypatch.setattr(daemons._built_in_config, "cache_clear", lambda: None, raising=False)
    monkeypatch.setattr(daemons, "host_name", lambda: "gpu1")
    return node


def test_a_host_without_slurm_has_no_jobs(node, config, monkeypatch):
    monkeypatch.setattr(daemons, "nodes_config", lambda: str(config))
    monkeypatch.setattr(daemons, "host_name", lambda: "gpu1")
    drain.drain(Run(), UPGRADE)
    drain.resume(Run(), UPGRADE)
    assert (drain.jobs(), node.called("^scontrol|^squeue")) == ([], [])


def test_jobs_are_asked_of_the_running_slurmds_cluster(member, config):
    member.answer("^squeue .*--nodelist=gpu1", "7\n")
    config.write_text("# a dynamic node\n")
    member.start("slurmstepd", title="slurmstepd: [8.0]")
    assert drain.in_the_way(PLATFORM, False) == ["job 7", "job 8"]
    member.answer("^squeue", FAILURE)
    with pytest.raises(GpufleetError, match="squeue"):
        drain.jobs()
    config.unlink()
    with pytest.raises(GpufleetError, match=r"slurmd runs, and its file .* is not there"):
        drain.jobs()


def test_a_configless_node_and_one_that_has_no_files_yet(node):
    folder = node.start("slurmd", "-N", "gpu1")
    node.answer("^squeue", "7\n")
    node.unit("slurmd.service", ActiveState="activating")
    node.programs.add("slurmd")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(daemons, "config_path", lambda _: "/none/slurm.conf")
        assert drain.jobs() == []
        node.unit("slurmd.service", ActiveState="active")
        write(folder / "cmdline", "slurmd\0-N\0gpu1\0--conf-server=head\0")
        assert drain.jobs() == ["7"]


def test_two_nodes_on_one_host_cannot_be_drained_as_one(member, config):
    member.start("slurmd", "-f", str(config), "-N", "gpu2")
    with pytest.raises(GpufleetError, match="several slurmd"):
        drain.jobs()


def test_a_stopped_slurmd_may_still_have_jobs(stopped, config):
    stopped.answer("^squeue", "7\n")
    assert drain.jobs() == ["7"]
    config.write_text("")
    assert (drain.jobs(), stopped.called("^scontrol")) == ([], [])


def test_a_role_sees_a_job_that_has_no_step_yet(member):
    member.answer("^squeue", "7\n")
    assert drain.obstacle(PLATFORM, False) == "the node is in use by job 7"
    member.answer("^squeue", FAILURE)
    assert "squeue" in drain.obstacle(PLATFORM, False)


@pytest.mark.parametrize(
    ("flags", "known", "jobs"),
    [({}, "NodeHostName=gpu1", ["7"]), ({}, "NodeHostName=other", []), ({"-N": "n1"}, "NodeHostName=other", ["7"])],
)
def test_the_controller_is_asked_of_a_configless_node_whose_slurmd_is_dead(stopped, monkeypatch, flags, known, jobs):
    monkeypatch.setattr(daemons, "flags", lambda _: {"--conf-server": "head", **flags})
    monkeypatch.setattr(daemons, "SENT_PATH", "/none/slurm.conf")
    stopped.answer("show nodes", f"NodeName=n1\n   {known} State=IDLE\n")
    stopped.answer("^squeue .*--nodelist=(n1)?$", "7\n")
    assert drain.jobs() == jobs
    stopped.answer("show nodes", FAILURE)
    with pytest.raises(GpufleetError, match="scontrol"):
        drain.jobs()


def test_a_node_that_has_lost_its_files_has_not_returned(stopped, config):
    config.unlink()
    drain.resume(Run(), UPGRADE)
    with pytest.raises(GpufleetError, match="slurmd ran here before"):
        drain.resume(Run(), {**UPGRADE, "ran_slurmd": True})


@pytest.mark.parametrize(
    ("line", "is_up", "is_edited", "is_refused"),
    [
        ("SchedulerType=sched/backfil", True, True, True),
        ("SchedulerType=sched/backfil", True, False, False),
        ("SchedulerType=sched/backfil", False, True, False),
        ("SchedulerType=sched/backfill", True, True, False),
        ("MaxArraySize=5\nSwitchType=switch/odd", True, True, False),
    ],
)
def test_a_removal_restarts_no_controller_on_an_untried_plugin(config, monkeypatch, line, is_up, is_edited, is_refused):
    settings = {"schedulertype": "sched/backfill", "maxarraysize": "9", "hash_val": "Slurmctld=0x1" * is_edited}
    monkeypatch.setattr(client, "settings", lambda _: settings)
    monkeypatch.setattr(client, "is_up", lambda _: is_up)
    config.write_text(line)
    with pytest.raises(GpufleetError, match="names sched/backfil, where") if is_refused else nullcontext():
        undo_slurm._refuse_untried_plugin(str(config))


def test_another_scheduler_stops_the_wait(node):
    node.start("sbatchd")
    with pytest.raises(GpufleetError, match="LSF"):
        drain.wait(Run(), {"platform": PLATFORM, "every": False, "kill": False, "seconds": 1})


@pytest.mark.parametrize(
    ("state", "reason", "update"),
    [
        ("IDLE", None, OURS),
        ("IDLE+DRAIN", OURS, None),
        ("DOWN", OURS, OURS),
        ("IDLE+DRAIN", "gpufleet upgrade: earlier", OURS),
        ("IDLE+DRAIN", "new disk", None),
        ("DOWN", "new disk", "new disk"),
        ("DOWN+NOT_RESPONDING", "Not responding", OURS),
        ("DOWN+DRAIN", "Not responding", None),
        ("IDLE+DRAIN", "gpufleet health: x", f"{OURS} | gpufleet health: x"),
    ],
)
def test_a_drain_keeps_the_reason_of_another(member, state, reason, update):
    member.answer("show node", shown(state, reason))
    drain.drain(Run(check_mode=True), UPGRADE)
    drain.drain(Run(), UPGRADE)
    assert updates(member) == [f"State=DRAIN Reason={update}"] * bool(update)


@pytest.mark.parametrize(
    ("later", "resumes", "is_back"),
    [
        ([shown("IDLE+NOT_RESPONDING"), shown("IDLE")], 1, True),
        ([shown("DOWN", "Node unexpectedly rebooted"), shown("IDLE")], 2, True),
        ([shown("IDLE+NOT_RESPONDING")], 1, False),
        ([shown("IDLE+DRAIN", "gres/gpu count reported lower")], 1, False),
        ([shown("IDLE+INVALID_REG")], 1, False),
    ],
)
def test_a_node_returns_only_once_it_answers(member, later, resumes, is_back):
    member.answer("show node", *[shown("IDLE+DRAIN", OURS)] * 2, *later)
    drain.resume(Run(check_mode=True), UPGRADE)
    if is_back:
        drain.resume(Run(), UPGRADE)
    else:
        with pytest.raises(GpufleetError, match="did not come into service"):
            drain.resume(Run(), UPGRADE)
    assert updates(member) == ["State=RESUME"] * resumes + [f"State=DRAIN Reason={OURS}"] * (not is_back)


@pytest.mark.parametrize("has_check", [True, False])
@pytest.mark.parametrize("earlier", ["gpufleet health: x", ""])
def test_the_health_checks_drain_goes_back_to_it(member, monkeypatch, has_check, earlier):
    exists = os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda path: has_check if "gpufleet-health" in str(path) else exists(path))
    member.answer("show node", *[shown("IDLE+DRAIN", f"{OURS} | {earlier}")] * 2, shown("IDLE"))
    for run in (Run(check_mode=True), Run()):
        drain.resume(run, UPGRADE)
    assert updates(member) == [f"State=DRAIN Reason={earlier}" if has_check and earlier else "State=RESUME"]


def test_a_slurmd_that_stops_after_its_restart_is_a_rejection(node):
    node.unit("slurmd.service", ActiveState="active")
    with pytest.raises(GpufleetError, match="slurmd has stopped"):
        reloading._restart(Run(), {}, {"since": 0, "logs": {}})


def test_a_drain_that_is_not_ours_stays(member):
    member.answer("show node", shown("IDLE+DRAIN", "new disk"))
    drain.resume(Run(), UPGRADE)
    assert updates(member) == []


@pytest.mark.parametrize(
    ("activity", "ran_slurmd", "is_started"),
    [("failed", False, True), ("inactive", True, True), ("inactive", False, False)],
)
def test_a_dead_slurmd_is_started_and_a_stopped_one_is_left(stopped, activity, ran_slurmd, is_started):
    stopped.unit("slurmd.service", ActiveState=activity, UnitFileState="enabled", ExecMainStartTimestampMonotonic=1)
    stopped.answer("show node", *[shown("IDLE+DRAIN", OURS)] * 2, shown("IDLE"))
    drain.resume(preview := Run(check_mode=True), options := {**UPGRADE, "ran_slurmd": ran_slurmd})
    assert (bool(preview.pending), stopped.called("^systemctl start")) == (not is_started, [])
    if is_started:
        with pytest.raises(GpufleetError, match="did not come into service"):  # since it has died again
            drain.resume(Run(), options)
        assert stopped.called("^systemctl start -- slurmd")


def test_a_controller_that_runs_and_does_not_answer_is_not_down(node, config):
    node.answer("ping", "Slurmctld(primary) at head is DOWN")
    assert not client.is_up(str(config))
    node.start("slurmctld")
    with pytest.raises(GpufleetError, match=r"(?s)jobs are not known.*is DOWN"):
        client.is_up(str(config))
    with pytest.raises(GpufleetError, match="does not exist"):
        client.is_up("/none")
    node.answer("ping", "Slurmctld(primary) at head is UP")
    assert client.is_up(str(config))


@pytest.mark.parametrize(
    ("planned", "running", "reaches_controller", "complaint"),
    [
        ({"before": {"slurm.conf": "other"}}, Running(), True, "was edited during the run"),
        ({"needs_idle": True}, Running(True, ["7"]), True, "A job arrived"),
        ({"activation": "restart"}, Running(True), False, "A backup controller is in charge"),
        ({"needs_idle": True, "activation": "restart"}, Running(True), True, None),
        ({"activation": "restart"}, Running(), False, None),
        ({}, Running(True, ["7"]), False, None),
    ],
)
def test_a_plan_that_no_longer_holds(config, monkeypatch, planned, running, reaches_controller, complaint):
    plan = SimpleNamespace(
        **{"before": {"slurm.conf": config.read_text()}, "needs_idle": False, "activation": "", **planned}
    )
    monkeypatch.setattr(controller.Plan, "of", lambda _: plan)
    monkeypatch.setattr(controller.slurm_state, "running", lambda _: running)
    monkeypatch.setattr(controller.slurm_state, "load", lambda: pytest.fail("it goes on"))
    options = {"cluster": {"config_path": str(config)}, "findings": [{"runs_slurmctld": reaches_controller}]}
    with pytest.raises((GpufleetError, pytest.fail.Exception), match=complaint or "it goes on"):
        controller.commit(Run(), options)


@pytest.mark.parametrize(
    ("text", "state", "gres", "hazard"),
    [
        ("NodeName=a Gres=gpu:2", "MIXED", "gpu:2", None),
        ("NodeName=a Gres=gpu:1", "MIXED", "gpu:2", "another number of GPUs"),
        ("NodeName=a Gres=gpu:1", "MIXED", "(null)", None),
        ("NodeName=b", "ALLOCATED", "", "no longer defined"),
        ("NodeName=b", "IDLE", "", None),
        ("NodeName=b", "ALLOCATED+DYNAMIC_NORM", "", None),
        ("NodeName=a\nSelectType=select/linear", "IDLE", "", "SelectType is select/linear there"),
        ("NodeName=a\nSelectType=select/cons_tres\nTaskPlugin=task/cgroup", "IDLE", "", None),
        ("NodeName=a\nSlurmdSpoolDir=/spool/%n", "IDLE", "", None),
    ],
)
def test_an_unapplied_edit_that_would_end_jobs(text, state, gres, hazard):
    settings = {"selecttype": "select/cons_tres", "slurmdspooldir": "/spool/a"}
    found = drift_rules.under_jobs(Document("/c", lambda _: text), settings, {"a": {"State": state, "Gres": gres}})
    assert hazard in found if hazard else found is None


@pytest.mark.parametrize(
    ("activity", "kill_mode", "has_job", "restarts"),
    [
        ("active", "process", True, True),
        ("active", "control-group", False, True),
        ("active", "control-group", True, False),
        ("inactive", "process", False, False),
    ],
)
def test_slurmd_is_restarted_only_where_its_jobs_outlive_it(member, activity, kill_mode, has_job, restarts):
    member.unit("slurmd.service", ActiveState=activity, KillMode=kill_mode)
    if has_job:
        member.start("slurmstepd", title="slurmstepd: [8.0]")
    for run in (Run(check_mode=True), Run()):
        reloading._restart(run, {"name": "gpu1"}, {})
    assert (len(member.called("^systemctl restart")), bool(run.pending)) == (restarts, not restarts)
