import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._packages import kernel_package_rules


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("linux-image-6.8.0-90-generic", "6.8.0-90-generic"),
        ("linux-image-unsigned-6.8.0-90-nvidia", "6.8.0-90-nvidia"),
        ("linux-image-6.12.9+deb13-amd64-unsigned", "6.12.9+deb13-amd64"),
        ("kernel-core", "5.14.0-1.el9.aarch64"),
        ("kernel-64k-core", "5.14.0-1.el9.aarch64+64k"),
        ("linux-image-generic", None),
        ("kernel-devel", None),
    ],
)
def test_the_release_in_a_kernels_package(name, release):
    assert kernel_package_rules.release_of(name, "5.14.0-1.el9", "aarch64") == release
