import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._image import root_directory, root_ssh_keys


def test_the_reference_images_links_stay_inside_it(tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/id").write_text("a")
    (tmp_path / "keys/passwd").symlink_to("/etc/passwd")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/.ssh").symlink_to("/keys")
    assert root_ssh_keys.pack(str(tmp_path)) == {"id": "YQ=="}


def test_the_build_hosts_root_is_no_image(tmp_path):
    (tmp_path / "link").symlink_to("/")
    with pytest.raises(GpufleetError, match="build host's own root"):
        root_directory.check_enterable(str(tmp_path / "link"))
