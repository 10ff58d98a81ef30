import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._packages import (
    kernel_package_rules,
)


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


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0", ["gcc-12", "g++-12"]),
        ("gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0", ["gcc-11", "g++-11"]),
        ("Ubuntu clang version 18.1.3 (1ubuntu1)", []),
    ],
)
def test_the_compiler_is_the_kernels(text, names):
    assert kernel_package_rules.compilers(f'# a\nCONFIG_CC_VERSION_TEXT="{text}"\nCONFIG_CC_IS_GCC=y\n') == names
