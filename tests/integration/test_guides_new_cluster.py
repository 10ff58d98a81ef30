"""The guides on a cluster that is made without internet, grows, is locked and shrinks again. The tests go in order."""

import json
import re

import pytest
import yaml

from tests import packaging
from tests.guides import Page, Reader, assert_shown
from tests.lab.by_hand import NEXT_BRANCH, drained, loaded
from tests.lab.client import running
from tests.lab.slurm import (
    SITE_PROLOG,
    fingerprints,
    job_state,
    start_job,
    submit,
    until_draining,
    wait_for,
    wait_until_idle,
)

OFFLINE, NODES, NO_GPU, ONE_VERSION = PAGES = [
    Page(f"{name}.md") for name in ("offline", "nodes", "no-gpu", "one-version")
]
HOSTS = {"head": "none+with-slurm", "gpu01": "l4+slurm", "gpu02": "l4+slurm"}
GPU_NODES = ("gpu01", "gpu02")
MIRROR = "mirror.example.org"
SITES_LINES = "Prolog=/opt/site/prolog\nPartitionName=long Nodes=gpu01\n"
OLDER_TOOLKIT = "1.19.1"


@pytest.fixture(scope="module")
def lab():
    with running("newguides", **HOSTS) as lab:
        names = "".join(f"{lab[name].address} {name}\n" for name in HOSTS) + f"{lab['mirror.lab'].address} {MIRROR}\n"
        for name in HOSTS:
            lab[name].sh("cat >>/etc/hosts", names)
        yield lab


@pytest.fixture(scope="module")
def reader(lab, tmp_path_factory):
    """Of the lab's mirror it knows only the key's fingerprint."""
    addresses = [name for name in lab.variables if name.endswith("_repo_url")]
    return Reader(lab, packaging.clone(tmp_path_factory.mktemp("checkout")), ["gpu01"], without=addresses)


@pytest.fixture
def job(lab):
    """It holds gpu01's GPUs."""
    yield start_job(lab["head"], "-w", "gpu01", "--gres=gpu:2", "-o", "/dev/null", script="sleep 9999")
    lab["head"].sh("scancel -u admin")
    wait_until_idle(lab["head"])


def versions(node):
    return loaded(node), node.sh("dpkg-query -W -f '${Version}' nvidia-container-toolkit").partition("-")[0]


def give_the_prolog(node):
    node.write("/opt/site/prolog", SITE_PROLOG)
    node.sh("chmod +x /opt/site/prolog")


def last_line(said):
    return said.strip().splitlines()[-1]


def test_every_block_of_the_pages_is_used():
    counts = [(len(page.commands), len(page.samples), len(page.yaml)) for page in PAGES]
    assert counts == [(2, 0, 1), (5, 1, 1), (3, 3, 0), (3, 1, 1)]


def test_offline_lists_the_needs_and_changes_nothing(lab, reader):
    before = fingerprints(lab, HOSTS)
    said = reader.run(OFFLINE.commands[0])
    assert fingerprints(lab, HOSTS) == before
    text = (reader.checkout / "needs.json").read_text()
    needs = json.loads(text)
    assert (said.endswith(text), needs[OFFLINE.quoted("unanswered")]) == (True, [])
    (system,) = needs["systems"].values()
    assert set(system) == set(map(OFFLINE.quoted, ("hosts", "repositories", "keys", "packages", "images")))
    assert "gpu01" in system["hosts"]
    for vendor in ("https://developer.download.nvidia.com/compute/cuda/repos/", "https://nvidia.github.io/"):
        assert any(address.startswith(vendor) for address in system["repositories"])


def test_offline_fails_until_the_mirrors_are_named(reader):
    said = reader.run(OFFLINE.commands[1], status=2)
    assert_shown("gpu01 failed: Cannot fetch https://developer.download.nvidia.com/…", said)


