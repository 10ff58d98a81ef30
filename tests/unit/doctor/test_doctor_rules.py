import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import report_rules, report_text
from ansible_collections.gpufleet.core.plugins.module_utils._driver import checks as driver
from ansible_collections.gpufleet.core.plugins.module_utils._driver import kernel_log_text
from ansible_collections.gpufleet.core.plugins.module_utils._health import slurm_health_rules, units_text
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import cdi_text

from tests.lab.client import CHECKOUT
from tests.reports import finding, node_report

LOG = """\
[1.0] NVRM: Xid (PCI:0000:18:00): 48, before the module was loaded again
[2.0] nvidia-nvlink: Nvlink Core is being initialized, major device number 511
[3.0] NVRM: Xid (PCI:0000:2a:00): 13, pid=1, name=a, Graphics Exception
[4.0] NVRM: The NVIDIA GPU 0000:3a:00.0
      NVRM: (PCI ID: 10de:2330) installed in this system has
      NVRM: fallen off the bus and is not responding to commands.
[5.0] NVRM: GPU 0000:5d:00.0: RmInitAdapter failed! (0x62:0x40:2028)
"""
OURS = "gpufleet health: gpus.lost: it is so"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_log_counts_from_the_modules_last_load(ending):
    found = kernel_log_text.parse(LOG.replace("\n", ending))
    assert {address: list(codes) for address, codes in found["xids"].items()} == {"0000:2a:00": ["13"]}
    assert list(found["lost"]) == ["0000:3a:00", "0000:5d:00"]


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
    on_disk = {"signer": signer, "path": "/m", "version": "595.1"}
    bus = {
        "on_disk": on_disk,
        "log": kernel_log_text.parse(line),
        "secure_boot": False,
        "signer_is_trusted": is_trusted,
    }
    assert driver._unloaded_module({"bus": bus}).id == f"module.{found}"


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


@pytest.mark.parametrize(
    ("severity", "state", "reason", "update"),
    [
        ("error", "MIXED", "", ["State=DRAIN", f"Reason={OURS}"]),
        ("error", "DOWN+NOT_RESPONDING", "Not responding [slurm@2026]", ["State=DRAIN", f"Reason={OURS}"]),
        ("error", "IDLE+DRAIN", "gpufleet health: cdi.missing: a", ["State=DRAIN", f"Reason={OURS}"]),
        ("error", "IDLE+DRAIN", f"{OURS} [root@2026]", []),
        ("error", "IDLE+DRAIN", "new disk", []),
        ("warning", "DOWN", OURS, []),
        ("error", "DOWN+DRAIN", "Not responding", []),
        ("warning", "IDLE", "", []),
        ("warning", "IDLE+DRAIN", OURS, ["State=RESUME"]),
        ("warning", "IDLE+DRAIN", "new disk", []),
        ("warning", "MIXED+NOT_RESPONDING", OURS, []),
        ("warning", "IDLE+DRAIN+REBOOT_REQUESTED", OURS, []),
    ],
)
def test_draining_and_resuming(severity, state, reason, update):
    found = node_report(finding("gpus.lost", severity))
    assert slurm_health_rules.update(found, {"State": state, "Reason": reason}) == update


def test_a_check_that_was_not_made_resumes_nothing():
    found = {**node_report(), "unchecked": [{"check": "gpus", "reason": "it needs root"}]}
    assert slurm_health_rules.update(found, {"State": "IDLE+DRAIN", "Reason": OURS}) == []


def test_what_only_containers_meet_drains_at_the_gate_alone_and_is_resumed_once_it_is_gone():
    found, idle = node_report(finding("engines.down", "error")), {"State": "IDLE"}
    assert slurm_health_rules.update(found, idle) == []
    state, reason = slurm_health_rules.update(found, idle, for_any_error=True)
    drained = {"State": "IDLE+DRAIN", "Reason": reason.removeprefix("Reason=")}
    assert (state, slurm_health_rules.update(found, drained)) == ("State=DRAIN", [])
    assert slurm_health_rules.update(node_report(finding("engines.unreadable", "warning")), drained) == []
    assert slurm_health_rules.update(node_report(), drained) == ["State=RESUME"]


@pytest.mark.parametrize(("driver", "warning"), [(None, "unused"), ("nouveau", "unused"), ("pci-stub", "passthrough")])
def test_a_card_that_is_left_unused_is_no_error(driver, warning):
    working = {**node_report()["gpus"][0], "generation": "hopper"}
    seen = {
        "bus": {"gpus": [working, {**working, "generation": "kepler", "kernel_driver": driver}]},
        "expected_gpus": 1,
    }
    found = report_rules.build(seen, {}, ["pci"], ())
    assert (found["usable"], [one["id"] for one in found["findings"]]) == (True, [f"pci.{warning}"])


def test_every_finding_can_be_ignored_and_is_documented():
    sources = "".join(path.read_text() for path in Path(report_rules.__file__).parents[1].glob("*/*checks.py"))
    written = set(re.findall(r'Finding\(\s*"(\w+\.\w+)"', sources))
    assert len(written) > 50
    assert written <= report_rules.IDS
    rows = (CHECKOUT / "docs/doctor.md").read_text().splitlines()
    for check, fault in (one.split(".") for one in report_rules.IDS if not one.endswith(("hung", "unreadable"))):
        assert [row for row in rows if row.startswith("| ") and f"`{check}`" in row and f"`{fault}`" in row], fault


def test_a_version_cannot_break_out_of_its_label():
    text = report_text.metrics(node_report(driver='1"} 1\nx\\'), 5.5)
    assert 'gpufleet_version_info{part="driver",version="1\\"} 1\\nx\\\\"} 1\n' in text
    assert text.endswith("gpufleet_checked_timestamp_seconds 5\n")


@pytest.mark.parametrize("kind", ["hung", "unreadable"])
def test_an_unreadable_bus_is_not_a_node_without_gpus(kind):
    found = report_rules.build({}, {"bus": report_rules.Trouble(kind, "no answer")}, report_rules.CHECKS, ())
    assert (found["status"], found["usable"], found["findings"][0]["id"]) == ("error", False, f"pci.{kind}")
    assert set(found["checks"].values()) == {"error", "unchecked"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"ignore": ["gpus.losst"]}, "no check"),
        ({"metrics_file": "/a b.prom"}, "no spaces"),
        ({"interval": -1}, "0 or"),
    ],
)
def test_wrong_options_never_reach_a_unit(change, complaint):
    options = {"ignore": [], "gate_timeout": 1, "interval": 1, "gpus": 0, "metrics_file": ""}
    with pytest.raises(GpufleetError, match=complaint):
        units_text.options_text({**options, **change}, True)


@pytest.mark.parametrize(
    ("driver", "is_old", "majors"), [("570.1", 0, [12]), ("580.1", 0, [13]), ("580.1", 1, [13, 12])]
)
def test_dcgm_follows_the_driver(driver, is_old, majors):
    assert units_text.dcgm_packages(driver, is_old)[0] == [f"datacenter-gpu-manager-4-cuda{n}" for n in majors]
