import json
import os
import re
from pathlib import Path

import pytest

from tests import conda
from tests.lab import apptainer
from tests.lab.client import CHECKOUT, Lab
from tests.lab.slurm import OPENS, as_user, start_job, submit, wait_for, wait_until_idle
from tests.playing import site

LAB = Lab("slurm")
HEAD, NODES = LAB["head"], ("gpu1", "gpu2")  # gpu1 lists its device files, and gpu2 has AutoDetect
INVENTORY = ("-i", Path(__file__).with_name("inventory.yml"))
MINORS = [2, 3, 0, 1, 6, 7, 4, 5]  # in bus order, from the profile
EXCLUSIVE = "--comment=gpumode=exclusive"


def notes():
    return Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "before.json")


def modes(name):
    """The GPUs that are not in the default mode, by minor."""
    listing = LAB[name].sh("cd /run/lab/modes; grep -H '[1-9]' ? || true")
    return {int(line[0]): int(line[-1]) for line in listing.splitlines()}


def minors_of(job, name):
    wait_for(LAB[name], f"grep -q done /home/admin/slurm-{job}.out")
    return [int(word) for word in LAB[name].read(f"/home/admin/slurm-{job}.out").split()[:-1]]


def assert_no_node_is_drained():
    assert HEAD.sh("sinfo -h -R") == ""


@pytest.fixture
def idle():
    yield
    HEAD.sh("scancel -u admin")
    wait_until_idle(HEAD)


@pytest.fixture(scope="module")
def containers():
    """Apptainer on the nodes, and an image in a registry that needs a login for one of its two ports."""
    if not conda.is_available():
        pytest.skip("Apptainer comes from conda-forge, and micromamba is missing")
    address = apptainer.start_registry(HEAD)
    variables = {
        **apptainer.offer(LAB),
        "gpufleet_apptainer": True,
        "apptainer_images": [
            {"source": f"docker://{address}:5001/probe", "path": "/srv/sif/probe.sif", "no_https": True}
        ],
        "apptainer_logins": {f"{address}:5001": {"username": "$oauthtoken", "password": apptainer.PASSWORD}},
    }
    played = site(LAB, *INVENTORY, "-vvv", **variables).ok()
    assert apptainer.PASSWORD not in played.output.replace(json.dumps(variables), "") + LAB["gpu1"].sh("journalctl")
    assert not site(LAB, *INVENTORY, **variables).ok().changed
    return address


class TestPrepare:
    def test_no_host_has_slurm(self):
        prints = {name: LAB[name].fingerprint() for name in ("head", *NODES)}
        notes().write_text(json.dumps(prints))
        assert not [line for lines in prints.values() for line in lines if "/etc/munge" in line or "/etc/slurm" in line]


class TestUnchanged:
    @pytest.mark.parametrize("name", ["head", *NODES])
    def test_check_mode_changed_nothing(self, name):
        assert LAB[name].fingerprint() == json.loads(notes().read_text())[name]


