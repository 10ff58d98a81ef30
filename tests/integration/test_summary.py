"""The summary with which the playbooks end, on a site's Slurm cluster, a busy Docker host and a dead one; in order."""

import json

import pytest

from tests.lab import by_hand
from tests.lab.client import running
from tests.playing import play, tasks

DEAD = {"ansible_host": "127.0.0.1", "ansible_port": 1}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    nodes = {"head": "none+with-slurm", "gpu1": "l4+slurm+with-slurm+with-driver", "docker1": "l4+with-docker+nouveau"}
    with running("summary", **nodes) as lab:
        by_hand.driver(lab["gpu1"])
        by_hand.cluster(lab["head"], [lab["gpu1"]])
        lab.scratch = tmp_path_factory.mktemp("summary")
        groups = {"slurm_controllers": {"hosts": {"head": None}}, "slurm_nodes": {"hosts": {"gpu1": None}}}
        (lab.scratch / "groups.json").write_text(json.dumps({**groups, "all": {"hosts": {"dead1": DEAD}}}))
        yield lab


def run(lab, *arguments, playbook="site.yml", env=None, **variables):
    """The play, its summary's lines, and its saved summary."""
    file = lab.scratch / "new folder/summary.json"
    file.unlink(missing_ok=True)
    variables |= {"gpufleet_summary_file": str(file), "gpu_runtime_install_docker": False}
    played = play(lab.inventory, playbook, "-i", lab.scratch / "groups.json", *arguments, variables=variables, env=env)
    saved = json.loads(file.read_text())
    assert played.output.count("Fleet summary") == 1 or "-v" in arguments, played.output
    assert "\n".join(saved["lines"]) in played.output
    return played, [" ".join(line.split()) for line in saved["lines"]], saved


def test_a_preview_has_each_line_under_the_host_that_it_changes(fleet):
    played, lines, saved = run(fleet, "--check", "--limit", "gpu1,docker1,dead1")
    assert lines[0] == "Fleet summary: 4 hosts. 3 would change, 2 pending, 1 unreachable.", lines
    assert [line.split()[:3] for line in lines[1:3]] == [
        ["docker1", "would", "restart"],
        ["head", "would", "reconfigure"],
    ]
    assert lines[3].startswith("head for the whole cluster, would "), lines
    assert "edit /etc/slurm/slurm.conf" in lines[3]
    assert any(line.startswith("docker1 would install driver 595.") for line in lines)
    assert any(line.startswith("docker1 pending: a reboot, because") for line in lines)
    assert any(line.startswith("head pending: keeping jobs from each other's GPUs") for line in lines)
    assert "dead1 unreachable" in lines
    assert (saved["format"], saved["check_mode"], saved["hosts"]["gpu1"]["states"]) == (1, True, ["changed"])
    assert "Would: " not in played.output
    assert any(line.startswith("Would: install") for line in played.listed("summary"))


def test_v_has_each_hosts_list(fleet):
    played, _, saved = run(fleet, "--check", "-v", "--limit", "gpu1")
    assert "head: Would: edit /etc/slurm/slurm.conf" in played.output
    assert all(f"gpu1: Would: {change}" in played.output for change in saved["hosts"]["gpu1"]["changes"])


def test_a_pending_reboot_excuses_the_error_that_it_cures(fleet):
    played, lines, _ = run(fleet, "--limit", "!dead1", slurm_gpu_allow_unsafe_changes=True)
    assert (played.status, lines[0]) == (0, "Fleet summary: 3 hosts. 3 changed, 1 pending."), lines


@pytest.mark.parametrize(
    ("limit", "fail_on", "variables", "status"),
    [
        ("head,gpu1", "change", {}, 0),  # a Slurm node with no engine is as asked
        ("gpu1", "pending", {"gpu_health_interval": 77}, 2),
        ("docker1", "pending", {}, 2),
        ("docker1", "error", {}, 0),
    ],
)
def test_the_exit_status_of_a_drift_check(fleet, limit, fail_on, variables, status):
    played, lines, _ = run(fleet, "--check", "--limit", limit, gpufleet_fail_on=fail_on, **variables)
    assert played.status == status, lines


def test_other_pending_work_excuses_nothing_and_an_early_stop_is_summed_up(fleet):
    arguments = ("--limit", "docker1", "--skip-tags", "nvidia_driver")
    played, lines, saved = run(fleet, *arguments, gpu_runtime_engines=["crio"])
    assert (played.status, saved["hosts"]["docker1"]["states"]) == (2, ["pending", "failed"]), lines
    assert lines[1].startswith("docker1 failed: ERROR pci.other_driver")
    assert len(played.output.splitlines()) < 70


def test_the_doctors_playbook(fleet):
    played, lines, _ = run(fleet, playbook="playbooks/doctor.yml", gpufleet_doctor_directory=str(fleet.scratch))
    assert (played.status, lines[0]) == (2, "Fleet summary: 4 hosts. 1 failed, 1 unreachable, 2 as asked."), lines
    assert lines[1].startswith("docker1 failed: pci.other_driver")


def test_a_role_alone_still_lists_its_own_work(fleet):
    steps = [{"import_role": {"name": "gpufleet.core.nvidia_driver"}}]
    output = tasks(fleet.inventory, "docker1", steps, "--check").ok().output
    assert ("PENDING: a reboot" in output, "Fleet summary" in output) == (True, False)
