import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._registry import registry_rules


def test_images_keep_their_names_without_their_registry():
    digest = f"sha256:{'0' * 64}"
    found = registry_rules.images(["ubuntu", "docker://nvcr.io/nvidia/a:1", f"h:1/b@{digest}", f"h.org/c:2@{digest}"])
    assert [image.local for image in found] == ["ubuntu:latest", "nvidia/a:1", f"b@{digest}", "c:2"]
    assert [image.source() for image in found[::3]] == ["docker.io/ubuntu:latest", f"h.org/c@{digest}"]
    for wrong in (["--help"], ["a.io/b", "c.io/b"]):
        with pytest.raises(GpufleetError, match="image_registry_images"):
            registry_rules.images(wrong)
