"""site.yml on the real containerd 2 and Docker 28, or whatever later ones Debian testing has."""

import json
import re
from pathlib import Path

import pytest
import tomllib

from tests.lab import pods
from tests.lab.client import running
from tests.lab.engines import reset_containerd
from tests.newer_daemons import from_testing, require_newer
from tests.playing import module, site

PATH = "/etc/containerd/config.toml"
V2, V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
JOB = "docker inspect -f '{{.State.Running}} {{.State.Pid}}' job"
MAIN = 'version = 3\nimports = ["/etc/containerd/conf.d/*.toml"]\n'


def runtime_tables(plugin, *names):
    table = f'plugins."{plugin}".containerd.runtimes'
    return "".join(
        f'[{table}.{name}]\nruntime_type = "io.containerd.runc.v2"\noptions.SystemdCgroup = true\n' for name in names
    )


def major(node, program):
    return int(re.search(r"(\d+)\.\d+", node.sh(f"{program} --version"))[1])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    require_newer()
    with running("newer", docker="l4+with-driver+newer", kube="l4+with-driver+newer") as lab:
        docker, kube = lab["docker"], lab["kube"]
        from_testing(docker, "docker.io docker-cli")
        docker.sh("systemctl start docker")
        docker.import_probe_image()
        docker.sh("docker run -d --init --name job probe sleep 9999")
        from_testing(kube, "containerd")
        kube.write(PATH, f'version = 2\n[plugins."{V2}"]\n{pods.CRI_SETTINGS}')
        pods.without_cpu_weight(kube)
        kube.sh("systemctl restart containerd")
        assert (major(docker, "dockerd") >= 28, major(kube, "containerd") >= 2) == (True, True)
        pods.prepare(kube)
        pods.start(kube, "before")

        hosts = {"kube": {"gpu_runtime_install_docker": False, "gpufleet_kubernetes": False}}
        (groups := tmp_path_factory.mktemp("inventory") / "groups.json").write_text(
            json.dumps({"kubernetes_nodes": {"hosts": hosts}})
        )
        lab.before = docker.sh(JOB), pods.processes(kube)
        lab.first, lab.second = (site(lab, "-i", groups).ok() for _ in range(2))
        yield lab


def configure(node, *arguments, **options):
    return module(node, "container_runtime", *arguments, engine="containerd", activate=True, default=True, **options)


def loaded(node):
    return tomllib.loads(node.sh("containerd config dump"))["plugins"][V3]["containerd"]


def test_site_runs_twice_under_a_container_and_a_pod(lab):
    assert (lab.first.changed, lab.second.changed, lab.second.listed("pending")) == (True, False, [])
    assert (lab["docker"].sh(JOB), pods.processes(lab["kube"])) == lab.before
    assert loaded(lab["kube"])["default_runtime_name"] == "nvidia"
    pods.stop(lab["kube"], pods.start(lab["kube"], "trainer", "nvidia"))


@pytest.mark.parametrize("way", ["--gpus device=1", "--device nvidia.com/gpu=1"])
def test_a_container_gets_its_gpu(lab, way):
    assert lab["docker"].sh(f"docker run --rm {way} probe nvidia-smi -L").count("L4") == 1


def test_dockers_stock_file(lab):
    node = lab["kube"]
    reset_containerd(node, {"config.toml": (Path(__file__).parents[1] / "cases/A11/config.toml").read_text()})
    configure(node, enable_cri=True).ok()
    assert loaded(node)["runtimes"]["nvidia"]["options"]["BinaryName"] == "/usr/bin/nvidia-container-runtime"
    assert not configure(node, enable_cri=True).ok().changed


def test_a_version_2_import_keeps_its_runtimes(lab):
    node = lab["kube"]
    reset_containerd(
        node, {"config.toml": MAIN, "conf.d/site.toml": f"version = 2\n{runtime_tables(V2, 'runc', 'sites')}"}
    )
    before = loaded(node)["runtimes"]
    configure(node).ok()
    after = loaded(node)["runtimes"]
    assert after.pop("nvidia")["options"]["SystemdCgroup"] is True
    assert (after, "sites" in after) == (before, True)
    assert not configure(node).ok().changed


def test_a_mix_that_cannot_be_edited_is_refused(lab):
    node, main = lab["kube"], MAIN + runtime_tables(V3, "runc")
    reset_containerd(node, {"config.toml": main, "conf.d/site.toml": f"version = 2\n{runtime_tables(V2, 'sites')}"})
    if "sites" in loaded(node)["runtimes"]:  # from 2.3 on, each file is migrated by itself
        configure(node).ok()
        assert {"sites", "nvidia"} <= loaded(node)["runtimes"].keys()
        return
    for arguments in (["--check"], []):
        assert "conf.d/site.toml, line 2: containerd ignores this table" in configure(node, *arguments).failure
    assert node.read(PATH) == main
