"""The RDMA stack and GPUDirect of gpu_fabric, and an upgrade beneath the modules that hold the driver. In order."""

import json

import pytest

from tests import imaging
from tests.lab import by_hand, images, ofed, rdma
from tests.lab.client import running
from tests.lab.packages import IMAGE_KERNEL, KERNEL
from tests.playing import play, site, tasks

NODES = {
    "bare": "l4",
    "mlnx": "l4+with-driver",
    "doca": "l4+with-driver",
    "rocky": "l4+rocky9",
    "ubuntu": "l4+ubuntu2404",
}
RDMA_MODULES = {"ib_uverbs", "ib_umad", "rdma_ucm", "mlx5_ib"}
QUIET = {"gpu_fabric_unlimited_memlock": False, "gpu_fabric_cdi": False}  # the half for jobs has tests of its own
HOLDERS = {"nvidia_peermem", "gdrdrv", "nvidia_fs"}
PEERMEM_FILE = "/etc/modules-load.d/gpufleet-peermem.conf"


@pytest.fixture(scope="module")
def lab():
    with running("fabric-stack", **NODES) as lab:
        lab.doca = {**ofed.serve_doca(lab, "debian13", "rhel9"), "gpu_fabric_stack": "doca"}
        for name in ("mlnx", "doca", "rocky"):
            rdma.add_rails(lab[name])
        for name in ("mlnx", "doca"):
            by_hand.driver(lab[name])
        yield lab


def role(lab, hosts, *arguments, **variables):
    steps = [{"import_role": {"name": "gpufleet.core.gpu_fabric"}}]
    return tasks(lab.inventory, hosts, steps, *arguments, variables={**QUIET, **variables})


def upgrade(lab, *arguments):
    asked = {"gpu_upgrade_timeout": 1, "gpu_upgrade_clear_failure": True, "gpu_upgrade_driver": by_hand.NEXT_BRANCH}
    return play(lab.inventory, "playbooks/upgrade.yml", "-l", "mlnx", *arguments, variables=asked)


def loaded(node):
    return set(node.sh("ls /sys/module").split())


def said(played, field):
    return "\n".join(played.listed(field))


def test_a_node_without_an_adapter_gets_a_notice_and_no_stack(lab):
    played = role(lab, "bare").ok()
    assert "no RDMA adapter" in said(played, "summary")
    lab["bare"].sh("! dpkg -s rdma-core && test ! -e /etc/modules-load.d/gpufleet-rdma.conf")


def test_a_bare_node_gets_the_distributions_stack_before_the_driver_as_previewed(lab):
    node = lab["bare"]
    rdma.add_rails(node)
    node.install("--no-install-recommends", "libibverbs1")
    before, chosen = node.fingerprint(), ("-l", "bare", "--tags", "gpu_fabric,nvidia_driver")
    preview = site(lab, *chosen, "--check", gpufleet_fabric=True, **QUIET).ok()
    assert node.fingerprint() == before
    played = site(lab, *chosen, gpufleet_fabric=True, **QUIET).ok()
    actions = said(played, "actions")
    assert actions.index("install rdma-core") < actions.index("nvidia-kernel-open-dkms")
    assert (preview.listed("actions"), preview.listed("pending")) == (played.listed("actions"), [])
    node.sh("command -v ibnetdiscover; command -v ib_write_bw; command -v ibv_devinfo; dpkg -s ibverbs-providers")
    assert not site(lab, *chosen, gpufleet_fabric=True, **QUIET).ok().changed
    node.reboot()
    assert loaded(node) >= RDMA_MODULES
    assert "nvidia_peermem" not in loaded(node)


def test_soft_roce_is_served_by_its_name_and_ubuntu_gets_its_kernels_modules(lab):
    played = role(lab, "ubuntu", gpufleet_rails=["rxe0"]).ok()
    assert f"linux-modules-extra-{KERNEL.lower()}" in said(played, "actions")
    assert (played.listed("pending"), "ib_uverbs" in loaded(lab["ubuntu"])) == ([], True)


def test_where_peermem_cannot_work_the_role_says_why(lab):
    played = role(lab, "bare", gpu_fabric_gpudirect="peermem").ok()
    assert "nvidia-peermem needs an OFED's modules" in said(played, "pending")
    assert not played.changed


