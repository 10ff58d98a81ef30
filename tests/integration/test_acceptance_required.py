"""slurm_gpu and upgrade.yml, where the site requires acceptance before a node is resumed. The tests go in order."""

import pytest

from tests.lab import by_hand, dcgm, slurm
from tests.lab.by_hand import DRIVER, drained, loaded
from tests.lab.client import running
from tests.playing import play, tasks

NEW = "595.112.07"
AWAITED = "new gpufleet join: it awaits acceptance: "
FAULT = {"memory": {"0": "Fail"}}
FAILED = "dcgm failed: memory on GPU 0: Fail. A planted fault on GPU 0"
REQUIRED = {"slurm_gpu_require_acceptance": True, "gpu_upgrade_require_acceptance": True}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(("old", "new"), "l4+slurm+with-slurm+with-driver")
    with running("acceptance-required", head="none+with-slurm", **nodes) as lab:
        for name in nodes:
            by_hand.driver(lab[name])
            dcgm.install(lab[name])
        by_hand.cluster(lab["head"], [lab["old"]])
        lab["new"].write("/etc/slurm/site-prolog", slurm.SITE_PROLOG)
        lab["new"].sh("chmod +x /etc/slurm/site-prolog; systemctl enable -q --no-reload munge slurmd")
        folder = tmp_path_factory.mktemp("required")
        asked = {"gpufleet_doctor_directory": "", "nvidia_driver_package_version": NEW, "gpu_upgrade_timeout": 1}
        lab.groups = slurm.inventory(folder, "head", nodes, **REQUIRED, **asked)
        yield lab


def admit(lab, *arguments, **variables):
    steps = [{"import_role": {"name": "gpufleet.core.slurm_gpu"}}]
    return tasks(lab.inventory, "all", steps, *lab.groups, *arguments, variables=variables).ok()


def run(lab, playbook, node, **variables):
    return play(lab.inventory, f"playbooks/{playbook}.yml", *lab.groups, "--limit", node, variables=variables)


def test_a_new_node_awaits_its_acceptance(lab):
    assert "Run accept.yml until the node passes" in " ".join(admit(lab).listed("pending"))
    assert drained(lab["head"]) == f"{AWAITED}it has not been tested"


def test_one_that_has_failed_is_not_admitted_even_where_none_is_required(lab):
    dcgm.behave(lab["new"], statuses=FAULT)
    assert FAILED in run(lab, "accept", "new").failure
    assert drained(lab["head"]) == AWAITED + FAILED
    admit(lab, "--limit", "new", slurm_gpu_require_acceptance=False)
    assert drained(lab["head"]) == AWAITED + FAILED


def test_a_pass_puts_it_into_service(lab):
    dcgm.behave(lab["new"])
    run(lab, "accept", "new").ok()
    assert lab["head"].sh("sinfo -h -N -n new -o %t") == "idle"


def test_an_upgrade_whose_driver_fails_the_tests_goes_back_and_is_tested_again(lab):
    dcgm.behave(lab["old"], fails_on=NEW)
    played = run(lab, "upgrade", "old")
    assert f"Acceptance: {FAILED}. The node has its earlier versions." in played.failure
    assert (played.status, loaded(lab["old"]), drained(lab["head"])) == (2, DRIVER, "")
    assert dcgm.diagnostics(lab["old"]) == ["diag -r 2 -j"] * 2


def test_a_node_that_fails_with_both_drivers_stays_drained_until_it_passes(lab):
    dcgm.behave(lab["old"], statuses=FAULT)
    assert "The node stays drained." in run(lab, "upgrade", "old", gpu_upgrade_clear_failure=True).failure
    assert drained(lab["head"]).startswith("old gpufleet upgrade: failed, and so did going back. Acceptance: dcgm")
    assert "An upgrade has begun here" in run(lab, "accept", "old").failure

    dcgm.behave(lab["old"])
    dcgm.diagnostics(lab["old"])
    run(lab, "upgrade", "old", gpu_upgrade_clear_failure=True, gpu_upgrade_require_acceptance=False).ok()
    assert (loaded(lab["old"]), drained(lab["head"]), dcgm.diagnostics(lab["old"])) == (NEW, "", ["diag -r 2 -j"])
