"""The RDMA stack is neither restarted nor replaced under what uses it."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver.settings import DriverSettings
from ansible_collections.gpufleet.core.plugins.module_utils._fabric import distribution, doca, survey, use
from ansible_collections.gpufleet.core.plugins.module_utils._fabric.settings import FabricSettings
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change
from ansible_collections.gpufleet.core.plugins.module_utils._system import hardware, kernel
from ansible_collections.gpufleet.core.plugins.module_utils._system.machine_rules import Machine
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform_rules import DISTRIBUTIONS
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.editing import write
from tests.simulated import FAILURE, GPU_SPEC, PLAIN_SPEC

ROOT_MOUNT = "/dev/sda1 / ext4 rw 0 0\n"
ROUTES = "Iface\tDestination\n"
LINK_LOCAL = "fe800000000000000202c90300a1b2c3"


def platform(is_image=False, **settings):
    return Platform(DISTRIBUTIONS["debian", "13"], "x86_64", is_image, SharedSettings(**settings), Situation(), {})


@pytest.fixture
def node(node, monkeypatch):
    """It is idle, and reached over eth0."""
    node.modules = {"ib_core", "mlx5_core"}
    monkeypatch.setattr(kernel, "is_loaded", node.modules.__contains__)
    monkeypatch.setattr(Platform, "machine", lambda _: Machine([], "6.12"))
    write(node.root / "proc/1/mounts", ROOT_MOUNT)
    interface(node, "eth0", driver="igb")
    write(node.root / "proc/net/route", f"{ROUTES}eth0\t00000000\n")
    return node


def interface(node, name, kind=1, driver=None, lower=()):
    folder = node.root / "sys/class/net" / name
    write(folder / "type", f"{kind}\n")
    if driver:
        (folder / "device").mkdir()
        (folder / "device/driver").symlink_to(f"../drivers/{driver}")
    for other in lower:
        (folder / f"lower_{other}").symlink_to(f"../{other}")


def obstacles(**settings):
    return [use.obstacle(platform(**settings), restarts=restarts) for restarts in (False, True)]


def test_an_idle_node_has_none(node):
    node.start("ibacm", opens=["/dev/infiniband/uverbs0"])
    node.start("sshd", opens=["/dev/null"])
    write(node.root / "proc/1/mounts", f"{ROOT_MOUNT}a:/rdma /mnt/rdma nfs4 rw,proto=tcp 0 0\n")
    write(node.root / "sys/class/nvme/nvme0/transport", "pcie\n")
    interface(node, "ib0", kind=32, driver="mlx5_core")
    write(node.root / "proc/net/if_inet6", f"{LINK_LOCAL} 03 40 20 80 ib0\n")
    assert obstacles() == [None, None]


@pytest.mark.parametrize(
    ("path", "text", "user"),
    [
        ("proc/1/mounts", "1@o2ib:/fs /big\\040data lustre rw 0 0", "Lustre at /big data"),
        ("proc/1/mounts", "fs /gpfs gpfs rw 0 0", "GPFS at /gpfs"),
        ("proc/1/mounts", "beegfs_nodev /b beegfs rw 0 0", "BeeGFS at /b"),
        ("proc/1/mounts", "a:/home /home nfs4 rw,proto=rdma,port=20049 0 0", "NFS over RDMA at /home"),
        ("sys/class/nvme/nvme1/transport", "rdma", "NVMe over RDMA"),
        ("sys/class/scsi_host/host7/proc_name", "iscsi_iser", "iSER"),
        ("proc/fs/nfsd/portlist", "tcp 2049\nrdma 20049", "the NFS server"),
        ("sys/module/ko2iblnd/refcnt", "1", "Lustre's network"),
    ],
)
def test_storage_is_in_the_way(node, path, text, user):
    write(node.root / path, f"{text}\n")
    assert obstacles() == [f"the stack is in use by {user}"] * 2
    assert obstacles(is_image=True) == [None, None]


def test_a_mount_counts_in_a_jobs_own_namespace(node):
    folder = node.start("bash")
    write(folder / "mounts", "1@o2ib:/fs /scratch lustre rw 0 0\n")
    (folder / "ns").mkdir()
    (folder / "ns/mnt").symlink_to("mnt:[2]")
    assert obstacles() == ["the stack is in use by Lustre at /scratch"] * 2


def test_a_program_counts_without_a_gpu_and_a_long_list_is_cut(node):
    node.start("opensm", opens=["/dev/infiniband/umad0"])
    assert obstacles() == ["the stack is in use by the program opensm"] * 2
    for number in range(5):
        node.start(f"rank{number}", opens=["/dev/infiniband/uverbs0"])
    assert obstacles()[0].endswith("the program rank3 and more")


def test_work_counts_before_it_uses_rdma_and_any_container_for_a_restart(node):
    node.start_in_podman("web", PLAIN_SPEC)
    assert obstacles() == [None, "the node is in use by container web"]
    assert obstacles(allow_container_stop=True) == [None, None]
    node.start_in_podman("trainer", GPU_SPEC)
    assert obstacles(allow_container_stop=True) == ["the node is in use by container trainer"] * 2


def test_ipoib_counts_beneath_a_bond_and_an_adapters_ethernet_only_for_a_restart(node):
    interface(node, "ens1", driver="mlx5_core")
    interface(node, "vlan7", lower=["ens1"])
    write(node.root / "proc/net/route", f"{ROUTES}vlan7\t00000000\n*\t0000000A\n")
    assert obstacles() == [None, "the stack is in use by the network on vlan7"]
    interface(node, "ib0", kind=32)
    interface(node, "bond0", lower=["eth0", "ib0"])
    write(node.root / "proc/net/route", f"{ROUTES}bond0\t00000000\n")
    assert obstacles() == ["the stack is in use by the network on bond0"] * 2


def test_a_connection_over_ipv6_counts_also_by_a_link_local_address(node):
    interface(node, "ib0", kind=32)
    write(node.root / "proc/net/if_inet6", f"fd{'0' * 29}1 03 40 00 80 ib0\n")
    assert obstacles()[0] == "the stack is in use by the network on ib0"
    write(node.root / "proc/net/if_inet6", f"{LINK_LOCAL} 03 40 20 80 ib0\n")
    for state, found in (("0A", None), ("01", "the stack is in use by the network on ib0")):
        write(node.root / "proc/net/tcp6", f"sl local\n 0: 000080FE0000000003C90202C3B2A100:0016 0:0 {state}\n")
        assert obstacles()[0] == found


@pytest.mark.parametrize("path", ["proc/1/mounts", "proc/net/route", "sys/class/net/eth0/type", "proc/1/exe"])
def test_what_cannot_be_read_stops_the_step(node, path):
    (node.root / path).unlink()
    assert all(f"/{path}" in one and "is not known" in one for one in obstacles())


def test_an_ofed_that_does_not_answer_gets_nothing_beside_it(node):
    assert survey.stack(platform(), {}) is None
    node.programs.add("ofed_info")
    for reply, said in ((FAILURE._replace(stdout="Usage\n"), "it failed"), ("", "it says nothing")):
        node.answer("^ofed_info", reply)
        with pytest.raises(GpufleetError, match=f"(?s)names no release.*{said}"):
            survey.stack(platform(), {})
    node.answer("^ofed_info", "MLNX_OFED_LINUX-5.8-6.0.4.2:\n")
    assert survey.stack(platform(), {}).title == "MLNX_OFED_LINUX-5.8-6.0.4.2"


def restart(node, run, is_asked_for=True):
    return doca._restart(SimpleNamespace(run=run, platform=platform()), is_asked_for=is_asked_for)


def test_openibd_is_restarted_only_for_our_own_stack_on_an_idle_node(node):
    assert not restart(node, run := Run(), is_asked_for=False)
    assert "the site has installed that OFED" in run.pending[0]
    assert restart(node, run := Run(check_mode=True))
    assert (run.digest.interruptions, run.pending) == (run.actions, [])
    write(node.root / "proc/1/mounts", "fs /gpfs gpfs rw 0 0\n")
    assert not restart(node, run := Run())
    assert ("GPFS at /gpfs" in run.pending[0], run.digest.cures, run.actions) == (True, ["reboot"], [])
    assert node.called("openibd") == []


def test_a_restart_is_judged_by_the_modules_that_it_leaves(node):
    assert not restart(node, run := Run())
    assert ("the attempt has failed" in run.pending[0], node.called("rmmod")) == (True, [])
    node.modules.update({"nvidia_peermem", "gdrdrv"})
    node.answer("^rmmod", lambda: node.modules.remove("nvidia_peermem") or "")
    node.answer("^openibd", lambda: node.modules.add("mlx_compat") or "")
    node.calls.clear()
    assert restart(node, Run())
    assert node.called("rmmod|openibd|modprobe") == [
        "rmmod nvidia_peermem",
        "openibd restart",
        "modprobe nvidia_peermem",
    ]


@pytest.mark.parametrize(("ports", "warnings"), [([8, 0, 3, 8], 0), ([8, 7], 1)])
def test_a_restart_waits_for_the_links_that_there_were(node, monkeypatch, ports, warnings):
    ports = list(ports)
    monkeypatch.setattr(doca, "_active_ports", lambda: ports.pop(0) if ports[1:] else ports[0])
    node.answer("^openibd", lambda: node.modules.add("mlx_compat") or "")
    assert restart(node, run := Run())
    assert (len(ports), len(run.warnings)) == (1, warnings)


class Packages:
    """Offers each of the stack's packages, and installs nothing."""

    def __init__(self, installed, planned, offered=("57.0-1",)):
        self.run, self.platform, self.installed, self.requests = Run(check_mode=True), platform(), installed, None
        self.offered_versions, self.planned = lambda _: list(offered), lambda *_, **__: planned
        self.has, self.may_install, self.update_notes = installed.__contains__, lambda _: True, lambda: ""

    def install(self, requests, *, start_services, **_):
        assert not start_services
        self.requests = requests


