import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import shapes
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import (
    catalogue,
    metrics_text,
    report_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._driver import checks as driver
from ansible_collections.gpufleet.core.plugins.module_utils._driver import kernel_log_text
from ansible_collections.gpufleet.core.plugins.module_utils._system.seen_rules import (
    Bus,
    Card,
    Module,
    Request,
    Seen,
)
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import cdi_text

from tests.reports import node_report

LOG = """\
[1.0] NVRM: Xid (PCI:0000:18:00): 48, before the module was loaded again
[2.0] nvidia-nvlink: Nvlink Core is being initialized, major device number 511
[3.0] NVRM: Xid (PCI:0000:2a:00): 13, pid=1, name=a, Graphics Exception
[4.0] NVRM: The NVIDIA GPU 0000:3a:00.0
      NVRM: (PCI ID: 10de:2330) installed in this system has
      NVRM: fallen off the bus and is not responding to commands.
[5.0] NVRM: GPU 0000:5d:00.0: RmInitAdapter failed! (0x62:0x40:2028)
"""


def sources():
    return [path.read_text() for path in Path(catalogue.__file__).parents[1].glob("*/*checks.py")]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_log_counts_from_the_modules_last_load(ending):
    found = kernel_log_text.parse(LOG.replace("\n", ending))
    events = [(event.kind, event.device, event.code) for event in found.events]
    assert events == [("xid", "0000:2a:00.0", 13), ("lost", "0000:3a:00.0", 0), ("lost", "0000:5d:00.0", 0)]


@pytest.mark.parametrize(
    ("line", "signer", "is_trusted", "found"),
    [
        ("Loading of unsigned module is rejected", "", False, "rejected"),
        ("Loading of unsigned module is rejected", "DKMS", False, "not_loaded"),
        ("Loading of module with unavailable key is rejected", "DKMS", False, "rejected"),
        ("Loading of module with unavailable key is rejected", "Canonical", True, "not_loaded"),
    ],
)
def test_a_rejection_in_the_log_has_to_fit_the_drivers_module(line, signer, is_trusted, found):
    log = kernel_log_text.parse(line)
    bus = Bus([], [], "6.12", log=log, secure_boot=False, signer_is_trusted=is_trusted)
    assert driver._unloaded_module(bus, Module("595.1", "open", "/m", signer)).id == f"module.{found}"


@pytest.mark.parametrize(
    "text",
    [
        "containerEdits:\n deviceNodes:\n  - path: /dev/nvidia-uvm\n    major: 510\n  - path: /dev/nvidiactl\n",
        "containerEdits:\r\n deviceNodes:\r\n - major: 510\r\n   path: /dev/nvidia-uvm\r\n - path: /dev/nvidiactl\r\n",
        '{"containerEdits": {"deviceNodes": [{"path": "/dev/nvidia-uvm", "major": 510}, {"path": "/dev/nvidiactl"}]}}',
    ],
)
def test_a_major_belongs_to_its_own_device(text):
    assert cdi_text.parse(text).majors == {"/dev/nvidia-uvm": 510}


@pytest.mark.parametrize(("driver", "warning"), [(None, "unused"), ("nouveau", "unused"), ("pci-stub", "passthrough")])
def test_a_card_that_is_left_unused_is_no_error(driver, warning):
    cards = [Card("0000:18:00.0", "2330", "hopper", "nvidia"), Card("0000:2a:00.0", "128b", "kepler", driver)]
    found = report_rules.build("gpu1", Seen(Request(gpus=1), Bus(cards, [], "6.12")), {}, [catalogue.CHECKS["pci"]])
    assert (found["usable"], [one["id"] for one in found["findings"]]) == (True, [f"pci.{warning}"])


def test_every_finding_can_be_ignored():
    written = set(re.findall(r'Finding\(\s*"(\w+\.\w+)"', "".join(sources())))
    assert len(written) > 50
    assert written <= catalogue.IDS


def test_a_version_cannot_break_out_of_its_label():
    text = metrics_text.metrics(node_report(driver='1"} 1\nx\\'), 5.5)
    assert 'gpufleet_version_info{part="driver",version="1\\"} 1\\nx\\\\"} 1\n' in text
    assert text.endswith("gpufleet_checked_timestamp_seconds 5\n")


@pytest.mark.parametrize("kind", ["hung", "unreadable"])
def test_an_unreadable_bus_is_not_a_node_without_gpus(kind):
    troubles = {driver.BUS: report_rules.Trouble(report_rules.TroubleKind(kind), "no answer")}
    found = report_rules.build("gpu1", Seen(Request()), troubles, list(catalogue.CHECKS.values()))
    assert (found["status"], found["usable"], found["findings"][0]["id"]) == ("error", False, f"pci.{kind}")
    assert set(found["checks"].values()) == {"error", "unchecked"}


FIRST_CHECKS = (
    "pci module versions gpus devices fabric toolkit cdi engines cgroups sources slurm cuda container".split()
)


def test_the_checks_that_serve_each_purpose():
    """A later check has a test of its own for that."""

    def of_the_first(names):
        return tuple(name for name in names if name in FIRST_CHECKS)

    driver = ("pci", "module", "versions", "gpus", "devices")
    assert of_the_first(catalogue.OF_THE_DRIVER) == driver
    assert of_the_first(catalogue.NEVER_EXCUSED) == (*driver, "fabric")
    assert of_the_first(catalogue.AT_THE_GATE) == (*driver, "fabric", "toolkit", "cdi", "engines", "cgroups")
    assert of_the_first(catalogue.ENDING_A_POLL) == ("pci", "module", "versions")
    assert of_the_first(catalogue.BEFORE_GPU_SETTINGS) == ("pci", "module", "versions", "devices")
    assert of_the_first(catalogue.AFTER_MIG_CHANGE) == ("pci", "module", "gpus", "slurm")


@pytest.mark.parametrize("name", catalogue.CHECKS)
def test_a_record_is_whole(name):
    check, names = catalogue.CHECKS[name], list(catalogue.CHECKS)
    assert set(check.causes) <= set(names[: names.index(name)])
    assert {f"{name}.{fault}" for fault in (*check.blocks_if_ignored, *check.left_by_late_driver)} <= catalogue.IDS
    for probe in check.probes:
        assert shapes.types_of(probe.look)["return"] is probe.answer_type
        assert shapes.types_of(probe.answer_type)


def test_every_file_of_checks_is_in_the_catalogue():
    written = [name for text in sources() for name in re.findall(r'\b(?:Check|_check)\(\s*"(\w+)"', text)]
    assert sorted(written) == sorted(catalogue.CHECKS)
