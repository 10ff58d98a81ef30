import json
import re
from pathlib import Path

import pytest
import yaml

from tests import conda
from tests.lab import apptainer, kubernetes
from tests.lab.client import CHECKOUT, Lab
from tests.lab.kubernetes import kubectl
from tests.lab.slurm import wait_for
from tests.playing import play, site, tasks

LAB = Lab("kubernetes")
HEAD, KUBE, DOCKER = LAB["head"], LAB["kube"], LAB["docker"]
INVENTORY = ("-i", Path(__file__).with_name("inventory.yml"))
SAMPLE = "head:5443/nvidia/cuda-sample:vectoradd"
KUBECTL = "kubectl --kubeconfig=/etc/kubernetes/admin.conf"
pytestmark = pytest.mark.skipif(not conda.is_available(), reason="micromamba is missing")


def role(name, hosts, *arguments, **variables):
    steps = [{"import_role": {"name": f"gpufleet.core.{name}"}}]
    return tasks(LAB.inventory, hosts, steps, *INVENTORY, *arguments, variables=variables)


def start(name, gpus=None, example="vector-add", **container):
    pod = yaml.safe_load((CHECKOUT / f"examples/kubernetes/{example}.yml").read_text())
    pod["metadata"]["name"] = name
    pod["spec"]["containers"][0] |= {"image": SAMPLE, **container}
    if gpus is not None:
        pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = gpus
    kubectl(KUBE, "create", "-f", "-", stdin=json.dumps(pod))


def output(name):
    kubectl(KUBE, "wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s", f"pod/{name}")
    return kubectl(KUBE, "logs", name)


def allocatable():
    return kubectl(KUBE, "get", "node/kube", "-o", r"jsonpath={.status.allocatable.nvidia\.com/gpu}")


class TestPrepare:
    def test_a_running_cluster_with_a_pod_and_an_upstream_registry(self):
        address = apptainer.start_registry(HEAD)
        kubernetes.add_images(HEAD)
        for node in (HEAD, KUBE, DOCKER):
            node.sh(f"echo {address} head >>/etc/hosts")
        kubernetes.start(KUBE)
        KUBE.write("/etc/fstab", "/dev/sda1 / ext4 defaults 0 1\n/swap.img\tnone\tswap\tsw\t0\t0\n")
        wait_for(KUBE, f"{KUBECTL} run sites --image=lab/pause:1 --restart=Never")
        kubectl(KUBE, "wait", "--for=condition=Ready", "pod/sites", "--timeout=90s")


class TestConverge:
    def test_a_preview_a_run_and_a_second_run(self):
        before = HEAD.fingerprint()
        preview = site(LAB, *INVENTORY, "--check").ok()
        assert (kubectl(KUBE, "get", "runtimeclass"), HEAD.fingerprint()) == ("", before)
        played = site(LAB, *INVENTORY, "-vvv").ok()
        assert apptainer.PASSWORD not in played.output
        previewed, done = (
            [a for a in one.listed("actions") if re.match("mirror|create the", a)] for one in (preview, played)
        )
        assert (previewed, len(done)) == (done, 5)
        assert site(LAB, *INVENTORY).ok().listed("actions") == []


