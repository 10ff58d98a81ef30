import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import cdi_rules, cdi_text, toolkit_rules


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
