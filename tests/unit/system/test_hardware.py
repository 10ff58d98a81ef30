import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._system import gpu_rules, hardware


def put(root, path, content):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("ids", "name"),
    [
        ("102d", "kepler"),
        ("13f2", "maxwell"),
        ("15f8", "pascal"),
        ("1db1", "volta"),
        ("1eb8", "turing"),
        ("20b0 2236", "ampere"),
        ("2330 2335", "hopper"),
        ("27b8", "ada"),
        ("2901 3182", "blackwell"),
        ("4000", "unknown"),
    ],
)
def test_generation(ids, name):
    assert {gpu_rules.generation(device_id) for device_id in ids.split()} == {name}


def test_only_gpus_count_as_gpus(tmp_path):
    devices = {
        "01:00.0": "10de 2236 030000",
        "01:00.1": "10de 228b 040300",
        "02:00.0": "10de 22a3 068000",
        "03:00.0": "1a03 2000 030000",
    }
    for address, values in devices.items():
        for name, value in zip(("vendor", "device", "class", "numa_node"), [*(f"0x{v}" for v in values.split()), "-1"]):
            put(tmp_path, f"sys/bus/pci/devices/0000:{address}/{name}", f"{value}\n")
    found = hardware.nvidia_devices(str(tmp_path))
    assert [(gpu["bus_id"], gpu["numa_node"]) for gpu in gpu_rules.gpus(found, [])] == [("0000:01:00.0", None)]
    assert gpu_rules.nvswitches(found) == ["0000:02:00.0"]


@pytest.mark.parametrize(
    ("banner", "version", "modules"),
    [
        ("NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build", "580.178.04", "open"),
        ("NVIDIA UNIX x86_64 Kernel Module  565.77  Wed Nov 27", "565.77", "proprietary"),
    ],
)
def test_the_loaded_module(tmp_path, banner, version, modules):
    put(tmp_path, "proc/driver/nvidia/version", f"NVRM version: {banner}\nGCC version:  gcc version 12.2.0\n")
    assert hardware.loaded_module(str(tmp_path)) == {"version": version, "modules": modules}


@pytest.mark.parametrize(
    ("path", "content", "state"),
    [
        ("efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\x06\0\0\0\x01", True),
        ("efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\x06\0\0\0\0", False),
        ("efi/systab", b"", None),
        ("acpi/tables", b"", False),
    ],
)
def test_secure_boot(tmp_path, path, content, state):
    put(tmp_path, f"sys/firmware/{path}", content)
    assert hardware.secure_boot(str(tmp_path)) is state