def test_with_the_switch_off_its_files_are_named_and_then_pruned(lab):
    chosen, path = ("-l", "bare", "--tags", "gpu_fabric,nvidia_driver"), "/etc/modules-load.d/gpufleet-rdma.conf"
    assert "Left over: the files of gpu_fabric" in site(lab, *chosen).ok().listed("summary")
    site(lab, "-l", "bare", "--tags", "gpu_fabric", gpufleet_prune=True).ok()
    lab["bare"].sh(f"test ! -e {path}; dpkg -s rdma-core")
    assert "gpu_fabric" not in said(site(lab, *chosen).ok(), "summary")
    assert f"create {path}" in role(lab, "bare").ok().listed("actions")


def test_the_distributions_stack_is_not_replaced_by_doca(lab):
    played = role(lab, "bare", **lab.doca).ok()
    assert "the distribution's rdma-core, which is left as it is" in said(played, "summary")
    assert not played.changed


def test_a_sites_ofed_is_adopted_under_a_job_and_peermem_is_rebuilt_for_it(lab):
    node = lab["mlnx"]
    ofed.install_by_hand(node)
    assert node.attempt("modprobe nvidia-peermem").returncode
    node.sh("touch /dev/infiniband/uverbs9; systemd-run -u job sh -c 'exec sleep 999 </dev/infiniband/uverbs9'")
    packages = node.sh("dpkg -l")
    preview = role(lab, "mlnx", "--check", gpu_fabric_gpudirect="peermem").ok()
    played = role(lab, "mlnx", gpu_fabric_gpudirect="peermem").ok()
    assert (preview.listed("actions"), played.listed("pending")) == (played.listed("actions"), [])
    assert "nvidia_peermem" in loaded(node)
    assert (node.sh("dpkg -l"), ofed.restarts(node)) == (packages, ["start"])
    node.sh(f"systemctl is-active job; systemctl stop job; grep -x nvidia-peermem {PEERMEM_FILE}")


def test_a_driver_that_gdrdrv_does_not_build_with_is_rolled_back(lab):
    node = lab["mlnx"]
    ofed.add_dependents(node, gdrdrv_fails_with=[by_hand.NEXT_BRANCH])
    failure = upgrade(lab).failure
    assert "gdrdrv does not build" in failure, failure
    assert "The node has its earlier versions" in failure, failure
    assert (by_hand.loaded(node), loaded(node) & HOLDERS) == (by_hand.DRIVER, HOLDERS)
    node.sh("rmmod nvidia_fs; modprobe nvidia_fs; systemctl restart gdrdrv")  # so those on disk fit too


def test_a_rollback_after_the_unloading_puts_the_modules_back(lab):
    node = lab["mlnx"]
    ofed.add_dependents(node)
    node.write("/etc/lab/broken-drivers", by_hand.NEXT_BRANCH)
    failure = upgrade(lab).failure
    node.sh("rm /etc/lab/broken-drivers")
    assert "does not load" in failure, failure
    assert "The node has its earlier versions" in failure, failure
    assert (by_hand.loaded(node), loaded(node) & HOLDERS) == (by_hand.DRIVER, HOLDERS)


def test_an_upgrade_rebuilds_and_puts_back_the_modules_that_hold_the_driver(lab):
    node = lab["mlnx"]
    ofed.add_dependents(node)
    preview = " ".join(upgrade(lab, "--check", "-v").ok().output.split())
    assert "Rebuilt: nvidia_fs, gdrdrv. Loaded again: nvidia_fs, gdrdrv, nvidia_peermem." in preview
    upgrade(lab).ok()
    assert (by_hand.loaded(node), loaded(node) & HOLDERS) == (by_hand.NEXT_BRANCH, HOLDERS)
    node.sh("systemctl is-active gdrdrv")


def test_peermem_that_is_no_longer_asked_for_goes_by_a_prune_and_stays_loaded(lab):
    assert f"Left over: loading nvidia-peermem at boot, by {PEERMEM_FILE}" in role(lab, "mlnx").ok().listed("summary")
    role(lab, "mlnx", gpufleet_prune=True).ok()
    lab["mlnx"].sh(f"test ! -e {PEERMEM_FILE}; test -d /sys/module/nvidia_peermem")


