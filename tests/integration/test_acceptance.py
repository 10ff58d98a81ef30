"""accept.yml on a hand-made Slurm site that the roles never touched, and a node with no scheduler. In order."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.core.plugins.plugin_utils import _tool_archive

from tests.lab import by_hand, dcgm, slurm
from tests.lab.client import running
from tests.lab.slurm import start_job, wait_for
from tests.lab.standins.dcgmi import CALLS, HOLD
from tests.playing import in_background, play

NODES = ("gpu1", "gpu2", "gpu3")
UNHEALTHY = "gpufleet health: gpus.xid: the GPU fell off the bus"
TESTING = "gpufleet accept: it is being tested"
FAILED = "gpufleet accept: dcgm failed: memory on GPU 0: Fail. A planted fault on GPU 0"
# It passes only while the other node runs it too, and shows that no shell has read its argument.
MEETING = 'cd /srv/shared; touch "$(hostname)"; until test -e gpu1 -a -e lone; do sleep 0.2; done; echo "$0"'
# Only the step that follows the tests lasts so long.
FOLLOWS = "ps -o etimes= -C sudo | awk '$1 > 8' | grep -q ."
TEXT = "$HOME %n `id` <b>"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(NODES, "l4+slurm+with-slurm+with-driver")
    with running("acceptance", head="none+with-slurm", lone="l4+with-driver", **nodes) as lab:
        for name in (*NODES, "lone"):
            by_hand.driver(lab[name])
            dcgm.install(lab[name])
        by_hand.cluster(lab["head"], [lab[name] for name in NODES])
        lab.job = start_job(lab["head"], "-w", "gpu3", "-o", "/dev/null")
        lab.folder = tmp_path_factory.mktemp("acceptance")
        lab.groups = slurm.inventory(lab.folder, "head", NODES, gpufleet_doctor_directory=str(lab.folder))
        yield lab


def accept(lab, *arguments, **variables):
    played = play(lab.inventory, "playbooks/accept.yml", *lab.groups, *arguments, variables=variables)
    assert played.output.count("Fleet summary: ") == 1, played.output
    played.summary = played.output.partition("Fleet summary: ")[2].partition("\n\n")[0]
    print(played.summary, played.failure, sep="\n")
    return played


def drained(lab):
    return dict(line.split(" ", 1) for line in lab["head"].sh("sinfo -h -N -t drain -o '%n %E'").splitlines())


def reported(lab):
    return {node["name"]: node["acceptance"] for node in json.loads((lab.folder / "doctor.json").read_text())["nodes"]}


def test_a_preview_names_the_busy_node_and_loads_nothing(lab):
    before = lab["gpu1"].fingerprint()
    played = accept(lab, "--check", "--limit", "gpu1,gpu3")
    assert {"run the tests: doctor, dcgmi diag -r 2, doctor-afterwards", "resume it in Slurm, if it passes"} < set(
        played.of("gpu1").listed("actions")
    )
    assert (played.of("gpu1").failure, played.of("gpu3").changed) == ("", False)
    assert f"Not tested: The node is busy with job {lab.job}" in played.of("gpu3").failure
    assert (drained(lab), dcgm.diagnostics(lab["gpu1"]), lab["gpu1"].fingerprint()) == ({}, [], before)
    assert not list(lab.folder.glob("doctor.*"))


def test_a_pass_resumes_a_failure_stays_drained_and_a_busy_node_keeps_its_job(lab):
    lab["head"].sh(f"scontrol update NodeName=gpu1 State=DRAIN Reason='{UNHEALTHY}'")
    dcgm.behave(lab["gpu1"], exit_status=205)
    dcgm.behave(lab["gpu2"], version=3, statuses={"memory": {"0": "Fail"}}, exit_status=0)
    meeting = {"name": "meeting", "argv": ["sh", "-c", MEETING, TEXT], "timeout": 120}
    played = accept(lab, "--forks", "1", gpufleet_accept_commands=[meeting], gpufleet_accept_level=3)
    found = reported(lab)
    statuses = {name: one["status"] for name, one in found.items()}
    assert statuses == {"gpu1": "passed", "gpu2": "failed", "gpu3": "not_run", "lone": "passed"}, found
    assert [test["status"] for test in found["gpu2"]["tests"]] == ["passed", "failed", "not_run", "not_run"]
    assert found["lone"]["tests"][2]["lines"] == ["exit status 0", TEXT]
    assert (played.status, drained(lab)) == (2, {"gpu2": FAILED})
    assert {result["host"] for result in played.results if result["failed"]} == {"gpu2", "gpu3"}
    assert lab["head"].sh(f"squeue -h -j {lab.job} -o %T") == "RUNNING"
    assert [dcgm.diagnostics(lab[name]) for name in NODES] == [["diag -r 3 -j"], ["diag -r 3 -j"], []]
    assert "A planted fault" in str(
        [one.attrib for one in ElementTree.parse(lab.folder / "doctor.xml").iter("failure")]
    )
    assert "A planted fault" in (lab.folder / "doctor.html").read_text()
    assert (
        lab["lone"].sh("ls -d /var/lib/gpufleet/* /run/gpufleet*") == "/run/gpufleet\n/var/lib/gpufleet/acceptance.json"
    )


def test_the_health_check_leaves_a_failed_node_drained(lab):
    script = "import sys; open('/root/gpufleet', 'wb').write(bytes.fromhex(sys.stdin.read()))"
    lab["gpu2"].sh(f'python3 -c "{script}"', _tool_archive.build().hex())
    lab["gpu2"].sh("python3 /root/gpufleet slurm health")
    assert drained(lab) == {"gpu2": FAILED}


def test_a_later_pass_resumes_it_but_not_an_administrators_drain_and_no_engine_is_no_pass(lab):
    lab["head"].sh("scontrol update NodeName=gpu1 State=DRAIN Reason='new cables'")
    dcgm.behave(lab["gpu2"], version=3)
    dcgm.behave(lab["lone"], engine=False)
    played = accept(lab, "--limit", "gpu1,gpu2,lone")
    assert [one["status"] for one in reported(lab).values()] == ["passed", "passed", "not_run"]
    assert "Start nvidia-dcgm.service" in played.of("lone").failure
    assert "someone else has taken it out: new cables" in played.summary
    assert drained(lab) == {"gpu1": "new cables"}


def test_the_tests_outlive_their_controller_and_their_connection(lab):
    node, only = lab["gpu2"], ("--limit", "gpu2")
    node.sh(f": >{CALLS}; touch {HOLD}")
    with in_background(lab.inventory, "playbooks/accept.yml", *lab.groups, *only) as first:
        wait_for(node, f"test -s {CALLS}", 120)
        assert "This node is locked by accept.yml" in accept(lab, *only).failure
        os.killpg(first.pid, signal.SIGKILL)
    assert "locked by accept.yml" in play(lab.inventory, "playbooks/upgrade.yml", *lab.groups, *only).failure
    assert not play(lab.inventory, "playbooks/site.yml", *lab.groups, *only).ok().changed
    assert drained(lab)["gpu2"] == TESTING
    wait_for(node, f"! {FOLLOWS}")
    with ThreadPoolExecutor() as pool:
        second = pool.submit(accept, lab, *only, ansible_ssh_retries=0)
        try:
            wait_for(node, FOLLOWS, 120)
            node.attempt("kill $(ps -o pid= -C sshd-session)")
        finally:
            wait_for(node, f"sleep 1; rm -f {HOLD}")
        played = second.result().ok()
    assert "gpu2: test 2 of 3, dcgm, for " in played.output
    assert "gpu2: the connection is lost" in played.output
    assert (dcgm.diagnostics(node), drained(lab)) == (["diag -r 2 -j"], {"gpu1": "new cables"})


def test_a_restart_is_no_pass_and_the_site_can_have_its_own_drain_ended(lab):
    node = lab["lone"]
    dcgm.behave(node)
    node.sh(f": >{CALLS}; touch {HOLD}")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(accept, lab, "--limit", "gpu1,lone", gpufleet_accept_resume_drained=True)
        wait_for(node, f"test -s {CALLS}", 120)
        node.reboot()
        played = run.result()
    assert played.failure == "Not accepted: dcgm could not run: the node was restarted in the middle of it."
    assert drained(lab) == {}
