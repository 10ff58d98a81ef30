"""Which nodes a rollout takes, and what its summary says."""

import random
import time

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.ledger_rules import Failure, Ledger
from ansible_collections.gpufleet.core.plugins.plugin_utils._rollout import closing, planning
from ansible_collections.gpufleet.core.plugins.plugin_utils._rollout.book import Book, Page
from ansible_collections.gpufleet.core.plugins.plugin_utils._rollout.planning import Errand, Standing
from ansible_collections.gpufleet.core.plugins.plugin_utils._summary import report, wording
from ansible_collections.gpufleet.core.plugins.plugin_utils._summary.account import Opening

NOW, HOUR, DAY = 1_800_000_000, 3600, 86400


def node(host, left=0, **more):
    """`left` is the seconds until it is free, or None."""
    busy = {} if left == 0 else {"work": ["job 7"], "free_at": left and NOW + left}
    usual = {"standing": Standing.TO_DO, "is_due": True, "names": [host], "patience": HOUR, "waits": False}
    return Page(host, **usual | {"move": "upgrade driver 1.0 to 2.0", "driver": "1.0", "goal": "2.0"} | busy | more)


def draining(host, left=0, **more):
    return node(host, left, standing=Standing.DRAINING, only_waits=True, is_out=True, **more)


def fleet_of(nodes, limit=1, elsewhere=(), **more):
    out = {one.host for one in nodes if one.standing is Standing.DRAINING}
    return Book(limit=limit, **{"width": limit, **more}, out={*out, *elsewhere})


def played(nodes, limit=1, elsewhere=(), **more):
    """Plays a run in which all goes well, and gives its waves."""
    fleet, found = fleet_of(nodes, limit, elsewhere, **more), []
    most = max(limit, len(fleet.out))
    for name in planning.ROUNDS:
        for wave in planning.waves(name, fleet, nodes, NOW):
            for one, errand in wave:
                one.errand = errand
            chosen = planning.admitted(fleet, [one for one, _ in wave], NOW)
            assert len(fleet.out | {one.host for one in chosen}) <= most
            for one in chosen:
                planning._imagine(fleet, one)
                if one.errand is Errand.DRAIN:
                    one.only_waits = one.is_out = True
            found += [" ".join(f"{one.errand.value}:{one.host}" for one in chosen)] * bool(chosen)
            if name == "canary" and fleet.has_canary:
                break
    return found


@pytest.mark.parametrize(
    ("asked", "batch", "limit"),
    [("", 4, 4), ("", 0, 1), ("3", 8, 3), ("5%", 1, 10), (" 0.1 % ", 1, 1), ("100%", 1, 200)],
)
def test_the_limit(asked, batch, limit):
    assert planning.limit_of(asked, batch, 200) == limit


@pytest.mark.parametrize("asked", ["0", "-1", "0%", "101%", "two", "1.5", "True", "²"])
def test_a_wrong_limit_is_named(asked):
    with pytest.raises(GpufleetError, match="gpu_upgrade_max_unavailable is"):
        planning.limit_of(asked, 1, 200)


def test_one_idle_canary_then_the_idle_in_waves_and_the_soonest_are_left_draining():
    nodes = [node("a", None), node("b", 3 * DAY), node("c", HOUR), *map(node, "defg")]
    assert played(nodes, 2) == ["upgrade:d", "upgrade:e upgrade:f", "upgrade:g", "drain:c drain:b"]


def test_the_batch_narrows_the_waves_and_not_the_draining():
    nodes = [node("a", DAY), node("b", DAY), *map(node, "cde")]
    assert played(nodes, 2, width=1) == ["upgrade:c", "upgrade:d", "upgrade:e", "drain:a drain:b"]


def test_a_run_that_waits_takes_the_soonest_first_and_does_not_drain_for_what_ends_days_later():
    nodes = [node(host, left, waits=True) for host, left in {"a": 6 * DAY, "b": None, "c": 600, "d": 0}.items()]
    assert played(nodes) == ["upgrade:d", "wait:c", "wait:b"]
    assert played([node("a", 6 * DAY, waits=True, patience=None)]) == ["wait:a"]


def test_a_run_that_waits_resumes_what_would_drain_for_days():
    assert played([draining("a", 6 * DAY, waits=True), node("b", waits=True)]) == ["resume:a", "upgrade:b"]


def test_the_last_to_come_free_lends_its_place_to_idle_nodes():
    nodes = [draining("a", DAY), draining("b", 5 * DAY), node("c"), node("d"), node("e", 6 * DAY)]
    assert played(nodes, 2) == ["resume:b", "upgrade:c", "upgrade:d", "drain:b"]


def test_nothing_is_lent_where_a_drained_node_has_come_free_or_nothing_is_idle():
    assert played([node("a"), draining("b", DAY), draining("c")], 2) == ["upgrade:c", "upgrade:a"]
    assert played([draining("a", 5 * DAY), node("b", HOUR)]) == []


