"""A node's work is seen, or the guard says that it cannot tell."""

import os
import shutil
from types import SimpleNamespace

import pynvml
import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain, work
from ansible_collections.gpufleet.core.plugins.module_utils._driver import driver_removal
from ansible_collections.gpufleet.core.plugins.module_utils._gpu_config import devices, mig, role
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons
from ansible_collections.gpufleet.core.plugins.module_utils._system import containers, hardware, nvml_control, units

from tests.editing import write
from tests.simulated import GPU_SPEC, PLAIN_SPEC, POD

PLUGIN = {**GPU_SPEC, **POD, "mounts": [{"destination": "/var/lib/kubelet/device-plugins"}]}
PODMANS = {"annotations": {"io.kubernetes.cri-o.TTY": "false", "io.container.manager": "libpod"}}
SITE = {"drained_by_site": False, "in_kubernetes": False}
DRAINED = {**SITE, "drained_by_site": True}
HOOKED = {"linux": {**GPU_SPEC["linux"], "cgroupsPath": "system.slice:docker:job"}}


def seen():
    return {name: spec for name, spec, _ in containers.running()}


def test_containers_are_found_wherever_their_files_are(node):
    node.start_in_containerd("elsewhere", GPU_SPEC, state="/srv/state")
    node.start_in_podman("rootless", PLAIN_SPEC)
    node.bundle("/b", POD)
    node.start("conmon", "--cid", "long", "--bundle", "/b", root=node.root)
    assert seen() == {"elsewhere": GPU_SPEC, "rootless": PLAIN_SPEC, "long": POD}


def test_a_pods_containers_share_a_shim_and_those_that_have_ended_do_not_count(node):
    node.start_in_containerd("sandbox", POD)
    node.start_in_containerd("trainer", GPU_SPEC, has_shim=False)
    write(node.start_in_containerd("ended", GPU_SPEC) / "init.pid", "999")
    (node.start_in_containerd("leftover", GPU_SPEC, has_shim=False) / "init.pid").unlink()
    (node.start_in_containerd("starting", GPU_SPEC) / "init.pid").unlink()
    node.start_in_podman("entered", GPU_SPEC, "-e")
    write(node.start_in_podman("zombie", GPU_SPEC) / "cmdline", "")
    assert sorted(seen()) == ["sandbox", "starting", "trainer"]


def test_a_container_that_cannot_be_read_is_in_the_way(node):
    node.start_in_podman("onnfs", None)
    unnamed = [node.start(name).name for name in ("conmonrs", "containerd-shim")]
    node.start("containerd-shim", cwd="/gone/hidden", root=node.root)
    write(node.root / "empty/.keep", "").unlink()
    node.start("containerd-shim", cwd="/empty/deleted", root=node.root)
    assert seen() == dict.fromkeys(("onnfs", "hidden", *(f"pid-{pid}" for pid in unnamed)))
    assert sorted(work.containers_in_the_way(every=False)) == sorted(seen())


def test_what_is_in_the_way_of_a_reload_and_of_a_reboot(node):
    specs = {"gpu": GPU_SPEC, "plain": PLAIN_SPEC, "gpupod": {**GPU_SPEC, **POD}, "pod": POD, "plugin": PLUGIN}
    for name, spec in {**specs, "unread": None, "podman": PODMANS, "labelled": {"annotations": {"a": "b"}}}.items():
        node.start_in_podman(name, spec)

    def names(*arguments):
        return {one.removeprefix("container ") for one in work.on_node(*arguments)}

    assert names(True) == {*specs, "unread", "podman", "labelled"}
    node.start("kubelet")
    assert names(False) == {"gpu", "gpupod", "unread"}
    assert names(True) == {"gpu", "gpupod", "unread", "plain", "podman", "labelled"}
    assert names(False, True) == {"gpu", "unread"}


