"""Wherever site.yml, upgrade.yml or remove.yml is cut short, a later run converges, and the site's values are intact.

Each run is cut at the first action that no earlier run has reached, so every action is cut once. The seed chooses how
far into the action that is, and whether the node then reboots, which can make a later action needless.
GPUFLEET_CUT_SEEDS gives other seeds, as in "2 3 4".
"""

import json
import os
import random

import pytest

from tests.lab import by_hand, cuts, slurm
from tests.lab.by_hand import DRIVER, NEXT_BRANCH, drained, loaded
from tests.lab.client import running
from tests.lab.slurm import as_user, wait_for
from tests.playing import play

SEEDS = os.environ.get("GPUFLEET_CUT_SEEDS", "1").split()
DAEMON_JSON = '{\r\n\t"max-concurrent-downloads": 3,\r\n\t"labels": ["a=b"]\r\n}'
SITES_FILES = (
    "cd /etc; sha256sum slurm/* apt/sources.list apt/*.d/* 2>/dev/null || true; ls -A docker 2>/dev/null || true"
)
LEFT_OVER = (
    "dpkg --audit; find /etc /usr/sbin /var/lib/gpufleet | grep -E '[.]gpufleet|/lock.json|/installing-' || true"
)
ASKED = {
    "nvidia_driver_package_version": DRIVER,
    "gpu_runtime_docker_settings": {"max-concurrent-downloads": 10, "log-driver": "local"},
}


def converge(node, seed, playbook, *arguments, **variables):
    """Gives the actions at which it was cut."""
    chance, made = random.Random(f"{seed} {playbook}"), []
    cuts.arm(node, seed=seed)

    def run():
        return play(node.lab.inventory, f"playbooks/{playbook}.yml", *arguments, variables=variables)

    while (played := run()) and made != (made := cuts.made(node)):
        assert "failed=0" in played.output.rpartition("RECAP")[2], f"after {made[-2:]}: {played.failure}"
        if chance.random() < 0.25:
            node.reboot()
            node.sh("! command -v scontrol || timeout 60 sh -c 'until sinfo; do sleep .2; done'")
    cuts.disarm(node)
    assert (played.status, played.failure) == (0, ""), made[-2:]
    assert not run().ok().changed
    assert node.sh(LEFT_OVER) == ""
    return " | ".join(action for action, _ in made)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_docker_host(seed):
    with running("cuts", box="l4+with-docker") as lab:
        node = lab["box"]
        node.write("/etc/docker/daemon.json", DAEMON_JSON)
        node.sh("systemctl restart docker")
        node.import_probe_image()
        before = node.sh(SITES_FILES)

        assert "edit /etc/docker/daemon.json" in converge(node, seed, "site", **ASKED)
        config = json.loads(node.read("/etc/docker/daemon.json"))
        assert (config["labels"], config["max-concurrent-downloads"], "live-restore" in config) == (["a=b"], 10, False)
        assert f"install driver {NEXT_BRANCH}" in converge(node, seed, "upgrade", gpu_upgrade_driver=610)
        assert (loaded(node), node.sh("docker run --rm --gpus all probe nvidia-smi -L").count("L4")) == (NEXT_BRANCH, 2)
        assert "edit /etc/docker/daemon.json" in converge(node, seed, "remove")
        assert (node.read("/etc/docker/daemon.json"), node.sh(SITES_FILES)) == (DAEMON_JSON, before)
        assert (node.docker_info()["LiveRestoreEnabled"], node.docker_info()["DefaultRuntime"]) == (False, "runc")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_slurm_node(seed, tmp_path):
    with running("cuts-slurm", gpu1="l4+slurm+with-slurm+with-driver") as lab:
        node = lab["gpu1"]
        by_hand.driver(node)
        by_hand.cluster(node, [node])
        # So that a reboot which nobody has announced to Slurm does not keep the node out.
        node.sh("echo ReturnToService=2 >>/etc/slurm/slurm.conf; scontrol reconfigure")
        wait_for(node, "scontrol ping")
        groups, before = (
            slurm.inventory(tmp_path, "gpu1", ["gpu1"], nvidia_driver_add_repos=False),
            node.sh(SITES_FILES),
        )

        assert "edit /etc/slurm/slurm.conf" in converge(node, seed, "site", *groups)
        assert (drained(node), as_user(node, "srun -I60 --gres=gpu:2 hostname")) == ("", "gpu1")
        assert "resume gpu1" in converge(node, seed, "upgrade", *groups, gpu_upgrade_driver=610)
        assert (loaded(node), as_user(node, "srun -I60 --gres=gpu:2 hostname")) == (NEXT_BRANCH, "gpu1")
        assert "reconfigure Slurm" in converge(node, seed, "remove", *groups)
        assert (node.sh(SITES_FILES), as_user(node, "srun -I60 hostname")) == (before, "gpu1")
