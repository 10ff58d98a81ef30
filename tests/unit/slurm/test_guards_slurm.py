"""What stops a change to the cluster."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import client
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import (
    controller,
    drift_rules,
    reloading,
    removal,
)
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.plan_rules import Activation, Findings, Watch
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running

from tests.editing import write


@pytest.fixture
def config(tmp_path):
    return write(tmp_path / "site/slurm.conf", "NodeName=gpu1\n")


@pytest.fixture
def member(node, config):
    node.start("slurmd", "-f", str(config), "-N", "gpu1")
    return node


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
    with pytest.raises(GpufleetError, match="names sched/backfil, but slurmctld") if is_refused else nullcontext():
        removal._refuse_untried_plugin(str(config))


def test_a_slurmd_that_stops_after_its_restart_is_a_rejection(node):
    node.unit("slurmd.service", ActiveState="active")
    with pytest.raises(GpufleetError, match="slurmd stopped when it loaded"):
        reloading._restart(Run(), Watch(1, "", 0, {}))


def test_a_controller_that_runs_and_does_not_answer_is_not_down(node, config):
    node.answer("ping", "Slurmctld(primary) at head is DOWN")
    assert not client.is_up(str(config))
    node.start("slurmctld")
    with pytest.raises(GpufleetError, match=r"(?s)jobs are therefore not known.*is DOWN"):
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
        ({"activation": Activation.RESTART}, Running(True), False, "Slurm's backup controller is in charge"),
        ({"needs_idle": True, "activation": Activation.RESTART}, Running(True), True, None),
        ({"activation": Activation.RESTART}, Running(), False, None),
        ({}, Running(True, ["7"]), False, None),
    ],
)
def test_a_plan_that_no_longer_holds(config, monkeypatch, planned, running, reaches_controller, complaint):
    stock = {"before": {"slurm.conf": config.read_text()}, "needs_idle": False, "activation": Activation.NONE}
    plan = SimpleNamespace(config=str(config), **stock | planned)
    monkeypatch.setattr(controller.state, "running", lambda _: running)
    monkeypatch.setattr(controller.state, "load", lambda: pytest.fail("it goes on"))
    with pytest.raises((GpufleetError, pytest.fail.Exception), match=complaint or "it goes on"):
        controller.commit(Run(), plan, [Findings([], None, runs_slurmctld=reaches_controller)])


@pytest.mark.parametrize(
    ("text", "state", "gres", "hazard"),
    [
        ("NodeName=a Gres=gpu:2", "MIXED", "gpu:2", None),
        ("NodeName=a Gres=gpu:1", "MIXED", "gpu:2", "another number of GPUs"),
        ("NodeName=a Gres=gpu:1", "MIXED", "(null)", None),
        ("NodeName=b", "ALLOCATED", "", "no longer defined"),
        ("NodeName=b", "IDLE", "", None),
        ("NodeName=b", "ALLOCATED+DYNAMIC_NORM", "", None),
        ("NodeName=a\nSelectType=select/linear", "IDLE", "", "SelectType is select/linear in the file"),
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
        reloading._restart(run, Watch(1, "", 0, {}))
    assert (len(member.called("^systemctl restart")), bool(run.pending)) == (restarts, not restarts)
