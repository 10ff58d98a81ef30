"""Slurm's default plugins and Docker's device rules, on a kernel with cgroup v2 and all its controllers."""

import json
import shlex

import pytest

from tests.lab import slurm
from tests.lab.client import running
from tests.lab.slurm import OPENS, as_user, wait_for
from tests.playing import site


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running("kernel", gpu1="l4+vm+with-docker+with-slurm+with-driver") as lab:
        lab["gpu1"].sh(
            "dkms autoinstall; modprobe nvidia; systemctl enable -q --no-reload munge slurmd slurmctld; "
            "grep -qw cpuset /sys/fs/cgroup/cgroup.controllers"
        )
        groups = slurm.inventory(tmp_path_factory.mktemp("kernel"), "gpu1", ["gpu1"], gpufleet_doctor_timeout=120)
        site(lab, *groups).ok()
        yield lab["gpu1"]


def test_a_job_gets_its_gpu_and_no_other_with_the_default_plugins(node):
    loaded = node.sh("scontrol show config")
    assert all(plugin in loaded for plugin in ("jobacct_gather/cgroup", "proctrack/cgroup", "task/affinity"))
    opened = as_user(
        node, f"srun --gres=gpu:1 bash -c {shlex.quote(OPENS)}; echo and; srun bash -c {shlex.quote(OPENS)}"
    )
    assert [len(part.split()) for part in opened.split("and")] == [1, 0]


def test_a_reload_takes_the_gpus_of_the_old_hook_alone_and_the_doctor_says_so(node):
    node.import_probe_image()
    ways = {"cdi": "--device nvidia.com/gpu=all", "hook": "--runtime runc --gpus all"}
    for name, way in ways.items():
        node.sh(f"docker run -d --network none --name {name} {way} probe sleep 9999; docker exec {name} nvidia-smi -L")
    node.sh("systemctl daemon-reload; systemd-run --wait true")
    wait_for(node, "! docker exec hook nvidia-smi -L", 120)
    assert node.sh("docker exec cdi nvidia-smi -L").count("L4") == 2
    report = json.loads(node.attempt("gpufleet doctor --json --probe-timeout 120").stdout)
    revoked = next(finding for finding in report["findings"] if finding["id"] == "cgroups.revoked")
    named = [name for name in ways if node.sh(f"docker inspect -f '{{{{.Id}}}}' {name}")[:12] in str(revoked)]
    assert named == ["hook"]
