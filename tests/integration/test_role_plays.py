"""The play in each role's README, as pasted, and what the README says of the result. In order.

The inventory has the groups and the lab's mirrors. A registry on one node stands in for NGC and Docker Hub.
"""

import json
import re

import pytest

from tests import conda, readers
from tests.imaging import inside
from tests.lab import apptainer, bright, by_hand, enroot, images, kubernetes, pyxis, rdma
from tests.lab.cache import run, write
from tests.lab.client import CHECKOUT, running
from tests.lab.packages import IMAGE_KERNEL
from tests.lab.slurm import as_user
from tests.playing import play

# The root with a compiler and Kubernetes' needs has no Docker, and Slurm and the kubelet need different cgroups.
NODES = {
    "head": "none+cluster+with-slurm",
    "gpu01": "hgx-h100+cluster+slurm",
    "docker01": "l4+with-driver",
    "kube01": "l4+cluster+with-slurm+with-driver",
    "bright01": "none",
}
GROUPS = {
    "gpu_nodes": ["gpu01", "docker01", "kube01"],
    "slurm_controllers": ["head"],
    "slurm_nodes": ["gpu01"],
    "kubernetes_nodes": ["kube01"],
    "bright_heads": ["bright01"],
    "gpufleet_images": ["dgx"],
}
REGISTRIES = ("nvcr.io", "registry-1.docker.io")
UPSTREAM = """\
version: 0.1
storage: {filesystem: {rootdirectory: /srv/registry}}
http: {addr: ':443', tls: {certificate: /srv/shared/upstream.crt, key: /srv/upstream.key}}
"""


def stand_in_for_registries(lab, server):
    apptainer.start_registry(server)
    kubernetes.add_images(server)
    text = "".join(map(readers.readme, readers.ROLES))
    copies = dict.fromkeys(("library/ubuntu", *re.findall(r"nvcr\.io/([\w/:.-]+)", text)), "probe")
    plugin = re.search(
        r"plugin_image: nvcr\.io/(.*)", (CHECKOUT / "roles/kubernetes_gpu/defaults/main.yml").read_text()
    )
    copies[plugin[1]] = "nvidia/k8s-device-plugin:v1"
    for name, source in copies.items():
        server.sh(f"skopeo copy docker://localhost:5000/{source} docker://localhost:5000/{name}")
    server.write("/srv/upstream.yml", UPSTREAM)
    server.sh(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout /srv/upstream.key -out /srv/shared/upstream.crt "
        f"-subj /CN=lab -addext subjectAltName={','.join(f'DNS:{name}' for name in REGISTRIES)}; "
        "systemd-run docker-registry serve /srv/upstream.yml"
    )
    for name in ("head", *GROUPS["gpu_nodes"]):
        lab[name].sh(
            "cat >>/etc/hosts", f"{server.address} {' '.join(REGISTRIES)}\n{lab['head'].address} head.cluster\n"
        )
        lab[name].sh("cp /srv/shared/upstream.crt /usr/local/share/ca-certificates; update-ca-certificates")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not conda.is_available():
        pytest.skip("Apptainer and Kubernetes come from conda-forge, and micromamba is missing")
    with running("role-plays", **NODES) as lab:
        for name in ("docker01", "kube01"):
            by_hand.driver(lab[name])
        rdma.add_rails(lab["gpu01"])
        stand_in_for_registries(lab, lab["kube01"])
        lab.folder, offered = tmp_path_factory.mktemp("plays"), enroot.offer(lab)
        lab.checksums = offered.pop("enroot_checksums")
        readers.settle_in(lab, lab.folder, **offered, **pyxis.offer(lab["head"]), **apptainer.offer(lab))
        write(
            lab.folder / "hosts.json", json.dumps({name: {"hosts": dict.fromkeys(of)} for name, of in GROUPS.items()})
        )
        yield lab


def paste(lab, role, *arguments, text=None):
    write(lab.folder / "play.yml", text or readers.play_of(role))
    played = play("hosts.json", "play.yml", *arguments, cwd=lab.folder, env=readers.INSTALLED)
    print(played.output)
    return played.ok()


def afterwards(role):
    return re.search(r"Afterwards `(.*?)`", readers.readme(role))[1]


def test_every_role_has_a_test():
    assert [role for role in readers.ROLES if f"test_{role}" not in globals()] == ["cloud_batch"]  # it needs no lab


def test_nvidia_driver(lab):
    paste(lab, "nvidia_driver", "--limit", "gpu01")
    assert lab["gpu01"].sh(afterwards("nvidia_driver")).count("H100") == 8


def test_nvidia_container_toolkit(lab):
    paste(lab, "nvidia_container_toolkit")
    # The stand-in for nvidia-ctk has no `cdi list`, which reads this.
    assert lab["gpu01"].read("/run/cdi/nvidia.yaml").count('name: "GPU-') == 8


def test_gpu_runtime(lab):
    paste(lab, "gpu_runtime", "--limit", "docker01")
    assert lab["docker01"].sh(afterwards("gpu_runtime")).count("NVIDIA L4") == 2


