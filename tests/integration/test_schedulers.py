"""Drain, wait and resume under a real Grid Engine, stand-ins for PBS and LSF, and a site's commands. In order."""

import time

import pytest

from tests.lab import by_hand, schedulers
from tests.lab.by_hand import DRIVER, NEXT_BRANCH, loaded
from tests.lab.client import running
from tests.lab.schedulers import disabled_in_sge, sge, start_in_sge, wait_in_sge
from tests.playing import play, tasks

HOLDS, SITES_OWN = "/var/lib/gpufleet/drain.json", ["broken.q@gpu1"]
DRAIN = {"name": "drain.drain", "purpose": "upgrade", "reason": "why; $(not)"}
RESUME = {"name": "drain.resume", "purpose": "upgrade"}
LOOK, WAIT, ABSENT = ({"name": f"drain.{name}"} for name in ("look", "wait", "out_of_service"))
KILLING = {"gpufleet_drain_kill": True, "gpufleet_drain_timeout": 0}
SITES_SCRIPT = """\
#!/bin/sh
case $1 in
    drain) test -e /root/out && echo already || echo "$2: $3" >/root/out ;;
    busy) test -e /root/job && echo busy 7 $(cat /root/job) || echo idle ;;
    resume) rm /root/out ;;
    kill) rm /root/job ;;
esac
"""


def steps(node, *wanted, arguments=(), **variables):
    listed = [{"gpufleet.core._step": step} for step in wanted]
    return tasks(node.lab.inventory, node.name, listed, *arguments, variables=variables)


def upgrade(node, *arguments, **variables):
    variables = {"gpu_upgrade_driver": 610, **variables}
    return play(node.lab.inventory, "playbooks/upgrade.yml", "-l", node.name, *arguments, variables=variables)


@pytest.fixture(scope="module")
def lab():
    with running("schedulers", head="none", gpu1="l4+with-driver") as lab:
        by_hand.driver(lab["gpu1"])
        schedulers.grid_engine(lab["head"], [lab["head"], lab["gpu1"]])
        sge(lab["head"], "qmod -d broken.q@gpu1")
        yield lab


@pytest.fixture
def head(lab):
    return lab["head"]


@pytest.fixture
def node(lab):
    return lab["gpu1"]


class TestGridEngine:
    def test_a_job_that_spans_nodes_is_in_the_way_of_each_until_its_limit(self, head, node):
        job = start_in_sge(head, "-q", "all.q", "-masterq", "all.q@head", "-pe", "wide", "2", "-l", "h_rt=3600")
        for host in (head, node):
            seen = steps(host, LOOK).ok().results[0]
            assert (seen["work"], seen["is_out"]) == ([f"Grid Engine job {job}"], False)
            assert (seen["names"], abs(seen["free_at"] - time.time() - 3600) < 120) == (
                [f"{host.name}.cm.cluster"],
                True,
            )
        sge(head, f"qdel {job}")
        wait_in_sge(head, 'test -z "$(qstat -u admin)"')

    def test_an_upgrade_spares_a_job_and_the_sites_disabled_queue_across_a_reboot(self, head, node):
        node.write(f"{schedulers.APPS}/sge/site/common/sge_qstat", "-ne -u nobody -s p -q broken.q\n")
        node.write("/tmp/job", "until test -e /tmp/end; do sleep 1; done\n")
        job = start_in_sge(head, "-q", "long.q@gpu1", command="/bin/sh /tmp/job")
        preview = upgrade(node, "--check").ok().output
        assert (f"Grid Engine job {job}" in preview, disabled_in_sge(head)) == (True, SITES_OWN), preview[-2000:]
        upgrade(node, gpu_upgrade_wait=False).ok()
        assert (loaded(node), len(disabled_in_sge(head))) == (DRIVER, 3)
        assert abs(steps(node, LOOK).ok().results[0]["free_at"] - time.time() - 48 * 3600) < 300
        (absence,) = steps(head, ABSENT).ok().listed("absences")
        assert (absence["node"], absence["purpose"]) == ("gpu1.cm.cluster", "upgrade")
        node.sh("touch /tmp/end")
        upgrade(node, gpu_upgrade_reboot=True).ok()
        assert (loaded(node), disabled_in_sge(head)) == (NEXT_BRANCH, SITES_OWN)
        wait_in_sge(head, f"qacct -j {job} | grep -E '^exit_status +0'")
        assert (sge(head, "qconf -shgrpl || true"), node.attempt(f"test -e {HOLDS}").returncode) == ("", 1)

    def test_only_this_nodes_task_of_an_array_is_killed(self, head, node):
        other = start_in_sge(head, "-q", "all.q@head")
        job = start_in_sge(head, "-q", "all.q@gpu1", "-t", "3")
        played = steps(node, LOOK, DRAIN, WAIT, RESUME, **KILLING).ok()
        assert (played.results[0]["work"], played.results[0]["free_at"]) == ([f"Grid Engine job {job}.3"], None)
        assert (sge(head, "qstat -u admin | awk 'NR > 2 {print $1}'"), disabled_in_sge(head)) == (other, SITES_OWN)

    def test_missing_rights_and_a_dead_master_stop_the_step(self, head, node):
        sge(head, "qconf -dh gpu1")
        refused = steps(node, DRAIN).failure
        sge(head, "qconf -ah gpu1")
        assert ("qconf -ah NODE" in refused, disabled_in_sge(head)) == (True, SITES_OWN), refused
        head.sh("systemctl stop sgemaster")
        assert "Grid Engine (sge_execd) schedules this node" in steps(node, WAIT).failure
        node.sh("systemctl disable --now sgeexecd")


