import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import files
from ansible_collections.gpufleet.core.plugins.module_utils._image import identity
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons
from ansible_collections.gpufleet.core.plugins.plugin_utils import _image_settings

from tests.editing import write
from tests.lab.client import CHECKOUT
from tests.playing import local_tasks

FIRST_MANIFEST = {"format": 1, "gpu": "l4", "kernel": "6.1", "driver": {"version": "595.71.05"}, "packages": {"a": "1"}}


@pytest.mark.parametrize(
    ("text", "is_one_nodes"),
    [
        ("AutoDetect=off\r\nnodename=a NAME=gpu File=/dev/nvidia0\r\nNodeName=a Name=gpu File=/dev/nvidia1\r\n", True),
        ("NodeName=a[1-2] Name=gpu File=/dev/nvidia0", False),
        ("NodeName=a Name=gpu File=/dev/nvidia0\nNodeName=b Name=gpu File=/dev/nvidia0", False),
        ("Name=gpu File=/dev/nvidia0", False),
        ("AutoDetect=nvml", False),
    ],
)
def test_only_one_nodes_gres_conf_is_an_identity(tmp_path, monkeypatch, text, is_one_nodes):
    monkeypatch.setattr(daemons, "config_path", lambda _: str(tmp_path / "slurm.conf"))
    write(tmp_path / "gres.conf", text)
    assert bool(identity._gres_of_one_node()) == is_one_nodes


def test_a_lock_is_not_awaited_under_another_name(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LOCK_SECONDS", 0)
    (tmp_path / "link").symlink_to(tmp_path)
    with files.locked(str(tmp_path / "link")), files.locked(str(tmp_path)):
        assert len(files._held) == 1


def test_the_manifests_settings_hold_no_secret_and_no_default():
    given = {"nvidia_driver_branch": 580, "nvidia_driver_hold": True, "gpufleet_proxy": "http://proxy"}
    given |= {"apptainer_ngc_api_key": "hunter2", "nvidia_driver_repo_url": "https://me:hunter2@mirror/cuda"}
    assert _image_settings.stated(given.get) == {
        "settings": {"nvidia_driver_branch": 580},
        "withheld": ["apptainer_ngc_api_key", "nvidia_driver_repo_url"],
    }


@pytest.mark.parametrize(
    ("added", "complaint"),
    [
        ({}, ""),
        ({"settings": {"ansible_connection": "local"}}, "ansible_connection is no setting of an image"),
        ({"withheld": ["apptainer_logins"]}, "lacks the value of apptainer_logins"),
        ({"packages": {"a": 1}}, "not in format 1"),
    ],
)
def test_a_manifest_of_the_first_release_is_read_and_a_wrong_one_is_refused(tmp_path, added, complaint):
    path = write(tmp_path / "image.json", json.dumps(FIRST_MANIFEST | added))
    step = {"gpufleet.core._step": {"name": "image.read_manifest"}, "vars": {"gpufleet_image_manifest": str(path)}}
    played = local_tasks([step])
    assert complaint in played.failure if complaint else played.results[0]["settings"] == {"gpufleet_image_gpu": "l4"}


@pytest.mark.parametrize(
    ("variables", "roles"),
    [
        ({"gpufleet_image_gpu": "l4"}, ["gpu_config", "gpu_health"]),
        ({"gpufleet_image_gpu": "DGX-H100", "gpufleet_health": "no"}, ["dgx_image", "gpu_config"]),
        ({"gpufleet_image_dgx": True, "nvidia_driver_package_state": "absent"}, []),
    ],
)
def test_an_image_gets_the_roles_that_its_variables_choose(variables, roles):
    step = {"gpufleet.core._step": {"name": "image.choose_roles"}, "vars": variables}
    assert local_tasks([step]).ok().results[0]["roles"] == roles


def test_a_repeated_build_gets_the_manifests_pins_and_refuses_another_version(tmp_path):
    path = write(tmp_path / "image.json", json.dumps(FIRST_MANIFEST | {"settings": {"nvidia_driver_branch": 595}}))
    steps = [
        {
            "import_tasks": str(CHECKOUT / "roles/_image/tasks/repeat.yml"),
            "vars": {"gpufleet_image_manifest": str(path)},
        },
        {"assert": {"that": ["__gpufleet_image_pins.kernel == '6.1'", "nvidia_driver_branch | int == 595"]}},
    ]
    local_tasks(steps).ok()
    assert (
        "takes nvidia_driver_branch from the manifest" in local_tasks(steps, "-e", "nvidia_driver_branch=610").failure
    )
