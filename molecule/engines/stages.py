import json
import os
from pathlib import Path

import pytest

from tests.lab import engines
from tests.lab.client import Lab
from tests.lab.engines import as_admin
from tests.playing import module, site

LAB = Lab("engines")
NAMES = ("docker20", "podman", "rootless", "snap", "crio", "k3s", "containerd")
INVENTORY = ("-i", Path(__file__).with_name("inventory.yml"))
NOTES = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "before.json")
JOB = "docker inspect -f '{{.State.Running}} {{.State.Pid}}' job"
# The lab's cgroup tree has no controllers.
PODMAN_RUN = "podman run --pids-limit=0 --network none --ulimit host"
ALLOWED, DENIED = "No such device or address", "Operation not permitted"
K3S_CONFIG = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"


def before(name):
    return json.loads(NOTES.read_text())[name]


def crio_reports():
    request = 's = socket.socket(socket.AF_UNIX); s.connect("/run/crio/crio.sock"); s.send(b"GET /config")'
    return LAB["crio"].sh("python3 -", f"import socket; {request}; print(s.recv(9999).decode())")


def rootless_runtimes():
    return LAB["rootless"].sh(as_admin("docker info -f '{{.DefaultRuntime}} {{json .Runtimes.nvidia.Path}}'"))


class TestPrepare:
    def test_the_engines_run(self):
        LAB["docker20"].install("docker.io")
        LAB["podman"].install("podman", "crun")
        LAB["podman"].sh("podman import http://mirror.lab/probe.tar probe")
        LAB["containerd"].install("containerd")
        engines.rootless_docker(LAB["rootless"])
        engines.snap_docker(LAB["snap"])
        engines.crio(LAB["crio"])
        engines.rancher(LAB["k3s"], "k3s", "k3s-agent")
        jobs = {}
        for name in ("docker20", "rootless", "snap"):
            LAB[name].import_probe_image()
            LAB[name].sh("docker run -d --init --name job probe sleep 9999")
            jobs[name] = LAB[name].sh(JOB)
        NOTES.write_text(json.dumps({"jobs": jobs, **{name: LAB[name].fingerprint() for name in NAMES}}))
        assert all(job.startswith("true") for job in jobs.values())


class TestUnchanged:
    @pytest.mark.parametrize("name", NAMES)
    def test_check_mode_changed_nothing(self, name):
        assert LAB[name].fingerprint() == before(name)


