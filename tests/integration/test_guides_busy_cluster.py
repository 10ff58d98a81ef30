"""The guides to adopting and to upgrading, on a hand-made cluster with a long job on gpu02. The tests go in order."""

import pytest

from tests import packaging
from tests.guides import Page, Reader, assert_shown
from tests.lab import by_hand
from tests.lab.by_hand import DRIVER, NEXT_BRANCH, drained, loaded
from tests.lab.client import running
from tests.lab.slurm import SITE_PROLOG, fingerprints, job_state, start_job, until_draining, wait_for
from tests.sites.handmade import JOB, PARTITION, Site

ADOPT, UPGRADE = Page("adopt.md"), Page("upgrade.md")
NEW = "595.112.07"
GPU_NODES = ("gpu01", "gpu02")
NODES = {"head": "none+with-slurm", **dict.fromkeys(GPU_NODES, "l4+slurm+with-slurm+with-driver")}
# Slurm knows only gpu02's GPUs, and confines no job to its own.
CONFIG = f"""\
Prolog=/opt/site/prolog
NodeName=gpu01 NodeAddr={{gpu01}} CPUs=2
NodeName=gpu02 NodeAddr={{gpu02}} CPUs=2 Gres=gpu:2
{PARTITION}"""
FILES = {
    "gres.conf": "NodeName=gpu02 Name=gpu File=/dev/nvidia[0-1]\n",
    "cgroup.conf": "ConstrainDevices=no\n",
    "/opt/site/prolog": SITE_PROLOG,
}
LATER_EDIT = "# The site's later note\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running("busyguides", **NODES) as lab:
        lab.names = list(NODES)
        site = Site(lab, tmp_path_factory.mktemp("site"))
        for name in GPU_NODES:
            by_hand.driver(lab[name])
        site.build(CONFIG, GPU_NODES, FILES)
        site.job = start_job(site.head, "-w", "gpu02", "--gres=gpu:2", "-t", "6-0", "-o", "/dev/null", script=JOB)
        site.first_files = slurms_files(site)
        yield site


@pytest.fixture(scope="module")
def reader(site, tmp_path_factory):
    checkout = packaging.clone(tmp_path_factory.mktemp("checkout"))
    return Reader(site.lab, checkout, GPU_NODES, without=("slurm_gpu_settings", "slurm_gpu_cgroup_settings"))


def slurms_files(site):
    return {
        (name, file): site.read(name, file) for name in NODES for file in ("slurm.conf", "gres.conf", "cgroup.conf")
    }


def drivers(site):
    return [loaded(site[name]) for name in GPU_NODES]


def test_every_block_of_the_pages_is_used():
    assert [(len(page.commands), len(page.samples), len(page.yaml)) for page in (ADOPT, UPGRADE)] == [
        (3, 1, 0),
        (3, 2, 0),
    ]


def test_adopt_previews_the_diffs_and_what_stays_pending(site, reader):
    before = fingerprints(site, NODES)
    said = reader.run(ADOPT.commands[0])
    assert fingerprints(site, NODES) == before
    for file in ("slurm.conf", "gres.conf"):
        assert_shown(f"+++ after: …/etc/slurm/{file}…", said)
    assert_shown(ADOPT.samples[0], said)


def test_adopt_previews_the_failure_that_a_wrong_number_of_gpus_would_cause(site, reader):
    reader.paste("slurm_nodes: {vars: {gpufleet_expected_gpus: 8}}")
    try:
        said = reader.run(ADOPT.commands[0], status=2)
    finally:
        reader.paste("slurm_nodes: {vars: {gpufleet_expected_gpus: 2}}")
    cause = "2 of the 8 expected GPUs are on the PCI bus; 0000:31:00.0; 0000:32:00.0"
    assert_shown(f"gpu[01-02] failed: ERROR pci.missing: {cause}. Fix: …gpufleet_expected_gpus…", said)


def test_adopt_gives_slurm_the_gpus_and_leaves_the_rest_alone(site, reader):
    kept = "md5sum /etc/munge/munge.key; dpkg-query -W 'slurm*' nvidia-driver-cuda"
    plugins = "scontrol show config | grep -E '^(SelectType|ProctrackType|TaskPlugin) '"
    before = site["gpu01"].sh(f"{kept}; {plugins}")
    said = reader.run(ADOPT.commands[1])
    assert said.endswith(site["gpu01"].sh("nvidia-smi -L") + "\n")
    assert job_state(site.head, site.job) == ["RUNNING", "0"]
    assert site["gpu01"].sh(f"{kept}; {plugins}") == before
    assert site["gpu01"].read("/var/log/site-prolog").split() == [str(int(site.job) + 1)]
    assert "NodeName=gpu02 Name=gpu File=/dev/nvidia[0-1]\n" in site.read("gpu02", "gres.conf")


def test_adopt_is_taken_off_under_the_same_job(site, reader):
    assert "gpufleet" in site.read("head")
    for name in NODES:
        site[name].sh("cat >>/etc/slurm/slurm.conf", LATER_EDIT)
    reader.run(ADOPT.commands[2])
    assert job_state(site.head, site.job) == ["RUNNING", "0"]
    assert (drivers(site), drained(site.head)) == ([DRIVER, DRIVER], "")
    edited = {(name, "slurm.conf"): site.first_files[name, "slurm.conf"] + LATER_EDIT for name in NODES}
    assert slurms_files(site) == {**site.first_files, **edited}
    site["gpu01"].sh("test ! -e /usr/local/bin/gpufleet")


def test_upgrade_previews_the_idle_node_and_the_busy_one(site, reader):
    before = fingerprints(site, NODES)
    said = reader.run(UPGRADE.commands[0])
    other_branch = reader.run(f"{UPGRADE.commands[0].strip()} {UPGRADE.quoted('-e gpu_upgrade_driver=610')}")
    assert (fingerprints(site, NODES), drained(site.head)) == (before, "")
    assert f"would upgrade driver {DRIVER} to {NEW}" in said
    assert f"would upgrade driver {DRIVER} to {NEXT_BRANCH}" in other_branch
    assert_shown(UPGRADE.samples[0], said)


def test_upgrade_waits_for_a_short_job_and_not_for_a_long_one(site, reader):
    short = start_job(
        site.head, "-w", "gpu01", "--exclusive", "-t", "20", "-o", "/dev/null", script=until_draining("gpu01")
    )
    said = reader.run(UPGRADE.commands[1], status=2)
    assert (job_state(site.head, short), job_state(site.head, site.job)) == (["COMPLETED", "0"], ["RUNNING", "0"])
    assert (drivers(site), drained(site.head)) == ([NEW, DRIVER], "")
    assert UPGRADE.quoted("The upgrade is not finished on gpu02.") in said


def test_upgrade_without_waiting_leaves_the_busy_node_draining(site, reader):
    said = reader.run(UPGRADE.commands[2])
    assert (job_state(site.head, site.job), site.shown("gpu02", "statelong")) == (["RUNNING", "0"], "draining")
    assert_shown("Upgrade: 1 done, 1 draining, 0 to do, 0 failed.", said)


def test_upgrade_is_finished_by_a_run_after_the_job(site, reader):
    site.head.sh("touch /srv/shared/go")
    wait_for(site.head, 'test -z "$(squeue -h)"')
    said = reader.run(UPGRADE.commands[2])
    assert job_state(site.head, site.job) == ["COMPLETED", "0"]
    assert (drivers(site), drained(site.head)) == ([NEW, NEW], "")
    assert_shown(UPGRADE.samples[1], said)