def test_offline_provisions_from_the_pages_mirrors(lab, reader):
    reader.paste(OFFLINE.yaml[0])
    said = reader.run(OFFLINE.commands[1])
    sources = lab["gpu01"].sh("cat /etc/apt/sources.list.d/*")
    assert set(re.findall(r"https?://([^/]+)/([^/]+)", sources)) == {
        (MIRROR, "compute"),
        (MIRROR, "libnvidia-container"),
    }
    driver, toolkit = versions(lab["gpu01"])
    assert re.search(rf"^gpu01 +done: install driver {driver}.* toolkit {toolkit}", said, re.M), said


def test_a_new_node_stays_drained_without_the_sites_prolog(lab, reader, job):
    for name in ("head", "gpu01"):
        give_the_prolog(lab[name])
        lab[name].sh("cat >>/etc/slurm/slurm.conf", SITES_LINES)
    lab["head"].sh("scontrol reconfigure")
    wait_for(lab["head"], "sinfo -h -p long | grep -q gpu01")
    lab["gpu02"].sh("test ! -e /etc/slurm; test ! -e /proc/driver/nvidia")
    reader.paste(NODES.yaml[0])
    reader.run(NODES.commands[0])
    lock = reader.checkout / "group_vars/all/gpufleet_lock.yml"
    assert yaml.safe_load(lock.read_text())["gpufleet_lock"]["driver"] == loaded(lab["gpu01"])
    said = reader.run(NODES.commands[1])
    assert job_state(lab["head"], job) == ["RUNNING", "0"]
    assert versions(lab["gpu02"]) == versions(lab["gpu01"])
    assert len({lab[name].read("/etc/slurm/slurm.conf") for name in HOSTS}) == 1
    assert "/opt/site/prolog" in lab["head"].sh(NODES.quoted("sinfo -R") + " -o %E -n gpu02")
    assert_shown(NODES.samples[0], said.rpartition("Fleet summary")[2])


def test_a_new_node_takes_jobs_once_it_has_the_prolog(lab, reader, job):
    give_the_prolog(lab["gpu02"])
    assert_shown("gpu02 the new node has passed its checks, and takes jobs", reader.run(last_line(NODES.commands[1])))
    assert drained(lab["head"]) == ""
    (gpu,) = reader.run(NODES.commands[2]).splitlines()
    assert gpu.split("UUID: ")[1] in lab["gpu02"].sh("nvidia-smi -L")
    assert lab["head"].sh("sinfo -h -p long -o %N") == "gpu[01-02]"
    assert job_state(lab["head"], job) == ["RUNNING", "0"]


def test_no_gpu_answers_a_step(reader):
    said = reader.run(NO_GPU.commands[0])
    without = reader.run(NO_GPU.commands[0].replace("--gres=gpu:1", "--quiet"), status=1)
    assert_shown(NO_GPU.samples[0], last_line(said))
    assert f"This job has no GPU. See {NO_GPU.quoted('job.no_gpu')}." in without


def test_no_gpu_finds_the_cause_in_a_batch_script(lab):
    script = f"export CUDA_VISIBLE_DEVICES=3\n{NO_GPU.quoted('gpufleet doctor || exit')}\necho the program ran"
    job = submit(lab["head"], "-w", "gpu01", "--gres=gpu:1", "-o", "/tmp/output", script=script)
    wait_until_idle(lab["head"])
    said = lab["gpu01"].read("/tmp/output")
    assert (job_state(lab["head"], job), "the program ran" in said) == (["FAILED", "0"], False)
    assert_shown(NO_GPU.samples[1], said)
    assert_shown(last_line(NO_GPU.samples[1]), last_line(said))


def test_no_gpu_answers_about_a_held_job(lab, reader):
    said = reader.run(NO_GPU.commands[1])
    assert lab["head"].sh("squeue -h") == ""
    assert_shown(NO_GPU.samples[2], last_line(said))


