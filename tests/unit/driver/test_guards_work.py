"""A node's work is seen, or the guard says that it cannot tell."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import driver_removal
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change

from tests.simulated import GPU_SPEC

SITE = {"drained_by_site": False, "in_kubernetes": False}


def packages_with(changes, **settings):
    packages = AptPackages(
        Run(), SimpleNamespace(settings={"lock_timeout": 0, **SITE, **settings}, is_image=False), None
    )
    packages._simulate = lambda *_: changes
    return packages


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
