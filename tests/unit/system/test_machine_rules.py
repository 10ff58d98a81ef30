import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._system import machine_rules


def test_the_first_kernel_of_a_rhel_release_is_older_than_its_updates():
    first, update = "4.18.0-553.el8_10.x86_64", "4.18.0-553.8.1.el8_10.x86_64"
    assert machine_rules.next_kernel(first, [first, update], None, uses_apt=False) == update


@pytest.mark.parametrize(
    ("device", "subsystem", "is_virtual"),
    [
        ("20b5", "1591", True),
        ("2330", "187a", True),
        ("27b8", "1733", True),
        ("2330", "16c1", False),
        ("20b5", "1533", False),
        ("2330", "", False),
    ],
)
def test_a_vgpu_is_told_by_its_subsystem(device, subsystem, is_virtual):
    assert bool(machine_rules.Machine([machine_rules.Gpu(device, "here", subsystem)], "6.8").virtual_gpus) is is_virtual
