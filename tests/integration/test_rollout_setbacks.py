"""A rollout that is refused, cut short and met by site.yml, on a hand-made Slurm site. The tests go in order."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import by_hand, cuts, slurm
from tests.lab.by_hand import DRIVER, drained, loaded
from tests.lab.client import running
from tests.lab.slurm import start_job, wait_for
from tests.playing import play, site, tasks

NEW = "595.112.07"
NODES = ("gpu1", "gpu2", "gpu3", "gpu4")
WAITING = "gpu1 gpufleet upgrade: due once its work has ended"
CRON = {"gpu_upgrade_wait": False, "gpu_upgrade_max_unavailable": "50%", "gpu_upgrade_slurm_feature": True}
UNREACHABLE = 4


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(NODES, "l4+slurm+with-slurm+with-driver")
    with running("rollout-setbacks", head="none+with-slurm", **nodes) as lab:
        for name in NODES:
            by_hand.driver(lab[name])
        by_hand.cluster(lab["head"], [lab[name] for name in NODES])
        script = "until test -e /tmp/finish; do sleep 0.5; done"
        lab.job = start_job(lab["head"], "-w", "gpu1", "-o", "/dev/null", script=script)
        lab.folder = tmp_path_factory.mktemp("setbacks")
        lab.groups = slurm.inventory(lab.folder, "head", NODES, nvidia_driver_add_repos=False)
        yield lab


def upgrade(lab, *arguments, **variables):
    played = play(lab.inventory, "playbooks/upgrade.yml", *lab.groups, *arguments, variables=variables)
    assert played.output.count("Fleet summary: ") == 1, played.output
    played.summary = played.output.partition("Fleet summary: ")[2].partition("\n\n")[0]
    print(played.summary, played.failure, f"exit status {played.status}", sep="\n")
    return played


def test_the_role_alone_previews_and_a_stated_default_comes_before_the_pin(lab):
    steps = [{"import_role": {"name": "gpufleet.core.gpu_upgrade"}}]
    for stated, line in (({}, "Nothing to do."), ({"gpu_upgrade_driver": "latest"}, f"driver {DRIVER} to {NEW}")):
        variables = {"nvidia_driver_package_version": DRIVER, **stated}
        played = tasks(lab.inventory, "gpu2", steps, "--check", variables=variables).ok()
        assert (line in played.output, played.changed) == (True, bool(stated))


def test_a_pin_that_is_not_on_offer_ends_with_the_tally_and_frees_the_fleet(lab):
    played = upgrade(lab, "-l", "gpu1,gpu2", nvidia_driver_package_version="595.1.1")
    assert "nvidia_driver_package_version asks for driver 595.1.1" in played.failure
    assert (played.status, played.changed, "0 to do, 2 failed." in played.summary) == (2, False, True)
    lab["head"].sh("test ! -e /run/gpufleet/rollout-lock.json")


def test_a_canary_that_goes_silent_stops_later_runs_until_it_answers(lab):
    cuts.arm(lab["gpu2"], at="^dpkg --(remove|install)")
    played = upgrade(lab, "-l", "gpu2", **CRON)
    assert (played.status, "Upgrade: 0 done, 1 draining" in played.summary) == (UNREACHABLE, True)
    closed_port = {"ansible_port": 1, "ansible_ssh_args": f"-F {lab.ssh_config} -o ControlPath=none"}
    (silent := lab.folder / "silent.json").write_text(json.dumps({"all": {"hosts": {"gpu2": closed_port}}}))
    played = upgrade(lab, "-i", silent, "-l", "gpu3", **CRON)
    assert "gpu2 was left in mid-upgrade" in played.failure
    assert loaded(lab["gpu3"]) == DRIVER


def test_it_is_finished_first_and_the_idle_nodes_follow_together(lab):
    played = upgrade(lab, **CRON).ok()
    assert [result["host"] for result in played.results if "ending" in result][:1] == ["gpu2"]
    assert ["gpu3", "gpu4"] in [result["hosts"] for result in played.results if result["step"] == "rollout.admit"]
    assert ([loaded(lab[name]) for name in NODES], drained(lab["head"])) == ([DRIVER, NEW, NEW, NEW], WAITING)


def test_site_yml_serves_the_draining_node_and_keeps_its_drain_and_the_features(lab):
    head, node = lab["head"], lab["gpu1"]
    before = head.sh("sinfo -h -N -o '%N %f' | grep -o 'gpufleet_driver_[0-9.]*'")
    played = site(lab, *lab.groups, "-l", "gpu1").ok()
    assert (played.changed, "draining for an upgrade" in played.output, drained(head)) == (True, True, WAITING)
    assert head.sh("sinfo -h -N -o '%N %f' | grep -o 'gpufleet_driver_[0-9.]*'") == before != ""
    assert "left_drained" not in node.attempt("gpufleet doctor").stdout
    node.sh("mv /dev/nvidia-uvm /dev/away; systemctl start gpufleet-health; mv /dev/away /dev/nvidia-uvm")
    assert drained(head).startswith(f"{WAITING} | gpufleet health: devices.no_uvm")
    node.sh("systemctl start gpufleet-health")
    assert drained(head) == WAITING


def test_a_run_that_waits_finishes_it_when_its_job_ends(lab):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(upgrade, lab, "-l", "gpu1")
        wait_for(lab["head"], "sinfo -h -t drain -o %E | grep 'being changed'", 120)
        lab["gpu1"].sh("touch /tmp/finish")
    assert (run.result().ok().status, loaded(lab["gpu1"]), drained(lab["head"])) == (0, NEW, "")
    assert lab["head"].sh(f"squeue -h -t all -j {lab.job} -o %T") == "COMPLETED"
    assert f"gpufleet_driver_{NEW}" in lab["head"].sh("sinfo -h -n gpu1 -o %f")  # though this run did not ask for it
