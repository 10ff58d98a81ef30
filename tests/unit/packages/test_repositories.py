import hashlib

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError, GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._driver import request_rules
from ansible_collections.gpufleet.core.plugins.module_utils._packages import (
    apt_sources_text,
    openpgp_text,
    packages,
    repository_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import toolkit_rules

NOBLE = platform_rules.DISTRIBUTIONS["ubuntu", "24.04"]


def test_default_addresses_are_nvidias():
    arm = request_rules.repository(NOBLE, "aarch64", repository_rules.Overrides())
    assert arm.key_url == "https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/sbsa/3bf863cc.pub"
    tools = toolkit_rules.repository(NOBLE, "x86_64", repository_rules.Overrides())
    assert tools.is_at(apt_sources_text.location("http://nvidia.github.io/libnvidia-container/stable/deb/amd64/", "./"))


def test_only_retired_and_clashing_nvidia_sources_are_in_the_way():
    base = "https://nvidia.github.io/libnvidia-container"
    lines = [
        f"deb {base}/stable/ubuntu18.04/$(ARCH) /",
        f"deb {base}/stable/deb/amd64 /",
        f"deb [signed-by=/good] {base}/stable/deb/$(ARCH) /",
        f"deb {base}/experimental/deb/$(ARCH) /",
        "deb [signed-by=/a] https://example.org /",
        "deb [signed-by=/b] https://example.org /",
    ]
    sources = apt_sources_text.parse("\n".join(lines), deb822=False)
    assert [source.line for source in repository_rules.in_the_way(sources, None, ["/good"])] == [1, 2]


@pytest.mark.parametrize(
    "site", [("https://a/ /\ndeb https://b", "", ""), ("https://u:secret@a", "", ""), ("", "", "F796ECB0")]
)
def test_addresses_and_fingerprints_are_checked(site):
    with pytest.raises(GpufleetError) as caught:
        toolkit_rules.repository(NOBLE, "x86_64", repository_rules.Overrides(*site))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_both_styles_of_source_are_read_and_disabled(newline):
    one_line = "#deb http://old /\n\tdeb\t[arch=amd64 signed-by=/k]  https://a/b/ /  # note\n".replace("\n", newline)
    stanzas = "URIs: http://off\nEnabled: No\n\n# note\nTypes: deb\nuris: http://a/b\nSuites: /\nSigned-By: /k\n"
    for text, deb822 in ((one_line, False), (stanzas.replace("\n", newline), True)):
        (source,) = apt_sources_text.parse(text, deb822=deb822)
        assert (source.locations, source.signed_by) == (("a/b",), "/k")
        disabled = apt_sources_text.disabled(text, [source])
        assert apt_sources_text.parse(disabled, deb822=deb822) == []
        assert disabled.replace("# disabled by gpufleet: ", "") == text


@pytest.mark.parametrize("raw", [b"", b"<html>Log in</html>", b"\x99\x01\x0d\x04"])
def test_what_is_not_a_key_is_refused(raw):
    with pytest.raises(ContentError, match="not an OpenPGP public key"):
        openpgp_text.keys(raw)


def test_a_key_that_cannot_be_fetched_names_the_mirrors_variable(tmp_path):
    stock = request_rules.repository(platform_rules.DISTRIBUTIONS["el", "9"], "x86_64", repository_rules.Overrides())
    with pytest.raises(GpufleetError, match=r"^Cannot fetch file:.* goes into nvidia_driver_repo_url"):
        packages.fetch_key(stock._replace(key_url=(tmp_path / "none").as_uri()))


def test_rhel_10s_key_is_known_by_its_checksum(tmp_path):
    stock = request_rules.repository(platform_rules.DISTRIBUTIONS["el", "10"], "x86_64", repository_rules.Overrides())
    assert stock.key_checksum.startswith("afbea87d")
    text = openpgp_text.armoured(packet := b"\x99\x00\x02\x04a")
    (path := tmp_path / "key").write_text(text.replace("-----\n", "-----\nVersion: GnuPG v2\n", 1))
    repository = stock._replace(key_url=path.as_uri())
    with pytest.raises(GpufleetError, match="does not have the checksum"):
        packages.fetch_key(repository)
    assert packages.fetch_key(repository._replace(key_checksum=hashlib.sha256(text.encode()).hexdigest())) == packet