def test_no_gpu_tells_a_fault_of_the_node(lab, reader):
    lab["gpu01"].sh("mv /dev/nvidia-uvm /dev/away")
    try:
        said = reader.run(NO_GPU.commands[0].replace("srun", "srun --quiet -w gpu01"), status=1)
        fleet = reader.run(NO_GPU.commands[2], status=2)
    finally:
        lab["gpu01"].sh("mv /dev/away /dev/nvidia-uvm")
    assert_shown(NO_GPU.quoted("NOT USABLE") + "…", said)
    assert "devices.no_uvm" in fleet
    assert "devices.no_uvm" in (reader.checkout / NO_GPU.quoted("gpufleet-report/doctor.html")).read_text()


def test_one_version_writes_the_lock_and_changes_no_node(lab, reader):
    (reader.checkout / "group_vars/all/gpufleet_lock.yml").unlink()  # from adding the node
    before = fingerprints(lab, HOSTS)
    said = reader.run(ONE_VERSION.commands[0])
    assert fingerprints(lab, HOSTS) == before
    path = ONE_VERSION.quoted("group_vars/all/gpufleet_lock.yml")
    text = (reader.checkout / path).read_text()
    driver, toolkit = versions(lab["gpu01"])
    assert yaml.safe_load(text) == {"gpufleet_lock": {"driver": driver, "toolkit": toolkit, "format": 1}}
    assert_shown(f"{ONE_VERSION.quoted('Wrote')} …{path}…", said)
    assert_shown(ONE_VERSION.yaml[0], re.sub("#.*", "", text))


def test_one_version_holds_the_toolkit(lab, reader):
    hold = "/etc/apt/preferences.d/gpufleet-nvidia-container-toolkit"
    lab["gpu01"].sh(f"test ! -e {hold}")  # gpu02 was added under a lock
    reader.run(ONE_VERSION.commands[1])
    for name in GPU_NODES:
        assert versions(lab[name])[1] in lab[name].read(hold)


def test_one_version_moves_the_nodes_to_an_edited_lock(lab, reader):
    lock = reader.checkout / "group_vars/all/gpufleet_lock.yml"
    driver, toolkit = versions(lab["gpu01"])
    lock.write_text(lock.read_text().replace(driver, NEXT_BRANCH).replace(toolkit, OLDER_TOOLKIT))
    behind = reader.run(ONE_VERSION.commands[1])
    said = reader.run(ONE_VERSION.commands[2])
    assert [versions(lab[name]) for name in GPU_NODES] == [(NEXT_BRANCH, OLDER_TOOLKIT)] * 2
    for words in ("pending: moving the driver from", "pending: moving the toolkit from"):
        assert ONE_VERSION.quoted(words) in behind
    assert_shown(ONE_VERSION.samples[0], said)


def test_a_node_is_retired_after_its_job_and_beside_another(lab, reader, job):
    short = start_job(lab["head"], "-w", "gpu02", "-t", "20", "-o", "/dev/null", script=until_draining("gpu02"))
    before = fingerprints(lab, HOSTS)
    preview = reader.run(NODES.commands[3])
    after_preview = fingerprints(lab, HOSTS)
    said = reader.run(NODES.commands[4])
    assert after_preview == before
    assert_shown("-NodeName=gpu02 …", preview)
    assert (job_state(lab["head"], short), job_state(lab["head"], job)) == (["COMPLETED", "0"], ["RUNNING", "0"])
    listed = said.partition("NODELIST")[2]
    assert ("gpu01" in listed, "gpu02" in listed) == (True, False)
    assert lab["gpu02"].attempt("systemctl is-active slurmd").stdout == "inactive\n"


def test_a_retired_node_leaves_the_collection_and_the_inventory(lab, reader):
    reader.run(f"ansible-playbook -i hosts.yml {NODES.quoted('playbooks/remove.yml')} {NODES.quoted('--limit gpu02')}")
    inventory = yaml.safe_load(reader.inventory.read_text())
    del inventory["slurm_nodes"]["hosts"]["gpu02"]
    reader.inventory.write_text(yaml.safe_dump(inventory))
    reader.run("ansible-playbook -i hosts.yml site.yml --check -e gpufleet_fail_on=change")
    lab["gpu02"].sh("test ! -e /usr/local/bin/gpufleet")
    lab["gpu01"].sh("test -e /usr/local/bin/gpufleet")
