"""The health check's decisions, and its units' options."""

from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import catalogue
from ansible_collections.gpufleet.core.plugins.module_utils._health import role, slurm_health_rules, units_text
from ansible_collections.gpufleet.core.plugins.module_utils._health.settings import HealthSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings

from tests.reports import finding, node_report

OURS = "gpufleet health: gpus.lost: it is so"


def update_for(report, node):
    return slurm_health_rules.update(report, catalogue.draining_errors(report), node)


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
    assert update_for(found, {"State": state, "Reason": reason}) == update


def test_a_check_that_was_not_made_resumes_nothing():
    found = {**node_report(), "unchecked": [{"check": "gpus", "reason": "it needs root"}]}
    assert update_for(found, {"State": "IDLE+DRAIN", "Reason": OURS}) == []


def test_what_only_containers_meet_drains_at_the_gate_alone_and_is_resumed_once_it_is_gone():
    found, idle = node_report(finding("engines.down", "error")), {"State": "IDLE"}
    assert update_for(found, idle) == []
    state, reason = slurm_health_rules.update(found, found["findings"], idle)
    drained = {"State": "IDLE+DRAIN", "Reason": reason.removeprefix("Reason=")}
    assert (state, update_for(found, drained)) == ("State=DRAIN", [])
    assert update_for(node_report(finding("engines.unreadable", "warning")), drained) == []
    assert update_for(node_report(), drained) == ["State=RESUME"]


@pytest.mark.parametrize(
    ("ignore", "settings", "complaint"),
    [
        (["gpus.losst"], HealthSettings(), "no check"),
        ([], HealthSettings(metrics_file="/a b.prom"), "no spaces"),
        ([], HealthSettings(interval=-1), "0 or"),
    ],
)
def test_wrong_options_never_reach_a_unit(ignore, settings, complaint):
    with pytest.raises(GpufleetError, match=complaint):
        role.ensure(Run(check_mode=True), Mock(settings=SharedSettings()), settings, ignore)


@pytest.mark.parametrize(
    ("driver", "is_old", "majors"), [("570.1", 0, [12]), ("580.1", 0, [13]), ("580.1", 1, [13, 12])]
)
def test_dcgm_follows_the_driver(driver, is_old, majors):
    assert units_text.dcgm_packages(driver, has_gpu_before_turing=is_old)[0] == [
        f"datacenter-gpu-manager-4-cuda{n}" for n in majors
    ]
