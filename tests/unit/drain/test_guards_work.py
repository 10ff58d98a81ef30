"""A node's work is seen, or the guard says that it cannot tell."""

import shutil

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain, work
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons
from ansible_collections.gpufleet.core.plugins.module_utils._system import containers, hardware, units
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.editing import write
from tests.simulated import GPU_SPEC, PLAIN_SPEC, POD

PLUGIN = {**GPU_SPEC, **POD, "mounts": [{"destination": "/var/lib/kubelet/device-plugins"}]}
PODMANS = {"annotations": {"io.kubernetes.cri-o.TTY": "false", "io.container.manager": "libpod"}}
SITE = Platform(None, "", False, SharedSettings(), Situation(), {})
DRAINED = SITE._replace(settings=SharedSettings(drained_by_site=True))


def seen():
    return {name: spec for name, spec, _ in containers.running()}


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

    def names(**arguments):
        return {one.removeprefix("container ") for one in work.on_node(**arguments)}

    assert names(every=True) == {*specs, "unread", "podman", "labelled"}
    node.start("kubelet")
    assert names(every=False) == {"gpu", "gpupod", "unread"}
    assert names(every=True) == {"gpu", "gpupod", "unread", "plain", "podman", "labelled"}
    assert names(every=False, pods_are_asked=True) == {"gpu", "unread"}


def test_a_gpu_pod_counts_unless_we_have_asked_its_cluster(node):
    node.start("kubelet")
    node.start_in_containerd("trainer", {**GPU_SPEC, **POD})
    assert drain.in_the_way(DRAINED.settings, Situation(), every=False) == ["container trainer"]
    listed = DRAINED._replace(situation=Situation(manages_kubernetes=True))
    for platform, is_drained_by_us in ((DRAINED, True), (listed, False)):
        assert "container trainer" in drain.obstacle(platform, every=False, is_drained_by_us=is_drained_by_us)
    assert drain.obstacle(listed, every=False, is_drained_by_us=True) is None


def test_jobs_and_programs(node):
    node.start("slurmstepd", "infinity")
    node.start("nvidia-persistenced", opens=["/dev/nvidia0"])
    node.start("editor", opens=["/dev/nvidiactl"])
    assert work.on_node(every=True) == []
    node.start("python3", opens=["/dev/nvidia3 (deleted)"])
    assert (work.on_node(every=True), hardware.gpu_users(3), hardware.gpu_users(2)) == (
        ["program python3"],
        ["python3"],
        [],
    )
    node.start("slurmstepd", title="slurmstepd: [812.batch]")
    assert (work.on_node(every=True), daemons.has_jobs()) == (["job 812"], True)


@pytest.mark.parametrize(
    "guard",
    [hardware.gpu_users, work.undrainable, lambda: work.containers_in_the_way(every=True), units.at_risk_from_reload],
)
def test_no_guard_passes_where_processes_cannot_be_seen(node, guard):
    shutil.rmtree(node.root / "proc/1")
    with pytest.raises(GpufleetError, match="cannot be seen"):
        guard()


@pytest.mark.parametrize("name", ["pbs_mom", "sbatchd", "sge_execd", "condor_startd", "kubelet", "slurmd"])
def test_a_scheduler_that_we_cannot_drain(node, monkeypatch, name):
    monkeypatch.setattr(drain, "jobs", list)
    node.start("slurmd")
    work.require_drainable(SITE.settings, Situation())
    assert drain.obstacle(SITE, every=True) is None
    node.start(name, root=node.root)
    with pytest.raises(GpufleetError, match=f"{name}.*gpufleet_drained_by_site"):
        work.require_drainable(SITE.settings, Situation())
    work.require_drainable(DRAINED.settings, Situation())
    assert (name in drain.obstacle(SITE, every=True), drain.obstacle(DRAINED, every=True)) == (True, None)
    assert (work.undrainable(allows_kubelet=True) is None) == (name == "kubelet")


@pytest.mark.parametrize("question", [drain.in_the_way, drain.outlook])
def test_a_node_under_an_unknown_scheduler_is_never_found_free(node, question):
    node.start("condor_startd")
    with pytest.raises(GpufleetError, match="HTCondor"):
        question(SITE.settings, Situation(), every=False)


def test_a_daemon_in_a_container_is_named_once(node):
    node.start("pbs_mom", root=node.root)
    assert work.undrainable().count("pbs_mom") == 1