def test_doca_is_not_installed_under_a_mount_or_with_a_key_that_is_not_enrolled(node, monkeypatch):
    write(node.root / "proc/1/mounts", "fs /gpfs gpfs rw 0 0\n")
    assert not doca.install(packages := Packages({}, []), FabricSettings(), DriverSettings())
    assert ("GPFS at /gpfs" in packages.run.pending[0], packages.run.actions) == (True, [])
    monkeypatch.setattr(Platform, "machine", lambda _: Machine([], "6.12", secure_boot=True))
    monkeypatch.setattr(hardware, "is_enrolled", lambda _: False)
    with pytest.raises(GpufleetError, match=r"Secure Boot is on.*set gpu_fabric_stack to distribution"):
        doca.install(Packages({}, []), FabricSettings(), DriverSettings())


def test_the_distributions_library_is_not_updated_under_a_program(node):
    def ensure(installed, offered=("57.0-1",)):
        packages = Packages(installed, [Change("libibverbs1", "57.0-1")], offered)
        return distribution.ensure(packages), packages.requests and packages.requests[0], len(packages.run.pending)

    assert ensure({"libibverbs1": "56.1-1"}) == (True, "rdma-core", 0)
    assert ensure({"libibverbs1": "56.1-1"}, ["57.0-1", "56.1-1"]) == (True, "rdma-core=56.1-1", 0)
    node.start("a.out", opens=["/dev/infiniband/uverbs0"])
    assert ensure({}, ["2510.0.11-1", "57.0-1"]) == (True, "rdma-core=57.0-1", 0)
    assert ensure({"libibverbs1": "56.1-1"}) == (False, None, 1)
    assert ensure({"libibverbs1": "56.1-1", "rdma-core": "56.1-1"}) == (True, None, 1)


def test_an_ofeds_parts_are_not_mixed_into_the_distributions(node):
    with pytest.raises(GpufleetError, match=r"would bring libibumad3 2510\.0\.11-1 of NVIDIA's OFED"):
        distribution.ensure(Packages({}, [Change("libibumad3", "2510.0.11-1")]))
    with pytest.raises(GpufleetError, match="No repository offers the distribution's rdma-core"):
        distribution.ensure(Packages({}, [], offered=["2510.0.11-1"]))