@pytest.mark.usefixtures("idle")
class TestVerify:
    def test_the_files_are_identical_and_old_recipes_are_translated(self):
        assert len({LAB[name].sh("cat /etc/slurm/*.conf") for name in ("head", *NODES)}) == 1
        text = HEAD.sh("cat /etc/slurm/*.conf")
        assert not re.search("cons_res|CgroupAutomount|AccountingStorageTRES", text)
        assert "File=/dev/nvidia[2-3,0-1,6-7,4-5]" in text
        assert "OverSubscribe=YES:8" in HEAD.sh("scontrol show partition")

    def test_16_jobs_each_get_their_own_gpu_and_are_denied_the_others(self):
        jobs = [submit(HEAD, "--gres=gpu:1", script=f"{OPENS}; echo done; sleep 999") for _ in range(16)]
        wait_for(HEAD, "test $(squeue -h -t running | wc -l) = 16")
        places = dict(line.split() for line in HEAD.sh("squeue -h -o '%i %N'").splitlines())
        given = sorted((places[job], minors_of(job, places[job])) for job in jobs)
        assert given == [(name, [minor]) for name in NODES for minor in range(8)]

    def test_a_job_on_two_nodes(self):
        listed = as_user(HEAD, "srun -N2 --gres=gpu:2 nvidia-smi -L")
        assert len(set(re.findall(r"GPU-\S+", listed))) == 4

    @pytest.mark.parametrize("name", NODES)
    @pytest.mark.parametrize("ending", ["exit 0", "exit 1", "sleep 999"])
    def test_the_mode_is_set_on_the_jobs_device_alone_and_restored(self, name, ending):
        LAB[name].sh("rm -f /tmp/go")
        other = submit(HEAD, "-w", name, "--gres=gpu:1", script=f"{OPENS}; echo done; sleep 999")
        script = f"{OPENS}; echo done; until test -e /tmp/go; do sleep 0.1; done; {ending}"
        job = submit(HEAD, "-w", name, "--gres=gpu:2", EXCLUSIVE, script=script)
        assert (minors_of(other, name), minors_of(job, name)) == (MINORS[:1], sorted(MINORS[1:3]))
        assert modes(name) == dict.fromkeys(MINORS[1:3], 3)
        HEAD.sh(f"scontrol update job={job} comment=edited")
        HEAD.sh(f"scancel {job}") if ending.startswith("sleep") else LAB[name].sh("touch /tmp/go")
        wait_for(HEAD, f"! squeue -h -o %i | grep -qx {job}")
        assert modes(name) == {}

    @pytest.mark.parametrize(
        "command",
        [
            "srun --constraint=gpumode_exclusive",
            "srun --gpu-mode=exclusive",
            "CUDA_SET_COMPUTE_MODE=3 srun",
            "srun --comment='run 7, GPUMODE = Exclusive_Process'",
            f"salloc {EXCLUSIVE}",
        ],
    )
    def test_each_way_to_ask(self, command):
        shown = as_user(HEAD, f"{command} -w gpu1 --gres=gpu:1 {'srun ' * ('salloc' in command)}cat /run/lab/modes/2")
        assert shown == "3"

    def test_the_plugin_serves_batch_jobs_and_the_sites_mode_comes_back(self):
        LAB["gpu1"].sh("printf 3 > /run/lab/modes/2")
        job = submit(HEAD, "-w", "gpu1", "--gres=gpu:1", "--gpu-mode=default", script="echo done; sleep 999")
        minors_of(job, "gpu1")
        assert modes("gpu1") == {}
        HEAD.sh(f"scancel {job}")
        wait_until_idle(HEAD)
        assert modes("gpu1") == {2: 3}
        LAB["gpu1"].sh("printf 0 > /run/lab/modes/2")

    @pytest.mark.parametrize("text", ["exclusiv", "prohibited", "$(touch /tmp/ran)';\"`\\ é", "x" * 900])
    def test_odd_text_changes_nothing_and_drains_nothing(self, text):
        job = submit(HEAD, "-w", "gpu1", "--gres=gpu:1", f"--comment=gpumode={text}", script="echo done; sleep 999")
        minors_of(job, "gpu1")
        assert (modes("gpu1"), LAB["gpu1"].sh("ls /tmp/ran || true")) == ({}, "")
        assert f"job {job}: the mode" in LAB["gpu1"].sh("journalctl -t gpufleet")
        assert_no_node_is_drained()

    def test_a_gpu_that_is_shared_or_in_use_is_left_alone(self):
        site(LAB, *INVENTORY, slurm_gpu_shards=4).ok()
        LAB["gpu2"].sh("touch /run/lab/modes/2.busy")
        for name, request, changed in (("gpu1", "shard:1", {}), ("gpu2", "gpu:2", {3: 3})):
            minors_of(submit(HEAD, "-w", name, f"--gres={request}", EXCLUSIVE, script="echo done; sleep 999"), name)
            assert modes(name) == changed
        LAB["gpu2"].sh("rm /run/lab/modes/2.busy")
        assert_no_node_is_drained()

    def test_the_mgbench_example(self):
        node = LAB["gpu1"]
        node.install("git", "cmake", "make")
        node.write("/srv/bench/CMakeLists.txt", "project(x NONE)\nadd_custom_target(x ALL touch built)\n")
        node.write("/srv/bench/run.sh", "test -e build/built && nvidia-smi -L > result\n")
        node.sh(
            "cd /srv/bench; git init -q; git add .; git -c user.name=x -c user.email=x commit -qm x; chown -R admin ."
        )
        HEAD.write("/tmp/job", (CHECKOUT / "examples/slurm/mgbench.sbatch").read_text())
        job = as_user(HEAD, "MGBENCH_SOURCE=/srv/bench sbatch --parsable --wait -w gpu1 /tmp/job")
        assert node.read(f"/home/admin/mgbench-{job}/result").count("GPU-") == 2

    def test_a_container_from_the_registry_sees_only_the_jobs_gpu(self, containers):
        start_job(HEAD, "-w", "gpu1", "--gres=gpu:1")
        command = f"apptainer exec --nv --no-https --bind /run/lab docker://{containers}:5000/probe nvidia-smi -L"
        (listed,) = as_user(HEAD, f"srun -w gpu1 --gres=gpu:1 bash -lc '{command}'").splitlines()
        assert listed.partition("UUID")[2] == LAB["gpu1"].sh("nvidia-smi -L").splitlines()[1].partition("UUID")[2]
        assert LAB["gpu1"].sh("stat -c '%U %a' /var/tmp/apptainer/cache-1000/cache") == "admin 700"

    @pytest.mark.usefixtures("containers")
    def test_the_pytorch_example(self):
        HEAD.write("/tmp/job", (CHECKOUT / "examples/slurm/pytorch.sbatch").read_text())
        job = as_user(
            HEAD, "IMAGE=/srv/sif/probe.sif APPTAINER_BIND=/run/lab sbatch --parsable --wait -w gpu2 /tmp/job"
        )
        assert LAB["gpu2"].read(f"/home/admin/slurm-{job}.out").count("GPU-") == 1
