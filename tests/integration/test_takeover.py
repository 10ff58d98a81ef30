"""A site's cluster that the first release has provisioned is taken over while it works, and then given back."""

import json
import subprocess

import pytest

from tests.lab import by_hand, slurm
from tests.lab.client import CHECKOUT, running
from tests.playing import play

RELEASE = "391c7ed"
CONFIG = f"""{by_hand.HEAD}\
NodeName=gpu NodeAddr={{gpu}} CPUs=2   # rack 4
PartitionName=work Nodes=gpu Default=YES
"""
DAEMON_JSON = '{\r\n\t"labels": ["a=b"]\r\n}'
SITES_FILES = "cd /etc; sha256sum slurm/* docker/* apt/*.d/* systemd/system/*.* 2>/dev/null || true"
CONTAINER = "docker inspect -f '{{.State.Running}} {{.State.StartedAt}}' job; docker exec job nvidia-smi -L"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the history that has {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def test_its_work_goes_on_and_remove_still_undoes_it(released, tmp_path):
    nodes = {"head": "none+with-slurm", "gpu": "l4+slurm+with-slurm", "docker": "l4+with-docker"}
    with running("takeover", **nodes) as lab:
        head, gpu, docker = (lab[name] for name in nodes)
        slurm.set_up_by_hand(head, [gpu], CONFIG)
        docker.write("/etc/docker/daemon.json", DAEMON_JSON)
        docker.sh("systemctl restart docker")
        sites_own = [node.sh(SITES_FILES) for node in (head, gpu, docker)]
        groups = {"slurm_controllers": {"hosts": {"head": None}}, "slurm_nodes": {"hosts": {"gpu": None}}}
        (tmp_path / "groups.json").write_text(json.dumps(groups))

        def run(playbook, *arguments, cwd=CHECKOUT):
            where, variables = ("-i", tmp_path / "groups.json"), {"gpu_runtime_install_docker": False}
            return play(lab.inventory, playbook, *where, *arguments, cwd=cwd, variables=variables).ok()

        first = run("site.yml", cwd=released)
        assert "gpufleet.core._driver" in {result["action"] for result in first.results}  # which only it has
        job = slurm.start_job(head, "--gres=gpu:1")
        docker.import_probe_image()
        docker.sh("docker run -d --init --name job --gpus all probe sleep 9999")
        job_state = f"squeue -h -j {job} -o '%T %S %N'"
        work = head.sh(job_state), docker.sh(CONTAINER)
        assert (work[0].startswith("RUNNING"), work[1].startswith("true"), "L4" in work[1]) == (True, True, True)

        preview, takeover = run("site.yml", "--check"), run("site.yml")
        assert "install /usr/local/bin/gpufleet" in takeover.listed("actions")
        assert sorted(preview.listed("actions")) == sorted(takeover.listed("actions"))
        assert (head.sh(job_state), docker.sh(CONTAINER)) == work
        assert not run("site.yml").changed

        head.sh(f"scancel {job}")
        slurm.wait_until_idle(head)
        assert "L4" in slurm.as_user(head, "srun -I60 --gres=gpu:1 --comment=gpumode=exclusive nvidia-smi -L")
        docker.sh("docker rm -f job")
        metrics = "ls /var/lib/prometheus/node-exporter"
        assert gpu.sh(f"systemctl start gpufleet-health; {metrics}") == "gpufleet.prom"
        run("playbooks/remove.yml")
        assert gpu.sh(metrics) == ""
        assert [node.sh(SITES_FILES) for node in (head, gpu, docker)] == sites_own
        assert slurm.as_user(head, "srun -I60 hostname") == "gpu"
        assert docker.sh("ls /usr/local/bin/gpufleet 2>/dev/null || true") == ""
        again = run("playbooks/remove.yml").listed("actions")  # the record still has the driver, which stays
        assert again == []
