import hashlib

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._driver import request_rules
from ansible_collections.gpufleet.core.plugins.module_utils._packages import (
    kernel_package_rules,
    openpgp_text,
    packages,
    repository_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules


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


def test_rhel_10s_key_is_known_by_its_checksum(tmp_path):
    stock = request_rules.repository(platform_rules.DISTRIBUTIONS["el", "10"], "x86_64", repository_rules.Overrides())
    assert stock.key_checksum.startswith("afbea87d")
    text = openpgp_text.armoured(packet := b"\x99\x00\x02\x04a")
    (path := tmp_path / "key").write_text(text.replace("-----\n", "-----\nVersion: GnuPG v2\n", 1))
    repository = stock._replace(key_url=path.as_uri())
    with pytest.raises(GpufleetError, match="does not have the checksum"):
        packages.fetch_key(repository)
    assert packages.fetch_key(repository._replace(key_checksum=hashlib.sha256(text.encode()).hexdigest())) == packet
