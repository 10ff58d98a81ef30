import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError, GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import (
    cdi_rules,
    cdi_text,
    mode_rules,
    toolkit_rules,
)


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


def test_an_upgrade_that_would_reject_the_sites_ldconfig_is_refused():
    config = {"nvidia-container-cli": {"ldconfig": "/sbin/ldconfig"}}
    toolkit_rules.check_upgrade(config, "1.16.2-1", "1.17.2-1")
    toolkit_rules.check_upgrade({**config, "features": {"allow-ldconfig-from-container": True}}, "1.17.2-1", "1.20.2-1")
    with pytest.raises(GpufleetError, match="Put an @"):
        toolkit_rules.check_upgrade(config, "1.17.2-1", "1.20.2-1")


def test_a_spec_with_anchors_spaces_and_mig_names():
    text = "devices:\n- name: 6:0\n  containerEdits: &e\n    mounts:\n    - hostPath: /a b\n      containerPath: /c\n"
    spec = cdi_text.parse(f"{text}- {{name: all, containerEdits: *e}}\n")
    assert (spec.names, spec.host_paths) == ({"6:0", "all"}, {"/a b"})
    with pytest.raises(ContentError, match="not valid YAML"):
        cdi_text.parse(f"{text}  - [")


@pytest.mark.parametrize(
    ("version", "is_default", "docker", "mode"),
    [
        ((1, 17), True, (28,), "legacy"),
        ((1, 18), True, (28,), "jit-cdi"),
        ((1, 20), False, (28,), "legacy"),
        ((1, 20), False, (29, 2), "cdi"),
    ],
)
def test_the_mode_that_serves_docker_gpus(version, is_default, docker, mode):
    runtime_mode = mode_rules.of_runtime(version, "auto")
    assert mode_rules.of_docker(runtime_mode, nvidia_is_default=is_default, docker=docker, has_spec=True) == mode