def test_a_gpu_pod_counts_unless_we_have_asked_its_cluster(node):
    node.start("kubelet")
    node.start_in_containerd("trainer", {**GPU_SPEC, **POD})
    assert drain.in_the_way(DRAINED, False) == ["container trainer"]
    listed = {**DRAINED, "in_kubernetes": True}
    for platform, is_drained_by_us in ((DRAINED, True), (listed, False)):
        assert "container trainer" in drain.obstacle(platform, False, is_drained_by_us)
    assert drain.obstacle(listed, False, True) is None


def test_jobs_and_programs(node):
    node.start("slurmstepd", "infinity")
    node.start("nvidia-persistenced", opens=["/dev/nvidia0"])
    node.start("editor", opens=["/dev/nvidiactl"])
    assert work.on_node(True) == []
    node.start("python3", opens=["/dev/nvidia3 (deleted)"])
    assert (work.on_node(True), hardware.gpu_users(3), hardware.gpu_users(2)) == (["program python3"], ["python3"], [])
    node.start("slurmstepd", title="slurmstepd: [812.batch]")
    assert (work.on_node(True), daemons.has_jobs()) == (["job 812"], True)


@pytest.mark.parametrize(
    "guard", [hardware.gpu_users, work.undrainable, lambda: work.containers_in_the_way(True), units.at_risk_from_reload]
)
def test_no_guard_passes_where_processes_cannot_be_seen(node, guard):
    shutil.rmtree(node.root / "proc/1")
    with pytest.raises(GpufleetError, match="cannot be seen"):
        guard()


@pytest.mark.parametrize("name", ["pbs_mom", "sbatchd", "sge_execd", "condor_startd", "kubelet", "slurmd"])
def test_a_scheduler_that_we_cannot_drain(node, monkeypatch, name):
    monkeypatch.setattr(drain, "jobs", list)
    node.start("slurmd")
    work.require_drainable(False, False)
    assert drain.obstacle(SITE, True) is None
    node.start(name, root=node.root)
    with pytest.raises(GpufleetError, match=f"{name}.*gpufleet_drained_by_site"):
        work.require_drainable(False, False)
    work.require_drainable(True, False)
    assert (name in drain.obstacle(SITE, True), drain.obstacle(DRAINED, True)) == (True, None)
    assert (work.undrainable(allows_kubelet=True) is None) == (name == "kubelet")


def test_a_mig_change(node, monkeypatch):
    def obstacle(has_controller=True, drained_by_site=False):
        return role._obstacle({"has_controller": has_controller, "platform": {"drained_by_site": drained_by_site}})

    monkeypatch.setattr(role.drain, "jobs", list)
    assert obstacle(has_controller=False) is None
    node.start("slurmd")
    assert (obstacle(), "Slurm could not be told" in obstacle(has_controller=False)) == (None, True)
    node.start("pbs_mom")
    assert ("PBS" in obstacle(), obstacle(drained_by_site=True)) == (True, None)
    node.start_in_podman("trainer", GPU_SPEC)
    assert "container trainer" in obstacle(drained_by_site=True)


@pytest.mark.parametrize(
    ("answer", "is_busy"),
    [([], False), ([1], True), (pynvml.NVML_ERROR_GPU_IS_LOST, True), (pynvml.NVML_ERROR_NOT_SUPPORTED, False)],
)
def test_a_gpu_that_cannot_say_is_busy(monkeypatch, answer, is_busy):
    def ask(_):
        if isinstance(answer, int):
            raise pynvml.NVMLError(answer)
        return answer

    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", ask)
    assert nvml_control._is_busy(pynvml, None) is is_busy


def test_a_busy_gpu_keeps_its_layout(node, monkeypatch):
    node.start("python3", opens=["/dev/nvidia1"])
    gpus = [{"is_busy": flag, "minor": minor} for flag, minor in ((True, 0), (False, 1), (False, 2))]
    assert [*map(devices.is_busy, gpus)] == [True, True, False]
    mig._require_idle(gpus, [2])
    monkeypatch.setattr(devices, "read", lambda: gpus)
    monkeypatch.setattr(mig, "differing", lambda *_: {1: None, 2: None})
    with pytest.raises(GpufleetError, match="GPU 1 is in use"):
        mig.apply(Run(), [])