class TestTheRest:
    def test_a_node_under_both_pbs_and_lsf_returns_once_their_daemons_do(self, node):
        pbs, lsf = schedulers.pbs(node), schedulers.lsf(node)
        vnodes = {
            "gpu1": {"Mom": "gpu1.cm.cluster", "state": "free", "comment": "rack 4"},
            "gpu1[0]": {"Mom": "gpu1.cm.cluster", "state": "offline", "comment": "bad DIMM"},
        }
        job = {"job_state": "R", "exec_vnode": "(gpu2:ncpus=1)+(gpu1:ncpus=1)"}
        pbs.write({"is_operator": True, "vnodes": vnodes, "jobs": {"7.head": job}})
        lsf.write({"root_is_admin": True, "hosts": {"gpu1": {}}, "jobs": {"8": {"hosts": ["gpu1"], "stat": "RUN"}}})
        assert "still has PBS job 7.head, LSF job 8" in steps(node, DRAIN, WAIT, gpufleet_drain_timeout=1).failure
        assert (pbs.read()["vnodes"]["gpu1"]["state"], lsf.read()["hosts"]["gpu1"]["is_closed"]) == ("offline", True)
        steps(node, WAIT, **KILLING).ok()
        node.sh("systemctl stop pbs lsf; systemd-run -q sh -c 'sleep 6; systemctl start pbs lsf'")
        steps(node, RESUME).ok()
        node.sh("systemctl is-active pbs lsf; systemctl stop pbs lsf")
        assert (pbs.read()["vnodes"], lsf.read()["hosts"]["gpu1"]["is_closed"]) == (vnodes, False)

    def test_the_sites_commands_cover_htcondor(self, node):
        node.write("/root/scheduler", SITES_SCRIPT)
        node.sh("chmod +x /root/scheduler; echo 2000000000 >/root/job; cp /usr/bin/sleep /root/condor_startd")
        node.sh("systemd-run -q -u condor /root/condor_startd 999")
        assert "HTCondor (condor_startd) schedules this node" in steps(node, LOOK).failure
        verbs = ("drain", "busy", "resume", "kill")
        commands = {f"gpufleet_scheduler_{verb}": ["/root/scheduler", verb, "{node}", "{reason}"] for verb in verbs}
        seen = steps(node, DRAIN, LOOK, **commands).ok().results[1]
        assert (seen["work"], seen["free_at"], seen["purpose"]) == (["job 7"], 2000000000, "upgrade")
        assert node.read("/root/out") == "gpu1: gpufleet upgrade: why not\n"
        steps(node, WAIT, RESUME, **commands, **KILLING).ok()
        node.sh("test ! -e /root/out; echo theirs >/root/out")
        steps(node, DRAIN, WAIT, RESUME, **commands).ok()
        assert node.read("/root/out") == "theirs\n"
