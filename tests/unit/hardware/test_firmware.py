import pytest

from tests.machines import alike, machine, report, verdicts

OFF = {"ecc": False, "ecc_by_default": True}


@pytest.mark.parametrize(
    ("changes", "declared", "warns"),
    [
        (OFF, [], True),
        (OFF, [{"ecc": True}], True),
        (OFF, [{"ecc": False, "gpus": [1]}], True),
        (OFF, [{"ecc": False}, {"ecc": True, "gpus": ["0"]}], True),
        ({"ecc": False}, [], True),
        (OFF, [{"ecc": False}, {"power_limit": 300}], False),
        (OFF, [{"ecc": False, "gpus": ["gpu-0"]}], False),
        (OFF, [{"ecc": False, "gpus": 0}], False),
        (OFF, None, False),
        ({"ecc": None}, [], False),
        ({"ecc": False, "ecc_by_default": False}, [], False),
        ({"ecc": False, "brand": "nvidiartx"}, [], False),
        (OFF | {"brand": "vcs"}, [], False),
    ],
)
def test_ecc_that_is_off(changes, declared, warns):
    expected = [("firmware.ecc_off", "warning", [0])] if warns else []
    assert verdicts("firmware", machine(alike(2, changes), declared=declared)) == expected


def test_ecc_that_awaits_a_reboot_needs_no_setting():
    (one,) = report("firmware", machine(alike(2, OFF | {"ecc_after_reset": True})))["findings"]
    assert one["fix"] == "Once the node is idle, reboot it."


@pytest.mark.parametrize(
    ("gpus", "odd"),
    [
        (alike(8, {"vbios_version": "96.02"}), [0]),
        (alike(2, {"vbios_version": "96.02"}), [0, 1]),
        (alike(8), None),
        (alike(3, {"vbios_version": None}), None),
        (alike(3, {"vbios_version": "95.01", "model": "L4"}), None),
        (alike(3, {"vbios_version": "95.01"}, brand="geforce"), None),
    ],
)
def test_a_vbios_unlike_its_siblings(gpus, odd):
    assert verdicts("firmware", machine(gpus)) == ([("firmware.vbios", "warning", odd)] if odd else [])


def test_a_corrupt_inforom():
    seen = machine(alike(2, {}, {"inforom_is_corrupt": True}))
    assert verdicts("firmware", seen) == [("firmware.inforom", "warning", [1])]
