from types import SimpleNamespace

from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver.package_rules import DRIVER_FAMILY
from ansible_collections.gpufleet.core.plugins.module_utils._packages.apt_packages import AptPackages
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings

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
