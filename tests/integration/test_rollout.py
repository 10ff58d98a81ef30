"""A rollout around long jobs, on a hand-made Slurm site with one dead node. The tests go in order."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import by_hand, slurm
from tests.lab.by_hand import DRIVER, NEXT_BRANCH, drained, loaded
from tests.lab.client import running
from tests.lab.slurm import as_user, start_job, submit, wait_for
from tests.playing import play

NEW = "595.112.07"
OLD_FEATURE, NEW_FEATURE = (f"gpufleet_driver_{version}" for version in (DRIVER, NEW))
NODES = ("gpu1", "gpu2", "gpu3", "gpu4")
TIME_LIMITS = {"gpu1": "6-0", "gpu2": "2-0", "gpu3": "50"}  # gpu4 is idle
WAITING = "gpufleet upgrade: due once its work has ended"
WATCH = "while sleep 0.2; do sinfo -h -N -t drain -o %n | grep -c gpu; done >/root/out-of-service"
CRON = {"gpu_upgrade_wait": False}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(NODES, "l4+slurm+with-slurm+with-driver")
    with running("rollout", head="none+with-slurm", dead="none+slurm+with-slurm", **nodes) as lab:
        head = lab["head"]
        for name in NODES:
            by_hand.driver(lab[name])
        by_hand.cluster(head, [lab[name] for name in ("dead", *NODES)])
        lab["dead"].attempt("systemctl poweroff")
        head.sh("scontrol update NodeName=dead State=DOWN Reason='no power'")
        head.sh("scontrol update NodeName=gpu[1-4] AvailableFeatures=ib,rack4 ActiveFeatures=ib,rack4")
        head.sh(f"systemd-run -u watch sh -c '{WATCH}'")
        lab.jobs = {name: long_job(head, name, limit) for name, limit in TIME_LIMITS.items()}
        lab.folder = tmp_path_factory.mktemp("rollout")
        asked = {"nvidia_driver_package_version": NEW, "gpu_upgrade_slurm_feature": True, "gpu_upgrade_timeout": 1}
        lab.groups = slurm.inventory(lab.folder, "head", ("dead", *NODES), **asked)
        yield lab


def long_job(head, name, limit):
    script = "until test -e /tmp/finish; do sleep 0.5; done"
    return start_job(head, "-w", name, "-t", limit, "--exclusive", "-o", "/dev/null", script=script)


def finish_job(lab, name):
    lab[name].sh("touch /tmp/finish")
    wait_for(lab["head"], f"squeue -h -t all -j {lab.jobs[name]} -o %T | grep COMPLETED")


def upgrade(lab, *arguments, **variables):
    played = play(lab.inventory, "playbooks/upgrade.yml", *lab.groups, *arguments, variables=variables)
    assert played.output.count("Fleet summary: ") == 1, played.output
    played.summary = "Fleet summary: " + played.output.partition("Fleet summary: ")[2].partition("\n\n")[0]
    print(played.summary, played.failure, f"exit status {played.status}", sep="\n")
    return played


def versions(lab):
    return [loaded(lab[name]) for name in NODES]


def ours(lab):
    return [line for line in drained(lab["head"]).splitlines() if "gpufleet" in line]


def features(lab):
    return lab["head"].sh("sinfo -h -N -n gpu[1-4] -o '%f %b'").splitlines()


def having(*names):
    return [f"ib,rack4,{name} ib,rack4,{name}" for name in names]


def test_the_preview_shows_the_order_and_the_end_times(lab):
    def fingerprints():
        return [line for name in ("head", "gpu3") for line in lab[name].fingerprint() if "/var/lib/slurm" not in line]

    before = fingerprints()
    played = upgrade(lab, "--check", **CRON).ok()
    assert fingerprints() == before
    rows = [" ".join(line.split()) for line in played.summary.splitlines()]
    move = f"upgrade driver {DRIVER} to {NEW}"
    waits, later = "pending: the upgrade of a node that is", f"A later run will {move}. In the way until 20"
    for start in (
        "gpu4 would drain and reload the module",
        "gpu3 would drain, and leave it draining",
        f"gpu3 {waits} draining for up to an hour. {later}",
        f"gpu1 {waits} busy for up to a week. {later}",
        "dead unreachable",
        "Upgrade: 0 done, 0 draining, 4 to do, 0 failed, 1 unreachable.",
    ):
        assert any(row.startswith(start) for row in rows), start
    assert (played.status, ours(lab)) == (0, [])


def test_the_idle_node_is_the_canary_and_its_failure_stops_runs_that_leave_it_out(lab):
    lab["gpu4"].write("/etc/lab/broken-drivers", NEW)
    first = upgrade(lab, **CRON)
    lab["gpu4"].sh("rm /etc/lab/broken-drivers")
    assert (first.status, "The node has its earlier versions" in first.of("gpu4").failure) == (2, True)
    assert "0 done, 0 draining, 3 to do, 1 failed" in first.summary
    assert (versions(lab), ours(lab), features(lab)) == ([DRIVER] * 4, [], having(*[OLD_FEATURE] * 4))
    later = upgrade(lab, "-l", "gpu3", **CRON)
    assert (later.status, ours(lab)) == (2, [])
    assert "upgrade of gpu4 failed" in later.failure
    assert "gpu_upgrade_clear_failure" in later.failure


def test_of_two_runs_one_upgrades_the_idle_node_and_leaves_the_soonest_draining(lab):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(upgrade, lab, gpu_upgrade_clear_failure=True, **CRON)
        wait_for(lab["head"], "test -e /run/gpufleet/rollout-lock.json", 120)
        second = upgrade(lab, "-l", "gpu2", **CRON).ok()
    assert (second.status, second.changed, "The fleet is locked by upgrade.yml" in second.summary) == (0, False, True)
    assert first.result().ok().status == 0
    assert "Upgrade: 1 done, 1 draining, 2 to do, 0 failed, 1 unreachable." in first.result().summary
    assert (versions(lab), ours(lab)) == ([DRIVER, DRIVER, DRIVER, NEW], [f"gpu3 {WAITING}"])
    assert features(lab) == having(OLD_FEATURE, OLD_FEATURE, OLD_FEATURE, NEW_FEATURE)
    lab["gpu3"].sh("test ! -e /var/lib/gpufleet/lock.json")


def test_a_draining_node_outside_the_limit_counts(lab):
    finish_job(lab, "gpu2")
    lab["head"].sh("rm /var/lib/gpufleet/rollout.json")
    lab["gpu1"].sh("rm /var/lib/gpufleet/rollout.json")  # so that only Slurm can tell
    played = upgrade(lab, "-l", "gpu2", **CRON).ok()
    assert "beyond this run's reach: gpu3." in played.summary
    assert (played.status, loaded(lab["gpu2"]), ours(lab)) == (0, DRIVER, [f"gpu3 {WAITING}"])


def test_a_node_that_has_come_free_borrows_the_draining_ones_place(lab):
    played = upgrade(lab, **CRON).ok()
    assert (versions(lab), ours(lab)) == ([DRIVER, NEW, DRIVER, NEW], [f"gpu3 {WAITING}"])
    assert [action for action in played.listed("actions") if "download" in action] == []
    any_one = f"--constraint='[{OLD_FEATURE}|{NEW_FEATURE}]'"
    assert as_user(lab["head"], f"srun -I60 -N2 {any_one} hostname | sort").split() == ["gpu2", "gpu4"]


def test_a_draining_node_follows_the_pin_and_can_be_called_off(lab):
    upgrade(lab, "-l", "gpu3", nvidia_driver_package_version=NEXT_BRANCH, **CRON).ok()
    assert json.loads(lab["gpu3"].read("/var/lib/gpufleet/upgrade.json"))["new"]["driver"] == NEXT_BRANCH
    assert "1 called off" in upgrade(lab, "-l", "gpu3", gpu_upgrade_cancel=True).ok().summary
    assert (ours(lab), lab["gpu3"].sh("ls /var/lib/gpufleet | grep -E 'upgrade|draining|lock' || true")) == ([], "")


def test_a_run_that_waits_passes_busy_nodes_over_and_fails(lab):
    played = upgrade(lab, "-l", "gpu1,gpu3", gpufleet_drain_timeout=2)
    assert f"still has job {lab.jobs['gpu3']}" in played.of("gpu3").failure
    assert not [action for action in played.of("gpu1").listed("actions") if action.startswith("drain")]
    assert "not finished on gpu[1,3]" in played.failure
    assert (played.status, ours(lab), "0 draining, 2 to do, 0 failed" in played.summary) == (2, [], True)


def test_the_last_old_node_stays_for_a_job_that_waits_for_it(lab):
    head, later = lab["head"], ("--begin=now+1hour", "-o", "/dev/null")
    lab.bound = submit(head, *later, f"--constraint={OLD_FEATURE}", script="true")
    lab.either = submit(head, *later, f"--constraint=[{OLD_FEATURE}|{NEW_FEATURE}]", script="true")
    finish_job(lab, "gpu1")
    finish_job(lab, "gpu3")
    played = upgrade(lab, **CRON).ok()
    assert (versions(lab), ours(lab)) == ([NEW, NEW, DRIVER, NEW], [])
    assert f"The jobs are: job {lab.bound}" in played.summary


def test_the_fleet_is_finished_with_no_job_lost_and_the_limit_kept(lab):
    head = lab["head"]
    head.sh(f"scontrol update JobId={lab.bound} StartTime=now")
    wait_for(head, f"squeue -h -t all -j {lab.bound} -o %T | grep COMPLETED")
    played = upgrade(lab, **CRON).ok()
    assert (played.status, "Upgrade: 4 done, 0 draining, 0 to do, 0 failed" in played.summary) == (0, True)
    assert (versions(lab), features(lab)) == ([NEW] * 4, having(*[NEW_FEATURE] * 4))
    head.sh(f"scontrol update JobId={lab.either} StartTime=now")
    wait_for(head, f"squeue -h -t all -j {lab.either} -o %T | grep COMPLETED")
    assert head.sh("systemctl stop watch; sort -n /root/out-of-service | tail -1") == "1"
    assert head.sh("sinfo -h -R -o '%n %E'") == "dead no power"
