from types import SimpleNamespace

from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver.package_rules import DRIVER_FAMILY
from ansible_collections.gpufleet.core.plugins.module_utils._editors import marked_block
from ansible_collections.gpufleet.core.plugins.module_utils._packages import dnf
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._packages.dnf_packages import DnfPackages
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit.hold_rules import TOOLKIT_FAMILY

from tests.editing import write

DRIVER = "580.126.20-0ubuntu1"
DATABASE = f"""\
nvidia-headless-no-dkms-580-server {DRIVER} installed
linux-modules-nvidia-580-server-generic 6.8.0-90.91 installed
libnvidia-container1 1.20.2-1 installed
libnvidia-gl-580-server {DRIVER} config-files
"""
PINS = f"""\
Package: nvidia-headless-no-dkms-580-server
Pin: version {DRIVER}
Pin-Priority: 1003

Package: linux-modules-nvidia-580-server-generic
Pin: version 6.8.0-90.91
Pin-Priority: 1003

Package: *nvidia* libcuda* libnv* libxnvctrl* cuda-drivers*
Pin: version {DRIVER}
Pin-Priority: 1002

Package: *nvidia* libcuda* libnv* libxnvctrl* cuda-drivers*
Pin: version 580.126.20-*
Pin-Priority: 1001
"""


def test_apt_holds_a_family_with_its_companions(node):
    node.answer("^dpkg-query", DATABASE)
    run = Run(check_mode=True)
    AptPackages(run, SimpleNamespace(settings=SharedSettings()), None).hold(DRIVER_FAMILY, "580.126.20")
    assert run.written == {"/etc/apt/preferences.d/gpufleet-nvidia-driver": (DRIVER_FAMILY.pin_heading + PINS).encode()}
    assert run.warnings[0].startswith("linux-modules-nvidia-580-server-generic are held with the driver")
    assert len(node.called("dpkg-query")) == 1


def test_apt_holds_the_toolkit_apart_from_the_driver(node):
    node.answer("^dpkg-query", DATABASE)
    run = Run(check_mode=True)
    AptPackages(run, SimpleNamespace(settings=SharedSettings()), None).hold(TOOLKIT_FAMILY, "1.20.2")
    ((path, text),) = run.written.items()
    assert path == "/etc/apt/preferences.d/gpufleet-nvidia-container-toolkit"
    assert b"Package: libnvidia-container1\nPin: version 1.20.2-1\nPin-Priority: 1003\n" in text
    assert b"580" not in text


def test_dnf_looks_past_both_holds_and_not_past_the_sites(node, tmp_path, monkeypatch):
    locks = "kernel-0:1-1.*\n"
    for family in (DRIVER_FAMILY, TOOLKIT_FAMILY):
        locks = marked_block.replaced(locks, family.title, [f"{family.name}-1.*"])
    monkeypatch.setattr(dnf, "lock_list", lambda: str(write(tmp_path / "locks", locks)))
    packages = DnfPackages(Run(check_mode=True), SimpleNamespace(settings=SharedSettings()), None)
    packages.look_past_hold(TOOLKIT_FAMILY)
    packages.steer_to(DRIVER_FAMILY, "595.71.05", [])
    assert (packages.tool.locks, packages.holds(TOOLKIT_FAMILY)) == ("kernel-0:1-1.*\n", True)