class TestVerify:
    @pytest.mark.parametrize(
        ("name", "command"),
        [
            ("docker20", "docker run --gpus device=1"),
            ("rootless", "docker run --gpus device=1"),
            ("podman", f"{PODMAN_RUN} --cap-add MKNOD --device nvidia.com/gpu=1"),
        ],
    )
    def test_a_container_keeps_its_gpu_across_a_daemon_reload(self, name, command):
        node = LAB[name]
        node.sh(f"{command} -d --name trainer probe sleep 9999")
        reload_systemd(node)
        program = command.split()[0]
        assert opens(node, f"{program} exec trainer") == [ALLOWED, DENIED]
        assert node.sh(f"{program} exec trainer nvidia-smi -L").count("L4") == 1
        node.sh(f"{program} kill trainer")

    def test_the_hook_alone_is_exposed_and_each_remedy_works(self):
        node = LAB["rootless"]
        ways = {
            "hook": "--runtime runc --gpus device=1",
            "cdi": "--runtime runc --device nvidia.com/gpu=1",
            "runtime": "--runtime nvidia --gpus device=1",
        }
        for name, options in ways.items():
            node.sh(f"docker run -d --init --name {name} {options} probe sleep 9999")
        assert opens(node, "docker exec hook")[0] == ALLOWED

        # A package's script would reload systemd, so the role holds the installation back.
        held = site(LAB, *INVENTORY, "--limit", "rootless", nvidia_container_toolkit_version="1.19.1").ok()
        assert "take the GPUs from containers " + node.sh("docker ps -qf name=hook") + "." in held.listed("pending")[0]
        assert opens(node, "docker exec hook")[0] == ALLOWED

        reload_systemd(node)
        assert [opens(node, f"docker exec {name}")[0] for name in ways] == [DENIED, ALLOWED, ALLOWED]
        node.sh(f"docker rm -f {' '.join(ways)}")

        site(LAB, *INVENTORY, "--limit", "rootless", gpu_runtime_docker_cgroup_driver="cgroupfs").ok()
        node.sh(f"docker run -d --init --name hook {ways['hook']} probe sleep 9999")
        reload_systemd(node)
        assert opens(node, "docker exec hook") == [ALLOWED, DENIED]
        node.sh("docker rm -f hook")

    def test_the_sites_containers_survived(self):
        assert {name: LAB[name].sh(JOB) for name in before("jobs")} == before("jobs")

    def test_containerd_is_configured_for_kubernetes_and_left_alone_beside_docker(self):
        assert "DefaultRuntimeName:nvidia" in engines.containerd_started_with(LAB["containerd"])
        assert "nvidia" not in LAB["docker20"].read("/etc/containerd/config.toml")

    def test_rootless_docker_has_its_own_file(self):
        node = LAB["rootless"]
        assert rootless_runtimes() == 'nvidia "nvidia-container-runtime"'
        assert node.sh("stat -c %U /home/admin/.config/docker{,/daemon.json}").split() == ["admin", "admin"]
        assert "\nno-cgroups = true" not in node.read("/etc/nvidia-container-runtime/config.toml")

    def test_the_snap_has_its_own_file_and_runtime(self):
        assert LAB["snap"].docker_info()["Runtimes"]["nvidia"]["path"].startswith("/snap/")
        assert LAB["snap"].attempt("test -e /etc/docker/daemon.json").returncode

    def test_crio_was_restarted_and_can_find_its_low_level_runtime(self):
        assert 'default_runtime = "nvidia"' in crio_reports()
        assert "nvidia" in LAB["crio"].read("/run/crio-usable-runtimes").split()
        assert LAB["crio"].sh("journalctl -u crio | grep -c Started") == "2"
        LAB["crio"].sh("nvidia-container-runtime --version")

    def test_a_runtime_that_crio_has_only_reloaded_gets_its_restart(self):
        node, path = LAB["crio"], "/etc/crio/crio.conf.d/99-nvidia.toml"
        node.sh(
            f"mv {path} /root; systemctl restart crio; sleep 1; mv /root/99-nvidia.toml {path}; systemctl reload crio"
        )
        assert "nvidia" in crio_reports()
        assert "nvidia" not in node.read("/run/crio-usable-runtimes")
        module(node, "container_runtime", engine="crio", activate=True).ok()
        assert "nvidia" in node.read("/run/crio-usable-runtimes").split()

    def test_k3s_wrote_the_runtime_itself(self):
        assert 'default_runtime_name = "nvidia"' in LAB["k3s"].read(K3S_CONFIG)
        assert "nvidia" not in LAB["k3s"].read("/etc/containerd/config.toml")

    def test_podman_gets_a_spec_from_the_module_too(self):
        LAB["podman"].sh("rm /run/cdi/nvidia.yaml")
        module(LAB["podman"], "container_runtime", engine="podman", activate=True).ok()
        assert LAB["podman"].sh(f"{PODMAN_RUN} --rm --device nvidia.com/gpu=all probe nvidia-smi -L").count("L4") == 2

    def test_absent_takes_the_runtime_out_of_every_engine(self):
        site(LAB, *INVENTORY, gpu_runtime_state="absent").ok()
        assert not site(LAB, *INVENTORY, gpu_runtime_state="absent").ok().changed
        assert all("nvidia" not in LAB[name].docker_info()["Runtimes"] for name in before("jobs"))
        assert rootless_runtimes() == "runc null"
        assert "nvidia" not in crio_reports() + engines.containerd_started_with(LAB["containerd"])
        assert 'default_runtime_name = "runc"' in LAB["k3s"].read(K3S_CONFIG)
        self.test_the_sites_containers_survived()


def reload_systemd(node):
    """systemd applies device rules again when the next unit starts."""
    node.sh("systemctl daemon-reload; systemd-run --wait true")


def opens(node, enter):
    """What opening GPU 1, and then GPU 0, says inside a container."""
    script = "cat /dev/nvidia0; mknod /dev/other c 195 1 2>/dev/null; cat /dev/other"
    return [line.rpartition(": ")[2] for line in node.attempt(f"{enter} sh -c '{script}'").stderr.splitlines()]
