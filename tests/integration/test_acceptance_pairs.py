"""accept.yml between nodes, on a hand-made Slurm site, with real Open MPI. In order."""

import json
import os
import signal
from xml.etree import ElementTree

import pytest

from tests.lab import by_hand, perftest, rdma, slurm
from tests.lab.client import running
from tests.lab.slurm import start_job, wait_for
from tests.lab.standins.ib_write_bw import CALLS
from tests.playing import in_background, play

NODES = ("gpu1", "gpu2", "gpu3", "gpu4", "gpu5")
TESTING, LENT = "gpufleet accept: it is being tested", "gpufleet accept: it is lent as a partner"
LEFT_BEHIND = (
    "ss -Hltn | grep :1852; pgrep -a 'ib_write_bw|all_reduce|prte|mpirun'; "
    "ls -d /run/gpufleet-accept /run/gpufleet/accept-* /var/lib/gpufleet/lock.json /root/.ssh/id_* 2>/dev/null"
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(NODES, "l4+cluster+slurm+with-slurm+with-driver+with-mpi")
    with running("pairs", head="none+with-slurm", **nodes) as lab:
        for name in NODES:
            by_hand.driver(lab[name])
            rdma.add_rails(lab[name])
            perftest.install(lab[name])
        by_hand.cluster(lab["head"], [lab[name] for name in NODES])
        lab.folder = tmp_path_factory.mktemp("pairs")
        asked = {
            "gpufleet_accept_level": 0,
            "gpufleet_accept_pairs": ["rails", "nccl"],
            "gpufleet_accept_pair_timeout": 60,
        }
        lab.groups = slurm.inventory(lab.folder, "head", NODES, gpufleet_doctor_directory=str(lab.folder), **asked)
        yield lab


def accept(lab, *arguments, **variables):
    played = play(lab.inventory, "playbooks/accept.yml", *lab.groups, *arguments, variables=variables)
    played.summary = played.output.partition("Fleet summary: ")[2].partition("\n\n")[0]
    print(played.summary, played.failure, sep="\n")
    assert played.summary, played.output
    return played


def drained(lab):
    return dict(line.split(" ", 1) for line in lab["head"].sh("sinfo -h -N -t drain -o '%n %E'").splitlines())


def reported(lab):
    return {node["name"]: node["acceptance"] for node in json.loads((lab.folder / "doctor.json").read_text())["nodes"]}


def left_behind(lab, names=NODES):
    return "".join(lab[name].attempt(f"set +e; {LEFT_BEHIND}").stdout for name in names)


def test_a_preview_names_the_partners_and_a_node_alone_is_not_drained(lab):
    played = accept(lab, "--check", "--limit", "gpu1,gpu2", gpufleet_accept_partners=["gpu2"]).ok()
    assert "test rails 0, 1 and the all-reduce with gpu2, in round 1" in played.of("gpu1").listed("actions")
    assert f"drain gpu2 in Slurm ({LENT})" in played.of("gpu2").listed("actions")
    played = accept(lab, "--limit", "gpu1")
    assert "Add two nodes of the same kind to --limit and to gpufleet_accept_partners" in played.failure
    assert (played.changed, drained(lab), perftest.measurements(lab["gpu1"]), left_behind(lab)) == (False, {}, [], "")


def test_a_slow_rail_and_a_node_with_wrong_sums_are_named_and_their_partners_are_resumed(lab):
    perftest.behave(lab["gpu2"], write_speeds={"mlx5_1": 96})
    perftest.behave(lab["gpu5"], wrong=17)
    played = accept(lab, "--forks", "1")
    found, reasons = reported(lab), drained(lab)
    print(json.dumps({name: one["tests"][1:] for name, one in found.items()}, indent=1))
    assert [one["status"] for one in found.values()] == ["passed", "failed", "passed", "passed", "failed"]
    assert (played.status, list(reasons)) == (2, ["gpu2", "gpu5"])
    assert reasons["gpu2"].startswith("gpufleet accept: pair:rails failed: rail 1 (mlx5_1) is slow: 96 Gb/s with gpu")
    assert reasons["gpu2"].endswith("which is good; the median is 390")
    assert reasons["gpu5"].startswith("gpufleet accept: pair:nccl failed: the all-reduce failed with gpu")
    assert reasons["gpu5"].endswith("it gave wrong results")
    assert [line[:30] for line in found["gpu1"]["tests"][1]["lines"][2:4]] == [
        "Round 1: rail 1 (mlx5_1) is sl",
        "Round 2: rail 1 (mlx5_1) gave ",
    ]
    failures = str([one.attrib for one in ElementTree.parse(lab.folder / "doctor.xml").iter("failure")])
    assert all("rail 1 (mlx5_1)" in one for one in (failures, played.summary, (lab.folder / "doctor.html").read_text()))
    assert left_behind(lab) == ""


def test_partners_are_given_back_unless_at_fault_and_a_busy_one_keeps_its_job(lab):
    job = start_job(lab["head"], "-w", "gpu4", "-o", "/dev/null")
    for name in ("gpu2", "gpu5"):
        perftest.behave(lab[name])
    perftest.behave(lab["gpu3"], network="Socket")
    before = lab["gpu1"].read("/var/lib/gpufleet/acceptance.json")
    played = accept(lab, gpufleet_accept_partners="gpu1,gpu3,gpu4,gpu5")
    assert {name: one["status"] for name, one in reported(lab).items()} == {"gpu2": "passed", "gpu3": "failed"}
    reasons = drained(lab)
    assert (list(reasons), "NCCL fell back to sockets on gpu3" in reasons["gpu3"]) == (["gpu3", "gpu5"], True)
    assert f"not taken as a partner: The node is busy with job {job}" in played.summary
    assert "not taken as a partner: The node is out of service" in played.summary
    assert lab["head"].sh(f"squeue -h -j {job} -o %T") == "RUNNING"
    assert (lab["gpu1"].read("/var/lib/gpufleet/acceptance.json"), left_behind(lab)) == (before, "")


def test_a_dead_playbook_resumes_no_node_and_the_next_gives_the_partner_back(lab):
    only = ("--limit", "gpu1,gpu5", "-e", "gpufleet_accept_partners=gpu1", "-e", "gpufleet_accept_pairs=rails")
    only += ("-e", "gpufleet_accept_pair_timeout=600")
    perftest.behave(lab["gpu5"], hang=["mlx5_0"])
    lab["gpu5"].sh(f": >{CALLS}")
    with in_background(lab.inventory, "playbooks/accept.yml", *lab.groups, *only) as first:
        wait_for(lab["gpu5"], f"test -s {CALLS}", 180)
        os.killpg(first.pid, signal.SIGKILL)
    assert [drained(lab)[name] for name in ("gpu1", "gpu5")] == [LENT, TESTING]
    perftest.behave(lab["gpu5"])
    played = accept(lab, *only).ok()
    assert any(one.startswith("stop the tests in pairs") for one in played.listed("actions"))
    assert not any(one.startswith("run the tests") for one in played.listed("actions"))
    assert (list(drained(lab)), reported(lab)["gpu5"]["status"], left_behind(lab)) == (["gpu3"], "passed", "")


def test_of_two_nodes_with_a_dead_rail_neither_is_called_bad(lab):
    perftest.behave(lab["gpu1"], dead=["mlx5_0"])
    accept(lab, "--limit", "gpu1,gpu2")
    assert [one["status"] for one in reported(lab).values()] == ["not_run", "not_run"]
    assert "rail 0 (mlx5_0) failed with gpu1, and no good partner tells whose fault it is" in drained(lab)["gpu2"]
    assert "Failed status 12" in drained(lab)["gpu1"]