def test_places_outside_the_run_count():
    assert played([node("a"), node("b", DAY)], elsewhere="x") == []
    assert played([node("a"), node("b"), node("c"), node("d", DAY)], 3, "xy")[1:] == [
        "upgrade:b",
        "upgrade:c",
        "drain:d",
    ]


def test_a_lowered_limit_and_a_pin_that_is_met_resume_nodes():
    nodes = [draining("a", DAY), draining("b", 2 * DAY), draining("c", HOUR, is_due=False)]
    assert played(nodes) == ["resume:c resume:b"]


def test_what_is_half_done_goes_first_and_what_others_took_out_is_no_canary():
    half = node("c", standing=Standing.DRAINING, has_moved=True)
    assert played([node("a", is_out=True), node("b"), half]) == ["upgrade:c", "upgrade:b", "upgrade:a"]


def test_only_a_node_that_a_drain_would_empty_is_left_draining():
    nodes = [node("a", HOUR, names=[]), node("b", HOUR, is_out=True), node("c", HOUR, wanted_by=["job 9"])]
    assert played([*nodes, node("d", DAY)], 4) == ["drain:d"]


def test_a_draining_node_that_was_resumed_by_hand_is_drained_again():
    one = draining("a", DAY)
    one.is_out = False
    assert played([one, node("b", HOUR)]) == ["drain:a"]


@pytest.mark.parametrize("seed", range(200))
def test_repeated_runs_finish_any_fleet_within_the_limit(seed):
    chance = random.Random(seed)
    limit = chance.randint(1, 4)
    nodes = [node(f"n{n}", chance.choice([0, None, HOUR, DAY, 6 * DAY])) for n in range(chance.randint(1, 12))]
    for _ in range(len(nodes) + 1):
        played(nodes, limit, width=chance.randint(1, limit))
        left = [one for one in nodes if one.is_open]
        assert all(one.work for one in left)
        assert sum(one.standing is Standing.DRAINING for one in left) == min(limit, len(left))
        if left:
            freed = chance.choice(left)
            freed.work, freed.free_at = [], 0
    assert not left


def summary(nodes, fleet, is_preview):
    entries = closing.entries(fleet, nodes, NOW, is_preview=is_preview)
    hosts = [one.host for one in nodes]
    made = report.make(Opening("upgrade", hosts, is_preview, "", "error"), entries, hosts)
    return [" ".join(line.split()) for line in wording.lines(made)]


def test_a_preview_of_thousands_is_short_and_quick():
    nodes = [node(f"gpu{n:04}", n % 2 and n * 200) for n in range(5000)]
    start = time.process_time()
    lines = summary(nodes, fleet_of(nodes, 50), is_preview=True)
    assert time.process_time() - start < 5
    assert lines[0] == "Fleet summary: 5000 hosts. 2550 would change, 2500 pending."
    assert len(lines) < 15
    for span in ("draining for up to an hour", "busy for up to a day", "busy for over a week"):
        said = f"pending: the upgrade of a node that is {span}. A later run will upgrade driver 1.0 to 2.0."
        assert any(f"{said} In the way until 2027-" in line for line in lines)


def test_only_a_run_that_was_to_wait_fails_for_what_is_left():
    nodes = [draining("a", DAY), node("b", None), node("c", standing=Standing.DONE)]
    assert closing.refusal(fleet_of(nodes), nodes, is_preview=False) == ""
    assert summary(nodes, fleet_of(nodes), is_preview=False)[1:] == [
        "a pending: the upgrade of a node that is draining for up to a day. A later run will upgrade driver 1.0 to "
        "2.0. In the way until 2027-01-16T08:00Z: job 7",
        "b pending: the upgrade of a node that is busy for an unknown time. A later run will upgrade driver 1.0 to "
        "2.0. In the way: job 7",
        "Upgrade: 1 done, 1 draining, 1 to do, 0 failed.",
    ]
    nodes[1].waits = True
    assert "not finished on b. b still has job 7." in closing.refusal(fleet_of(nodes), nodes, is_preview=False)
    assert closing.refusal(fleet_of(nodes), nodes, is_preview=True) == ""


def test_a_failure_outside_the_run_is_in_the_tally():
    fleet = Book(stop="Stopped.", is_halted=True, ledger=Ledger(failures=[Failure("x", "then", "No module.")]))
    lines = summary([node("a")], fleet, is_preview=True)
    assert (lines[1], lines[-1]) == (
        "x failed: Its upgrade failed in the run of then. No module.",
        "Upgrade: 0 done, 0 draining, 1 to do, 1 failed.",
    )
    assert "gpu_upgrade_clear_failure" in lines[-2]
    assert closing.refusal(fleet, [node("a")], is_preview=True) == "Stopped."
