import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError, GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._editors import key_value
from ansible_collections.gpufleet.core.plugins.module_utils._packages import apt_sources_text, openpgp_text, repository_rules
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import cdi_rules, cdi_text, toolkit_rules

NOBLE = platform_rules.DISTRIBUTIONS["ubuntu", "24.04"]


def test_the_toolkit_version_is_one_that_all_four_packages_have():
    offered = {name: ["1.21.0~rc.1-1", "1.20.2-1", "1.19.1-1"] for name in toolkit_rules.PACKAGES}
    assert toolkit_rules.choose_version(offered, "") == "1.20.2-1"
    assert toolkit_rules.choose_version({**offered, "libnvidia-container1": ["1.19.1-1"]}, "latest") == "1.19.1-1"
    with pytest.raises(GpufleetError, match=r"at 1\.20\. On offer"):
        toolkit_rules.choose_version(offered, "1.20")


@pytest.mark.parametrize(
    ("engine", "version", "needs"),
    [("docker", "20.10.24", False), ("docker", "25.0.3", True), ("docker", "26.1.5", False), ("podman", "4.9.3", True)],
)
def test_which_engines_need_the_older_spec(engine, version, needs):
    assert bool(cdi_rules.engines_needing_old_spec({engine: {"version": version}})) is needs


def test_a_spec_reads_the_same_as_yaml_and_as_json():
    yaml = '---\r\ncdiVersion: 0.5.0\r\nkind: nvidia.com/gpu\r\ndevices:\r\n  - name: "0"\r\n'
    yaml += "    containerEdits:\r\n      mounts:\r\n        - hostPath: /a\r\n"
    json = '{"cdiVersion":"0.5.0","kind":"nvidia.com/gpu",'
    json += '"devices":[{"name":"0","containerEdits":{"mounts":[{"hostPath":"/a"}]}}]}'
    assert cdi_text.parse(yaml) == cdi_text.parse(json) == ("0.5.0", "nvidia.com/gpu", {"0"}, {"/a"}, {})


def test_default_addresses_are_nvidias():
    arm = repository_rules.driver(NOBLE, "aarch64", repository_rules.Overrides())
    assert arm.key_url == "https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/sbsa/3bf863cc.pub"
    tools = repository_rules.toolkit(NOBLE, "x86_64", repository_rules.Overrides())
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
        repository_rules.toolkit(NOBLE, "x86_64", repository_rules.Overrides(*site))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_both_styles_of_source_are_read_and_disabled(newline):
    one_line = "#deb http://old /\n\tdeb\t[arch=amd64 signed-by=/k]  https://a/b/ /  # note\n".replace("\n", newline)
    stanzas = "URIs: http://off\nEnabled: No\n\n# note\nTypes: deb\nuris: http://a/b\nSuites: /\nSigned-By: /k\n"
    for text, deb822 in ((one_line, False), (stanzas.replace("\n", newline), True)):
        (source,) = apt_sources_text.parse(text, deb822)
        assert (source.locations, source.signed_by) == (("a/b",), "/k")
        disabled = apt_sources_text.disabled(text, [source])
        assert apt_sources_text.parse(disabled, deb822) == []
        assert disabled.replace("# disabled by gpufleet: ", "") == text


def test_an_environment_file_keeps_its_other_lines():
    assert key_value.with_value("# A=0\r\nA='1'\r\nB=2", "A", "3") == "# A=0\r\nA=3\r\nB=2"
    assert key_value.with_value("B=2", "A", "3") == "B=2\nA=3\n"


@pytest.mark.parametrize("raw", [b"", b"<html>Log in</html>", b"\x99\x01\x0d\x04"])
def test_what_is_not_a_key_is_refused(raw):
    with pytest.raises(ContentError, match="not an OpenPGP public key"):
        openpgp_text.keys(raw)
