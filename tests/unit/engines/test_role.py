"""Which engines the role gpu_runtime configures, and what a node compiles for it."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines import role
from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri import containerd
from ansible_collections.gpufleet.core.plugins.module_utils._engines.settings import EngineSettings
from ansible_collections.gpufleet.core.plugins.plugin_utils import _sources


@pytest.mark.parametrize(
    ("found", "in_kubernetes", "has_cri_disabled", "chosen"),
    [
        ("containerd", False, False, "containerd"),
        ("docker containerd", False, False, "docker"),
        ("docker containerd", True, False, "docker containerd"),
        ("docker containerd", True, True, "docker"),
        ("containerd k3s", True, False, "k3s"),
        ("containerd podman", False, False, "containerd podman"),
    ],
)
def test_containerd_is_configured_where_a_kubelet_may_use_it(
    monkeypatch, found, in_kubernetes, has_cri_disabled, chosen
):
    monkeypatch.setattr(role, "commands", SimpleNamespace(which=lambda _: None))
    monkeypatch.setattr(containerd, "has_cri_disabled", lambda: has_cri_disabled)
    run = Run()
    engines = role._chosen(run, found.split(), EngineSettings(), installs_docker=False, in_kubernetes=in_kubernetes)
    assert (engines, bool(run.pending)) == (chosen.split(), has_cri_disabled)


def test_docker_alone_needs_neither_the_cri_engines_nor_the_toml_editor():
    needed = _sources.needed_by(["_engines.role"], with_late_imports=False)
    assert [name for name in needed if ".cri" in name or "toml_text" in name] == []