class TestVerify:
    def test_the_example_pulls_from_the_registry_and_gets_three_gpus(self):
        start("vector-add")
        assert (output("vector-add").count("H100"), output("vector-add").endswith("Test PASSED")) == (3, True)

    def test_the_other_example_gets_all_eight(self):
        start("pytorch", example="pytorch")
        assert output("pytorch").count("H100") == 8

    def test_a_request_for_nine_stays_pending(self):
        start("nine", 9)
        wait_for(KUBE, f"{KUBECTL} describe pod/nine | grep 'Insufficient nvidia.com/gpu'")
        kubectl(KUBE, "delete", "pod/nine")

    def test_a_pod_that_asks_for_none_gets_none(self):
        start("none", resources={}, command=["sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES; ls /dev"])
        assert (output("none").split()[0], "nvidia" in output("none")) == ("all", False)

    def test_the_sites_pod_lives_and_swap_is_off(self):
        assert kubectl(KUBE, "get", "pod/sites", "-o", "jsonpath={.status.phase}") == "Running"
        assert KUBE.read("/etc/fstab") == "/dev/sda1 / ext4 defaults 0 1\n# /swap.img\tnone\tswap\tsw\t0\t0\n"

    def test_docker_and_apptainer_trust_the_registry(self):
        assert DOCKER.sh(f"docker run --rm --gpus all {SAMPLE}").count("L4") == 2
        role("apptainer", "docker", **apptainer.offer(LAB)).ok()
        DOCKER.sh(f"apptainer build --sandbox /root/sample docker://{SAMPLE}; test -f /root/sample/run.sh")

    def test_nobody_pushes_without_the_certificate(self):
        copy = f"skopeo copy --dest-tls-verify=false docker://{SAMPLE} docker://"
        assert "405" in HEAD.attempt(f"{copy}head:5443/mine:1").stderr
        assert re.search("certificate|reset|broken pipe|HTTP", HEAD.attempt(f"{copy}127.0.0.1:5444/mine:1").stderr)
        assert HEAD.attempt("runuser -u admin cat /etc/gpufleet/registry/push/client.key").returncode
        HEAD.sh(f"{copy}127.0.0.1:5444/mine:1 --dest-cert-dir /etc/gpufleet/registry/push")

    def test_only_an_image_that_has_changed_is_mirrored(self):
        kubernetes.add_sample(HEAD, "again")
        assert role("image_registry", "head").ok().listed("actions") == [
            "mirror localhost:5000/nvidia/cuda-sample:vectoradd"
        ]
        assert not role("image_registry", "docker").ok().changed
        assert "nonesuch" in role("image_registry", "head", image_registry_images=["localhost:5000/nonesuch"]).failure

    def test_time_slicing_without_isolation_and_a_pod_that_holds_isolation_back(self):
        role("kubernetes_gpu", "kube", kubernetes_gpu_time_slices=4, kubernetes_gpu_isolate=False).ok()
        assert allocatable() == "32"
        start("early", 1, command=["sh", "-c", "trap exit TERM; nvidia-smi -L; sleep 999 & wait"])
        wait_for(KUBE, f"{KUBECTL} logs early | grep H100")
        assert (
            "where older pods" in role("kubernetes_gpu", "kube", kubernetes_gpu_time_slices=4).ok().listed("pending")[0]
        )

    def test_an_upgrade_waits_for_the_gpu_pod_or_ends_it_when_asked_and_spares_the_others(self):
        def upgrade(**more):
            variables = {"gpu_upgrade_driver": 610, "gpufleet_drain_timeout": 1, **more}
            return play(LAB.inventory, "playbooks/upgrade.yml", *INVENTORY, "-l", "kube", variables=variables)

        assert "still has pod default/early" in upgrade().failure
        upgrade(gpufleet_drain_kill=True).ok()
        KUBE.sh("grep -q ' 610' /proc/driver/nvidia/version")
        start("later", 1)
        assert (output("later").count("H100"), kubectl(KUBE, "get", "pod/sites", "-o", "name")) == (1, "pod/sites")

    def test_a_cgroup_driver_that_differs_is_refused(self):
        KUBE.sh("sed -i s/cgroupfs/systemd/ /var/lib/kubelet/config.yaml")
        failure = role("kubernetes_gpu", "kube").failure
        KUBE.sh("sed -i s/systemd/cgroupfs/ /var/lib/kubelet/config.yaml")
        assert "The kubelet uses the cgroup driver systemd" in failure

    def test_what_an_operator_manages_is_left_alone(self):
        names = {"kind": "ClusterPolicy", "plural": "clusterpolicies"}
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {"group": "nvidia.com", "scope": "Cluster", "names": names}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
        kubectl(
            KUBE, "create", "-f", "-", stdin=json.dumps({**kind, "metadata": {"name": "clusterpolicies.nvidia.com"}})
        )
        KUBE.write("/root/policy.yml", "apiVersion: nvidia.com/v1\nkind: ClusterPolicy\nmetadata: {name: a}\n")
        wait_for(KUBE, f"{KUBECTL} create -f /root/policy.yml")
        kubectl(KUBE, "delete", "runtimeclass/nvidia")
        played = role("kubernetes_gpu", "kube").ok()
        assert (played.changed, allocatable()) == (False, "32")
        assert "the GPU Operator offers the GPUs" in played.listed("pending")[0]

    def test_remove_takes_the_plugin_and_the_runtime_and_spares_the_sites_pod(self):
        play(LAB.inventory, "playbooks/remove.yml", *INVENTORY).ok()
        assert kubectl(KUBE, "get", "daemonsets", "-A") == ""
        assert kubectl(KUBE, "get", "pod/sites", "-o", "jsonpath={.status.phase}") == "Running"
        assert KUBE.read("/etc/containerd/config.toml") == kubernetes.CONTAINERD
        assert ("#" in KUBE.read("/etc/fstab"), kubectl(KUBE, "get", "node/kube").split()[6]) == (False, "Ready")