def test_gpu_config(lab):
    paste(lab, "gpu_config", "--limit", "gpu01")
    assert lab["gpu01"].sh("grep -h . /run/lab/state/*.power").split() == ["300000"] * 8


def test_gpu_fabric(lab):
    paste(lab, "gpu_fabric", "--limit", "gpu01")
    lab["gpu01"].sh(f"command -v {afterwards('gpu_fabric')}")  # it finds no driver behind the lab's rails


def test_slurm_gpu(lab):
    assert paste(lab, "slurm_gpu", "--check", "--diff").changed
    paste(lab, "slurm_gpu")
    assert as_user(lab["head"], f"timeout 60 {afterwards('slurm_gpu')}").count("H100") == 1


def test_gpu_health(lab):
    paste(lab, "gpu_health", "--limit", "gpu01")
    assert "No error was found on 8 GPUs" in lab["gpu01"].sh(afterwards("gpu_health"))


def test_enroot(lab):
    text = re.sub(r'(\S+): "THE 64 DIGITS"', lambda it: f'{it[1]}: "{lab.checksums[it[1]]}"', readers.play_of("enroot"))
    paste(lab, "enroot", "--limit", "gpu01", text=text)
    assert as_user(lab["gpu01"], "enroot version") == enroot.VERSION


def test_pyxis(lab):
    paste(lab, "pyxis")
    enroot.make_image(lab["head"], "/srv/shared/probe.sqsh")
    script = "test ! -e /srv/shared && nvidia-smi -L"  # which fails on the bare host
    job = f"timeout 60 srun --gres=gpu:1 --container-image=/srv/shared/probe.sqsh sh -c '{script}'"
    assert as_user(lab["head"], job).count("H100") == 1


def test_apptainer(lab):
    paste(lab, "apptainer", "--limit", "docker01")
    for_the_lab = "APPTAINER_BIND=/run/lab APPTAINER_UNSQUASH=true"  # NVML's stand-in reads that, and there is no FUSE
    assert as_user(lab["docker01"], f"{for_the_lab} {afterwards('apptainer')}").count("NVIDIA L4") == 2


def test_image_registry(lab):
    paste(lab, "image_registry", "--limit", "head,docker01")
    image = re.search(r"can then pull `(.*?)`", readers.readme("image_registry"))[1]
    assert lab["docker01"].sh(f"docker run --rm --gpus all {image} nvidia-smi -L").count("NVIDIA L4") == 2


def test_gpu_upgrade(lab):
    said = paste(lab, "gpu_upgrade", "--limit", "gpu01,docker01").output
    assert re.search(rf"{by_hand.DRIVER}.*595\.112\.07", said)
    assert "Nothing to do." in said  # on gpu01, for which the newer driver has no Fabric Manager
    assert by_hand.loaded(lab["docker01"]) == by_hand.DRIVER
    assert lab["docker01"].sh("dpkg-query -Wf '${Version}' libnvidia-ml1").startswith(by_hand.DRIVER)
    assert paste(lab, "gpu_config", "--limit", "docker01").changed, "the node was left locked"


def test_kubernetes_gpu(lab):
    kubernetes.start(lab["kube01"])
    paste(lab, "kubernetes_gpu")
    described = kubernetes.kubectl(lab["kube01"], *afterwards("kubernetes_gpu").split()[1:])
    assert re.search(r"nvidia.com/gpu: +2\n", described.partition("Allocatable:")[2].partition("System Info:")[0])


def test_dgx_image(lab):
    root = images.fresh(lab.name, "dgx")
    paste(lab, "dgx_image", "-e", f"gpufleet_image_root={root}")  # the play's own is a folder of this machine
    packages = ("chrony", "nfs-kernel-server", "ifupdown", "slurm-client", "gcc")
    assert inside(root, "dpkg-query", "-Wf", r"${db:Status-Status}\n", *packages).split() == ["installed"] * 5


def test_bright(lab):
    head, root = lab["bright01"], images.fresh(lab.name, "bright")
    write(root / f"usr/lib/modules/{IMAGE_KERNEL}/kernel/bonding.ko.xz", "")
    (root / "cm/local/apps/cmd").mkdir(parents=True)
    (folder := images.folder(lab.name) / "tarball").mkdir()
    run("tar", "--create", "--use-compress-program=gzip -1", "-f", folder / "dgx-base.tar.gz", "-C", root, ".")
    head.copy_in(folder, "/root")
    bright.set_up(head, "10.0")
    paste(lab, "bright")
    tree = bright.state(head)["tree"]
    assert [name for name, one in tree["device"].items() if one["category"] == "dgx"] == [f"dgx0{n}" for n in "1234"]
    assert tree["category"]["dgx"]["softwareimage"] == "dgx-image"
    assert json.loads(head.read("/cm/images/dgx-image/var/lib/gpufleet/image.json"))["gpu"] == "dgx-h100"
