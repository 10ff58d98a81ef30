"""A node's and a partner's way through the tests in pairs, on the simulated node."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance import child, course, progress, proof, state
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance.pairs import means, partner, round_state, rounds
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance.pairs.bout_rules import Bout
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance.result_rules import Outcome
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain
from ansible_collections.gpufleet.core.plugins.module_utils._system import rdma
from ansible_collections.gpufleet.core.plugins.module_utils._system.rdma_rules import Network, Port, Rail
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import AcceptSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.editing import write

from . import test_guards_course
from .test_guards_course import BOOT, DEFAULTS, OWNER, SHARED, TESTING

site = test_guards_course.site
RAILS, NCCL = AcceptSettings(accept_pairs=["rails"]), AcceptSettings(accept_pairs=["nccl"])
GOOD, SLOW = ([Outcome("pair:rails", status, "rail 3 (mlx5_3)", 1, [])] for status in ("passed", "failed"))
LENT, KEPT = "gpufleet accept: it is lent as a partner", "gpufleet accept: pair:rails failed: rail 3 (mlx5_3)"


@pytest.fixture(autouse=True)
def _round_files(tmp_path, monkeypatch):
    monkeypatch.setattr(round_state, "PATH", str(tmp_path / "accept-round.json"))
    monkeypatch.setattr(round_state, "ORDERS", str(tmp_path / "run/round.json"))


def start_round(name="first"):
    orders = {"id": name, "number": 1, "host": "gpu1", "address": "10.1.0.1", "meeting_seconds": 9}
    rounds.start(run := Run(), SHARED, Situation(), RAILS, orders, [Bout("gpu2", "", 1, True, "k", ["rail 3"], 9, 99)])
    return run.actions


def stops(site):
    return sum(call.startswith("systemctl stop") and state.UNIT.name in call for call in site.node.calls)


def lend():
    partner.look(SHARED, Situation())
    course.take(Run(), SHARED, Situation(), OWNER, is_lent=True)
    return partner.start(Run(), SHARED, Situation())["busy"]


def test_a_node_is_not_resumed_or_admitted_without_its_tests_in_pairs(site):
    assert (site.test(RAILS), progress.wait(0)["awaits_pairs"], site.result()["status"]) == (True, True, "not_run")
    assert "pair:rails is undecided: no playbook has seen it to its end" in proof.lack(RAILS, SHARED, [])
    site.finish(RAILS)
    assert site.reason.startswith("gpufleet accept: pair:rails is undecided")


@pytest.mark.parametrize(("outcomes", "reason"), [(GOOD, ""), (SLOW, KEPT)])
def test_the_verdict_completes_it_once(site, outcomes, reason):
    site.test(RAILS)
    assert rounds.conclude(outcomes) == rounds.conclude(GOOD)
    site.finish(RAILS)
    assert (site.reason, bool(proof.lack(RAILS, SHARED, []))) == (reason, bool(reason))


def test_a_pass_without_them_does_not_count_where_they_are_asked_for(site):
    site.test()
    assert (proof.lack(DEFAULTS, SHARED, []), progress.wait(0)["awaits_pairs"]) == ("", False)
    assert proof.lack(RAILS, SHARED, []).endswith("other tests are asked for")


def test_a_plan_without_them_has_the_digest_that_was_released():
    plan = proof.plan_of(DEFAULTS, SHARED, [])
    assert proof.digest(plan) == "e78fcfc0628af6d12b62fc5570fd6cff3e2b21a5997e5d69b36c64842a9518f2"


def test_a_node_that_fails_alone_has_no_rounds(site):
    site.finds("gpus.lost", "error")
    assert (site.test(RAILS), progress.wait(0)["awaits_pairs"]) == (False, False)
    assert rounds.conclude(GOOD)["acceptance"]["status"] == "failed"


def test_no_pass_is_taken_across_a_restart_or_for_other_tests(site):
    site.test(RAILS)
    with pytest.raises(GpufleetError, match="awaits other tests"):
        rounds.conclude([])
    write(site.node.root / BOOT, "second\n")
    assert site.look(RAILS)["inherits"] == ""
    assert rounds.conclude(GOOD)["acceptance"]["reason"].endswith("the node was restarted in the middle of it")


def test_the_next_run_keeps_the_nodes_own_tests_and_stops_a_round_that_is_left(site):
    site.test(RAILS)
    assert site.look(RAILS)["inherits"] == "ended"
    start_round()
    site.runs(True)
    assert (site.start(RAILS, Run(check_mode=True)), stops(site)) == ("", 0)
    assert (site.start(RAILS), stops(site)) == ("", 1)
    assert (site.loads, site.reason, round_state.load()) == (["dcgmi"], TESTING, None)


def test_a_fault_that_has_brought_the_node_down_is_still_named(site):
    site.test(RAILS)
    write(site.node.root / BOOT, "second\n")
    assert rounds.conclude(SLOW)["acceptance"]["status"] == "failed"


def test_a_round_starts_once_and_never_beside_work(site, monkeypatch):
    assert start_round() == ["test rail 3 with gpu2, in round 1"]
    site.runs(True)
    assert (start_round(), rounds.wait(0, "first")) == ([], {"progress": "waiting for gpu2"})
    with pytest.raises(GpufleetError, match="restarted"):
        rounds.wait(0, "another")
    site.runs(False)
    assert rounds.wait(0, "first")["stopped"].startswith("Its tests were stopped at waiting for gpu2")
    monkeypatch.setattr(drain, "in_the_way", lambda *_, **__: ["job 7"])
    with pytest.raises(GpufleetError, match="job 7"):
        start_round("second")
    assert "job 7" in partner.start(Run(), SHARED, Situation())["busy"]


def test_a_partner_is_given_back_also_by_a_later_run(site):
    assert (lend(), site.reason, lend()) == ("", LENT, "")
    partner.give_back(Run(), SHARED)
    assert (site.flags, state.load(), (site.folder / "lock.json").exists()) == ({"IDLE"}, None, False)


def test_a_dead_runs_loan_is_known_by_its_reason_or_its_lock(site):
    def inherits():
        return partner.look(SHARED, Situation())["inherits"]

    assert (inherits(), lend()) == ("", "")
    site.drain("", ["IDLE"])
    assert inherits() == "lent"
    site.drain(LENT)
    (site.folder / "lock.json").unlink()
    assert inherits() == "lent"


def test_a_round_that_is_left_on_a_partner_is_no_work_and_is_stopped(site, monkeypatch):
    site.test()
    site.finish()
    lend()
    start_round()
    site.runs(True)
    monkeypatch.setattr(drain.work, "on_node", lambda **_: [] if stops(site) else ["the acceptance tests"])
    assert (partner.start(Run(check_mode=True), SHARED, Situation()), stops(site)) == ({"busy": ""}, 0)
    assert (lend(), stops(site)) == ("", 1)


def test_only_a_preview_says_that_a_partner_would_be_given_back(site):
    for run, actions in ((Run(check_mode=True), 1), (Run(), 0)):
        partner.start(run, SHARED, Situation())
        assert ["give it back" in action for action in run.actions] == [True] * actions


def test_no_node_is_lent_in_an_upgrade_or_under_someone_elses_reason(site):
    site.drain("keep it, even though it is lent as a partner")
    with pytest.raises(GpufleetError, match="out of service"):
        lend()
    site.drain("", ["IDLE"])
    write(site.folder / "draining.json", "{}")
    with pytest.raises(GpufleetError, match="An upgrade has begun"):
        partner.look(SHARED, Situation())


def test_a_partner_at_fault_stays_drained_and_is_not_lent_again(site):
    lend()
    assert partner.keep(Run(), SHARED, RAILS, [], SLOW)["acceptance"]["status"] == "failed"
    assert (site.reason, (site.folder / "lock.json").exists()) == (KEPT, False)
    site.drain("", ["IDLE"])
    with pytest.raises(GpufleetError, match="has not passed its own last acceptance"):
        lend()


@pytest.mark.parametrize("reason", ["new cables", TESTING, "gpufleet health: gpus.xid", "gpufleet upgrade: driver"])
def test_only_a_node_in_service_is_lent(site, reason):
    site.drain(reason)
    with pytest.raises(GpufleetError, match=reason):
        lend()


def test_a_busy_node_is_not_lent(site, monkeypatch):
    monkeypatch.setattr(drain.work, "on_node", lambda **_: ["program train"])
    with pytest.raises(GpufleetError, match="busy with program train"):
        lend()
    assert site.flags == {"IDLE"}


@pytest.fixture
def offered(site, monkeypatch):
    site.node.programs |= {"ip", "ib_write_bw", "mpirun", "all_reduce_perf"}
    site.node.answer("^ip -o", "2: eth0    inet 10.1.0.7/24 scope global eth0\n")
    site.endings |= {"test": (0, ""), "mpirun": (0, "mpirun (Open MPI) 5.0.7\n")}
    monkeypatch.setattr(child, "run", lambda argv, seconds, **_: site.load(argv, seconds))
    monkeypatch.setattr(means, "_gpu_models", lambda: ["2330"])

    def offered(settings, *ports):
        monkeypatch.setattr(rdma, "network", lambda _: Network(ports, [Rail(*one) for one in enumerate(ports)]))
        return means.offer(SHARED, settings, "gpu1")["offer"]

    return offered


def test_a_rail_without_a_link_is_left_out_and_a_slower_link_is_of_the_same_kind(offered):
    found = offered(RAILS, Port("mlx5_0", rate=400), Port("mlx5_1", state="DOWN"), Port("mlx5_2", rate=100))
    assert ([part.label for part in found.parts], [part.label for part in found.unlinked]) == (
        ["rail 0 (mlx5_0)", "rail 2 (mlx5_2)"],
        ["rail 1 (mlx5_1)"],
    )
    assert (found.address, found.parts[0].kind) == ("10.1.0.7", found.parts[1].kind)
    assert offered(replace(RAILS, accept_fabric="hall 2"), Port("mlx5_0")).parts[0].fabric != found.parts[0].fabric


def test_what_is_sure_not_to_run_is_refused(site, offered):
    def refused(words, *given):
        with pytest.raises(GpufleetError, match=words):
            offered(*given)

    assert offered(NCCL).parts[0].name == "the all-reduce"
    refused("Name the rails in gpufleet_rails", RAILS)
    refused("none has a link", RAILS, Port("mlx5_0", state="DOWN"))
    refused("mlx5_0:1 has no GID", RAILS, Port("mlx5_0", link_layer="Ethernet"))
    refused("There is no account", replace(NCCL, accept_nccl_user="no such"))
    site.endings["mpirun"] = (0, "HYDRA build details")
    refused("does not name Open MPI: HYDRA", NCCL)
    site.endings["test"] = (1, "")
    refused("nobody may not run", NCCL)
    site.node.programs -= {"ib_write_bw", "mpirun"}
    refused("gpufleet_accept_mpirun", NCCL)
    refused("Install perftest", RAILS, Port("mlx5_0"))