def packages_with(changes, **settings):
    packages = AptPackages(
        Run(), SimpleNamespace(settings={"lock_timeout": 0, **SITE, **settings}, is_image=False), None
    )
    packages._simulate = lambda *_: changes
    return packages


def test_no_package_comes_while_its_reload_of_systemd_would_take_gpus(node):
    node.start_in_podman("plain", PLAIN_SPEC)
    node.start_in_podman("job", HOOKED)
    node.unit("docker-job.scope", DevicePolicy="strict", DeviceAllow="/dev/nvidiactl rw")
    node.unit("None", DevicePolicy="strict")
    assert packages_with([], allow_container_stop=False).may_install(["a"])
    assert units.reload_manager(Run(check_mode=True), "a")
    assert not node.called("daemon-reload")
    assert (units.reload_manager(Run(), "a"), len(node.called("daemon-reload"))) == (True, 1)
    node.unit("docker-job.scope", DevicePolicy="strict")
    assert not packages_with([], allow_container_stop=False).may_install(["a"])
    assert packages_with([], allow_container_stop=True).may_install(["a"])
    assert (units.reload_manager(Run(), "a"), len(node.called("daemon-reload"))) == (False, 1)


@pytest.mark.parametrize(("owner", "at_risk"), [(0, ["unread"]), (1000, [])])
def test_an_unread_container_of_roots_may_lose_its_gpus(node, monkeypatch, owner, at_risk):
    node.start_in_podman("unread", None)
    monkeypatch.setattr(containers, "os", SimpleNamespace(path=os.path, stat=lambda _: SimpleNamespace(st_uid=owner)))
    assert units.at_risk_from_reload() == at_risk


@pytest.mark.parametrize(
    ("steered", "change", "complaint"),
    [
        (None, Change("linux-image-6.1.0-9-amd64", "6.1"), "bring the kernel"),
        (None, Change("lustre-client", None), "remove lustre-client"),
        ("570.1.1", Change("nvidia-dkms-580-open", "580.1.1-1"), "is retired"),
        ("580.1.1", Change("nvidia-dkms-580-open", "580.1.1-1"), None),
        (None, Change("nvidia-dkms-580-open", "580.1.1-1"), None),
        ("580.1.1", Change("dkms", "3.2.2-1"), None),
    ],
)
def test_a_transaction_brings_no_kernel_and_removes_nothing(node, steered, change, complaint):
    packages = packages_with([change])
    packages._driver_version = steered
    if complaint:
        with pytest.raises(GpufleetError, match=complaint):
            packages.may_install(["a"])
    else:
        assert packages.planned(["a"]) == [change]
    if complaint == "bring the kernel":
        assert packages.planned(["a"], brings_kernel=True) == [change]


def test_the_driver_stays_under_work_and_under_what_needs_it(node):
    packages = packages_with([Change("libnvidia-ml1", None)], drained_by_site=False)
    assert driver_removal._changes(Run(), packages, "595.1.1", False) == [Change("libnvidia-ml1", None)]
    with pytest.raises(GpufleetError, match="also remove cuda-app"):
        driver_removal._changes(Run(), packages_with([Change("cuda-app", None)]), "595.1.1", True)
    node.start("pbs_mom")
    assert driver_removal._changes(Run(), packages, "595.1.1", False) is None
    assert driver_removal._changes(Run(), packages_with([], drained_by_site=True), "595.1.1", False) == []
    node.start_in_podman("trainer", GPU_SPEC)
    packages.platform.settings["drained_by_site"] = True
    assert driver_removal._changes(run := Run(), packages, "595.1.1", True) is None
    assert "container trainer" in run.pending[0]
    packages.platform.is_image = True
    assert driver_removal._changes(Run(), packages, "595.1.1", False)
