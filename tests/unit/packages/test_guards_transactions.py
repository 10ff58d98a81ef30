"""A transaction harms no job, brings no kernel and removes nothing."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver.package_rules import DRIVER_FAMILY
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change
from ansible_collections.gpufleet.core.plugins.module_utils._system import units
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.simulated import GPU_SPEC, PLAIN_SPEC

HOOKED = {"linux": {**GPU_SPEC["linux"], "cgroupsPath": "system.slice:docker:job"}}


def packages_with(changes, is_image=False, **settings):
    packages = AptPackages(Run(), Platform(None, "", is_image, SharedSettings(**settings), Situation(), {}), None)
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


@pytest.mark.parametrize(
    ("steered", "change", "complaint"),
    [
        (None, Change("linux-image-6.1.0-9-amd64", "6.1"), "bring the kernel"),
        (None, Change("lustre-client", None), "remove lustre-client"),
        ("570.1.1", Change("nvidia-dkms-580-open", "580.1.1-1"), "is retired"),
        ("580.1.1", Change("nvidia-dkms-580-open", "580.1.1-1"), None),
        (None, Change("nvidia-dkms-580-open", "580.1.1-1"), None),
        ("580.1.1", Change("libnvidia-container1", "1.20.2-1"), None),
        ("580.1.1", Change("dkms", "3.2.2-1"), None),
    ],
)
def test_a_transaction_brings_no_kernel_and_removes_nothing(node, steered, change, complaint):
    packages = packages_with([change])
    if steered:
        packages.steer_to(DRIVER_FAMILY, steered, [])
    if complaint:
        with pytest.raises(GpufleetError, match=complaint):
            packages.may_install(["a"])
    else:
        assert packages.planned(["a"]) == [change]
    if complaint == "bring the kernel":
        assert packages.planned(["a"], brings_kernel=True) == [change]
