"""A node's work is seen, or the guard says that it cannot tell."""

import os
from types import SimpleNamespace

import pynvml
import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._system import containers, nvml_control, units

from tests.editing import write
from tests.simulated import GPU_SPEC, PLAIN_SPEC, POD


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


@pytest.mark.parametrize(("owner", "at_risk"), [(0, ["unread"]), (1000, [])])
def test_an_unread_container_of_roots_may_lose_its_gpus(node, monkeypatch, owner, at_risk):
    node.start_in_podman("unread", None)
    monkeypatch.setattr(containers, "os", SimpleNamespace(path=os.path, stat=lambda _: SimpleNamespace(st_uid=owner)))
    assert units.at_risk_from_reload() == at_risk