def test_doca_waits_for_a_program_that_uses_rdma(lab):
    node = lab["doca"]
    node.sh("modprobe mlx5_core; modprobe mlx5_ib; touch /dev/infiniband/uverbs9")
    node.sh("systemd-run -u job sh -c 'exec sleep 999 </dev/infiniband/uverbs9'")
    played = role(lab, "doca", **lab.doca).ok()
    node.sh("systemctl stop job; ! dpkg -s doca-ofed")
    assert "the stack is in use by the program sleep" in said(played, "pending")


def test_doca_comes_into_use_by_one_restart_which_is_not_a_scripts(lab):
    variables = {**lab.doca, "gpu_fabric_gpudirect": "peermem"}
    lab["rocky"].sh("modprobe mlx5_core")
    preview = role(lab, "doca", "--check", **variables).ok()
    played = role(lab, "doca,rocky", **variables).ok()
    assert (preview.listed("actions"), played.listed("pending")) == (played.of("doca").listed("actions"), [])
    for node in (lab["doca"], lab["rocky"]):
        assert ofed.restarts(node) == ["restart"]
        assert loaded(node) >= {"mlx_compat", *RDMA_MODULES}
    assert "nvidia_peermem" in loaded(lab["doca"])
    assert not role(lab, "doca,rocky", **variables).ok().changed


def test_the_rhel_family_gets_its_own_stack_also_beside_docas_repository(lab):
    node = lab["rocky"]
    node.sh("rpm -e doca-ofed mlnx-ofa_kernel-dkms ofed-scripts rdma-core infiniband-diags")
    role(lab, "rocky").ok()
    assert node.sh("rpm -q --qf '%{VERSION} ' rdma-core infiniband-diags libibverbs-utils") == "56.1 56.1 56.1"


def test_an_image_gets_doca_for_its_own_kernel_before_the_driver(lab):
    root = images.fresh(lab.name, "node")
    variables = {**lab.doca, "gpufleet_fabric": True, "gpu_fabric_gpudirect": "peermem", "gpufleet_health": False}
    played = imaging.build(lab, root, gpu="l4", **variables).ok()
    assert "rebuild the driver" not in said(played, "actions")
    assert "ib_uverbs" in imaging.inside(root, "modinfo", "-k", IMAGE_KERNEL, "nvidia_peermem")
    assert not (root / f"usr/lib/modules/{KERNEL}/extra").exists()
    assert not (root / ofed.RESTARTS[1:]).exists()
    assert (root / PEERMEM_FILE[1:]).exists()
    assert not imaging.build(lab, root, gpu="l4", **variables).ok().changed
    manifest = json.loads((root / "var/lib/gpufleet/image.json").read_text())
    assert manifest["settings"]["gpu_fabric_stack"] == "doca"
    assert "doca-ofed" in manifest["packages"]


def test_needs_lists_each_nodes_own_stack(lab, tmp_path):
    variables = {**lab.doca, "gpufleet_fabric": True, "gpufleet_needs_file": str(tmp_path / "needs.json")}
    play(lab.inventory, "playbooks/needs.yml", "-l", "doca,rocky", variables=variables).ok()
    debian, rocky = json.loads((tmp_path / "needs.json").read_text())["systems"].values()
    assert "doca-ofed" in debian["packages"]
    assert "perftest" not in debian["packages"]
    assert any(url.startswith("http://mirror.lab/doca/3.2.3/debian13/") for url in debian["repositories"])
    assert "perftest" in rocky["packages"]
    assert "doca-ofed" not in rocky["packages"]


def test_a_removal_leaves_the_stack_working_and_takes_our_files(lab):
    play(lab.inventory, "playbooks/remove.yml", "-l", "doca").ok()
    lab["doca"].sh("dpkg -s doca-ofed; ! ls /etc/modules-load.d /etc/apt/sources.list.d | grep gpufleet")
    assert "nvidia_peermem" in loaded(lab["doca"])
    assert ofed.restarts(lab["doca"]) == ["restart"]
