"""Reading the lock, and what outranks it."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.plugin_utils import _pins

from tests.editing import write
from tests.playing import local_tasks

LOCK = """\
# ours
gpufleet_lock:
  driver: "595.71.05"
  toolkit: 1.20.2
  groups:
    volta:
      driver: "550.163.01"
  hosts:
    h3:
      toolkit: ""
    retired:
      driver: "535"
  format: 1
"""


def refusal(step):
    with pytest.raises(GpufleetError) as raised:
        _pins.of_host(step)
    return str(raised.value)


@pytest.mark.parametrize(
    ("host", "variables", "driver", "toolkit", "locked"),
    [
        ("h1", {}, "595.71.05", "1.20.2", {"driver", "toolkit"}),
        ("v1", {}, "550.163.01", "1.20.2", {"driver", "toolkit"}),
        ("h3", {}, "595.71.05", "", {"driver"}),
        ("h3", {"nvidia_driver_branch": 595}, "595.71.05", "", {"driver"}),
        ("h3", {"nvidia_driver_branch": 580}, "580", "", set()),
        ("h3", {"nvidia_driver_rhel_branch": 580}, "580", "", set()),
        ("h3", {"nvidia_driver_ubuntu_branch": 580}, "595.71.05", "", {"driver"}),
        ("h3", {"nvidia_driver_package_version": "3:595.45.04-1.el9"}, "595.45.04", "", set()),
        ("h3", {"nvidia_driver_package_state": "latest"}, "", "", set()),
        ("h1", {"nvidia_container_toolkit_version": "1.19.1"}, "595.71.05", "1.19.1", {"driver"}),
        ("h1", {"nvidia_container_toolkit_version": "latest"}, "595.71.05", "", {"driver"}),
        ("h1", {"gpufleet_lock": {"format": 1, "driver": "610"}}, "610", "", {"driver"}),
    ],
)
def test_a_hosts_pins(step, path, host, variables, driver, toolkit, locked):
    write(path, LOCK)
    (one := step(host, **variables)).notes.family = "el"
    pins = _pins.of_host(one)
    assert (pins.driver, pins.toolkit, pins.locked) == (driver, toolkit, locked)


def test_the_origin_is_the_file_or_the_variable(step, path):
    assert _pins.of_host(step()) == _pins.Pins()
    write(path, LOCK)
    pins = _pins.of_host(step(nvidia_driver_branch=580))
    assert (pins.driver_origin, pins.toolkit_origin) == ("nvidia_driver_branch", str(path))


@pytest.mark.parametrize("text", ["\ufeff" + LOCK, LOCK.replace("\n", "\r\n"), LOCK.rstrip()])
def test_a_file_from_another_editor_is_read(step, path, text):
    path.parent.mkdir(parents=True)
    path.write_bytes(text.encode())
    assert _pins.of_host(step("v1")).driver == "550.163.01"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("format: 1", "format: 2", "its format is 2"),
        ("  toolkit: 1.20.2", "  tolkit: 1.20.2", "has the key tolkit"),
        ("  toolkit: 1.20.2", "  toolkit: 1.20", "as the number 1.2, so it needs quotes"),
        ("  toolkit: 1.20.2", "  toolkit: latest", "gpufleet_lock.toolkit is 'latest'"),
        ("  toolkit: 1.20.2", "  toolkit:", "gpufleet_lock.toolkit is without a value"),
        ('"550.163.01"', "570.10", "groups.volta.driver as the number 570.1"),
        ('"550.163.01"', '"550; reboot"', "must be a version"),
        ("    volta:", "    vota:", "the inventory has no group vota"),
        ('      driver: "550.163.01"\n', "", "groups.volta must have"),
        ("  format: 1\n", "  format: 1\ndriver: '610'\n", "driver stands beside gpufleet_lock"),
        ("gpufleet_lock:", "gpufleet_locks:", "does not set gpufleet_lock"),
        ("  groups:", "\tgroups:", "cannot be read as YAML"),
    ],
)
def test_a_damaged_lock_is_refused_by_name(step, path, old, new, fault):
    write(path, LOCK.replace(old, new))
    said = refusal(step(nvidia_driver_package_version="595.45.04"))
    assert (said.startswith(f"{path}: "), fault in said) == (True, True), said


def test_a_file_that_is_cut_anywhere_is_refused(step, path):
    for end in range(len(LOCK) - 1):
        write(path, LOCK[:end])
        assert refusal(step()).startswith(f"{path}: ")


def test_a_named_file_is_required_and_read_wherever_it_is(step, path, tmp_path):
    write(path, LOCK)
    named = tmp_path / "elsewhere.yml"
    assert refusal(step(gpufleet_lock_file=str(named))).startswith(f"{named}: no such file")
    write(named, LOCK.replace("595.71.05", "610.43.02"))
    assert _pins.of_host(step(gpufleet_lock_file=str(named))).driver == "610.43.02"


def test_the_inner_of_two_groups_counts_and_an_overlap_is_refused(step, path):
    write(path, LOCK.replace("  hosts:", "    all: {driver: '580'}\n    rack1: {driver: '610'}\n  hosts:"))
    assert [_pins.of_host(step(host)).driver for host in ("h1", "h2", "v2")] == ["610", "580", "550.163.01"]
    assert refusal(step("v1")).startswith(f"{path}: this host is in the groups volta and rack1")


def test_an_image_needs_no_inventory_with_the_locks_groups(step, path):
    write(path, LOCK)
    groups = {"all": ["image"], "gpufleet_images": ["image"]}
    assert _pins.of_host(step("image", groups=groups, group_names=["gpufleet_images"])).driver == "595.71.05"


def test_a_lock_among_the_extra_variables_is_named_too(tmp_path):
    file = write(tmp_path / "mine.yml", LOCK.replace("format: 1", "format: 7"))
    played = local_tasks([{"gpufleet.core._step": {"name": "lock.check"}}], "-e", f"@{file}")
    assert played.failure.startswith(f"{file}: its format is 7")
