"""The page on accepting hardware, on two nodes that are new to Slurm. In order."""

import pytest
import yaml

from tests import guides, packaging, readers
from tests.lab import by_hand, dcgm, perftest, rdma
from tests.lab.client import running
from tests.lab.slurm import start_job, wait_until_idle

NODES = ("gpu01", "gpu02")
PAGE = guides.Page("accept.md")
INSTALL, PREVIEW, ACCEPT, PAIRS = PAGE.commands
(PASSED,) = PAGE.samples


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nodes = dict.fromkeys(NODES, "l4+slurm+with-slurm+with-driver")
    with running("guide-accept", head="none+with-slurm", **nodes) as lab:
        for name in NODES:
            by_hand.driver(lab[name])
            rdma.add_rails(lab[name])
            perftest.install(lab[name])
            lab[name].sh("systemctl enable -q --no-reload munge slurmd")  # the roles leave a disabled one stopped
        lab.checkout = packaging.clone(tmp_path_factory.mktemp("checkout"))
        readers.settle_in(lab, lab.checkout, **yaml.safe_load(PAGE.quoted("slurm_gpu_require_acceptance: true")))
        example = (lab.checkout / "examples/inventories/slurm.yml").read_text()
        (lab.checkout / "hosts.yml").write_text(example.replace("expected_gpus: 8", "expected_gpus: 2"))
        type_in(lab, "ansible-playbook -i hosts.yml site.yml").ok()
        yield lab


def type_in(lab, command):
    return readers.type_in(command, lab.checkout)


def drained(lab):
    return dict(line.split(" ", 1) for line in lab["head"].sh("sinfo -R -h -N -o '%n %E'").splitlines())


def test_dcgm_is_installed_and_the_new_nodes_stay_drained(lab):
    played = type_in(lab, INSTALL)
    for name in NODES:
        dcgm.install(lab[name])  # the lab's packages have the service, and no dcgmi
    played.ok()
    assert [lab[name].sh("systemctl is-active nvidia-dcgm") for name in NODES] == ["active", "active"]
    assert ["awaits acceptance" in drained(lab)[name] for name in NODES] == [True, True]


def test_the_preview_tests_nothing(lab):
    before = drained(lab)
    assert "dcgmi diag -r 2" in " ".join(type_in(lab, PREVIEW).ok().listed("actions"))
    assert (drained(lab), [dcgm.diagnostics(lab[name]) for name in NODES]) == (before, [[], []])


def test_a_node_that_fails_stays_drained_and_sinfo_names_the_test(lab):
    dcgm.behave(lab["gpu02"], statuses={"memory": {"0": "Fail"}})
    played = type_in(lab, ACCEPT)
    dcgm.behave(lab["gpu02"])
    assert (played.status, list(drained(lab))) == (2, ["gpu02"])
    assert "dcgm failed: memory on GPU 0" in drained(lab)["gpu02"]
    assert "A planted fault" in (lab.checkout / "gpufleet-report/doctor.html").read_text()


def test_after_the_repair_both_pass(lab):
    guides.assert_shown(PASSED, type_in(lab, ACCEPT).ok().output)
    assert drained(lab) == {}


def test_a_busy_node_is_named_and_tested_after_a_drain_by_hand(lab):
    job = start_job(lab["head"], "-w", "gpu01", "-o", "/dev/null")
    played, after_the_preview = type_in(lab, PREVIEW), drained(lab)
    lab["head"].sh(f"scontrol update NodeName=gpu01 State=DRAIN Reason=mine; scancel {job}")
    wait_until_idle(lab["head"])
    remedy = PAGE.quoted("-e gpufleet_accept_resume_drained=true")
    type_in(lab, f"{ACCEPT.strip()} {remedy}").ok()
    assert (after_the_preview, drained(lab)) == ({}, {})
    assert PAGE.quoted("The node is busy with …").replace("…", f"job {job}") in played.of("gpu01").failure


def test_a_rail_below_the_floor_is_undecided_between_two_nodes(lab):
    perftest.behave(lab["gpu02"], write_speeds={"mlx5_0": 340, "mlx5_1": 340})
    played = type_in(lab, PAIRS)
    perftest.behave(lab["gpu02"])
    assert PAGE.quoted("… is undecided").replace("…", "pair:rails") in played.failure
    assert list(drained(lab)) == list(NODES)


def test_good_rails_pass(lab):
    assert "pair:rails" in type_in(lab, PAIRS).ok().output.partition("Fleet summary")[2]
    assert drained(lab) == {}
