"""The driver is not removed from under a job, or from under other packages."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import removal
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.simulated import GPU_SPEC


def packages_with(changes, is_image=False, **settings):
    packages = AptPackages(Run(), Platform(None, "", is_image, SharedSettings(**settings), Situation(), {}), None)
    packages._simulate = lambda *_: changes
    return packages


def test_the_driver_stays_under_work_and_under_what_needs_it(node):
    packages = packages_with([Change("libnvidia-ml1", None)], drained_by_site=False)
    assert removal._changes(Run(), packages, "595.1.1", is_drained=False) == [Change("libnvidia-ml1", None)]
    with pytest.raises(GpufleetError, match="also remove cuda-app"):
        removal._changes(Run(), packages_with([Change("cuda-app", None)]), "595.1.1", is_drained=True)
    node.start("pbs_mom")
    assert removal._changes(Run(), packages, "595.1.1", is_drained=False) is None
    assert removal._changes(Run(), packages_with([], drained_by_site=True), "595.1.1", is_drained=False) == []
    node.start_in_podman("trainer", GPU_SPEC)
    packages = packages_with([Change("libnvidia-ml1", None)], drained_by_site=True)
    assert removal._changes(run := Run(), packages, "595.1.1", is_drained=True) is None
    assert "container trainer" in run.pending[0]
    packages = packages_with([Change("libnvidia-ml1", None)], is_image=True)
    assert removal._changes(Run(), packages, "595.1.1", is_drained=False)
