"""What keeps a rollout within its limit, stops it after a failure, and spares waiting jobs."""

import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import node_lock, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._health import slurm_health_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import checks
from ansible_collections.gpufleet.core.plugins.module_utils._system.own_names import AWAITS_UPGRADE
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import course, feature_rules, ledger, state
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.feature_rules import Member, WaitingJob
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.ledger import Claim
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.ledger_rules import Failure, Ledger, Place, merged
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade.settings import UpgradeSettings
from ansible_collections.gpufleet.core.plugins.plugin_utils import _pins
from ansible_collections.gpufleet.core.plugins.plugin_utils._rollout import asking, book, keepers, places, planning
from ansible_collections.gpufleet.core.plugins.plugin_utils._rollout.book import Book
from ansible_collections.gpufleet.core.plugins.plugin_utils._rollout.planning import Errand, Fleet, Node, Standing
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import rollout

from tests.editing import write
from tests.reports import finding, node_report

A, B = (node_lock.Owner(run=name, controller="c", pid=1, name="me@c") for name in "ab")
FAILURE = Failure("gpu1", "2027-01-01T00:00:00Z", "No module.")
OLD, NEW = "gpufleet_driver_595.45.04", "gpufleet_driver_595.71.05"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    monkeypatch.setattr(node_lock, "PATH", str(tmp_path / "lock"))
    monkeypatch.setattr(ledger, "LEASE_PATH", str(tmp_path / "lease"))
    for name in ("PATH", "DRAINING_PATH", "LEDGER_PATH", "_CACHE"):
        monkeypatch.setattr(state, name, str(tmp_path / name))
    return tmp_path


def admitted(*nodes, **fleet):
    return "".join(node.host for node in planning.admitted(Fleet(**{"has_canary": True, **fleet}), nodes, 0))


def test_a_wave_is_cut_to_the_limit_and_to_one_canary():
    wave = [Node(host, errand=Errand.UPGRADE) for host in "abc"]
    assert admitted(*wave, limit=3, width=3) == "abc"
    assert admitted(*wave, limit=3, width=3, out={"x"}) == "ab"
    assert admitted(*wave, limit=2, width=3, out={"x", "c"}) == "c"
    assert admitted(*wave, limit=3, width=2) == "ab"
    assert admitted(*wave, limit=3, width=3, has_canary=False) == "a"
    assert admitted(*(Node(host, errand=Errand.DRAIN) for host in "abc"), limit=2, has_canary=False) == "ab"
    assert admitted(*wave[:2], Node("d", errand=Errand.DRAIN), limit=3, width=1) == "ad"


@pytest.mark.parametrize(
    ("errand", "now", "out", "goes"),
    [
        (Errand.UPGRADE, {"work": ["job 1"]}, "", False),
        (Errand.UPGRADE, {"work": ["job 1"], "has_moved": True}, "ax", True),
        (Errand.UPGRADE, {"wanted_by": ["job 1"]}, "", False),
        (Errand.WAIT, {"work": ["job 1"], "free_at": 3000, "patience": 60}, "", True),
        (Errand.WAIT, {"work": ["job 1"], "free_at": 9000, "patience": 60}, "", False),
        (Errand.WAIT, {"work": ["job 1"], "free_at": 9000, "patience": 60}, "a", True),
        (Errand.RESUME, {"wanted_by": ["job 1"]}, "ax", True),
    ],
)
def test_a_node_is_judged_as_it_is_at_its_turn(errand, now, out, goes):
    assert bool(admitted(Node("a", errand=errand, **now), out=set(out))) == goes


def test_who_is_believed_about_a_place():
    nodes = [
        Node("held", Standing.DRAINING, names=["n1"]),
        Node("done", Standing.DONE, names=["n2"]),
        Node("dead", Standing.UNREACHABLE),
    ]
    noted = {host: Place([f"{host}.lan"]) for host in ("done", "dead", "outside", "mended", "given-up")}
    noted["lost"] = Place([], is_changing=True)
    noted["cut"] = Place([], is_changing=True)
    absent = {"n1": True, "n2": True, "dead.lan": True, "given-up.lan": False, "n8": False, "n9": True}
    count = places.count(nodes, noted, {"outside": True, "mended": False, "cut": True}, absent)
    assert (list(count.places), count.strangers, count.lost) == (
        ["held", "dead", "outside", "lost", "cut"],
        ["n9"],
        ["lost"],
    )


@pytest.mark.parametrize(
    ("answers", "absent", "is_held"),
    [({}, {"n1": False}, False), ({}, {}, True), ({"a": True}, {"n1": False}, True)],
)
def test_only_anothers_reason_on_a_silent_node_frees_its_place(answers, absent, is_held):
    assert bool(places.count([], {"a": Place(["n1"])}, answers, absent).places) == is_held


def test_a_node_that_was_down_without_us_holds_no_place():
    assert places.is_ours("upgrade", AWAITS_UPGRADE)
    assert not places.is_ours("health", "gpufleet health: gpus.lost")
    assert not places.is_ours("upgrade", f"gpufleet upgrade: changed, and {places.SLURMD_STOPPED}")


@pytest.mark.parametrize(
    ("failures", "lost", "complaint"), [([], [], None), ([FAILURE], [], "gpu1 failed"), ([], ["gpu2"], "gpu2 was left")]
)
def test_a_failure_or_a_lost_node_stops_later_runs(failures, lost, complaint):
    fleet = Book(ledger=Ledger(failures=failures))
    with pytest.raises(GpufleetError, match=f"{complaint}.*gpu_upgrade_clear_failure") if complaint else nullcontext():
        rollout._require_no_failure(fleet, lost)
    assert fleet.is_halted == bool(complaint)


@pytest.mark.parametrize("standing", list(Standing))
def test_a_host_that_failed_or_dropped_out_unseen_stops_the_run(monkeypatch, standing):
    monkeypatch.setattr(book, "save_page", lambda _: None)
    for guard, stops in (
        (rollout._require_no_setback, standing is Standing.FAILED),
        (rollout._require_previews, standing in (Standing.FAILED, Standing.UNSEEN)),
    ):
        pages = [book.Page("a", Standing.TO_DO), book.Page("gpu2", standing)]
        with pytest.raises(GpufleetError, match=" gpu2") if stops else nullcontext():
            guard(pages)
        assert (pages[1].standing is Standing.FAILED) == stops


def test_a_host_that_was_away_brings_no_cleared_failure_back():
    later = FAILURE._replace(time="2027-02-01T00:00:00Z")
    assert merged([Ledger(failures=[FAILURE]), Ledger(failures=[later], cleared=[FAILURE.id])]).failures == [later]


def test_one_run_at_a_time_has_the_fleet():
    ledger.enter(Claim(A, 60))
    ledger.write(Claim(A, 60, is_late=True), Ledger())
    ledger.leave(B.run)
    with pytest.raises(GpufleetError, match=r"locked by upgrade\.yml, run by me@c"):
        ledger.enter(Claim(B, 60))
    ledger.enter(Claim(B, 60, displaced=A.run))
    with pytest.raises(GpufleetError, match="locked by"):
        ledger.write(Claim(A, 60), Ledger())
    ledger.leave(B.run)
    with pytest.raises(GpufleetError, match="has run out"):
        ledger.write(Claim(A, 60, is_late=True), Ledger())
    ledger.enter(Claim(A, -1))
    assert ledger.read().holder is None
    ledger.enter(Claim(B, 60))
    assert ledger.read().holder["run"] == B.run


def test_a_renewed_lease_still_says_since_when_and_none_need_be_there_to_leave(monkeypatch):
    ledger.leave(A.run)
    ledger.enter(Claim(A, 60))
    first = ledger.read().holder
    monkeypatch.setattr(node_lock, "content", lambda *_: {**first, "held_by": "later"})
    ledger.write(Claim(A, 600), Ledger())
    renewed = ledger.read().holder
    assert (renewed["held_by"], renewed["until"] > first["until"]) == (first["held_by"], True)


@pytest.mark.parametrize(
    ("results", "complaint"),
    [
        ([{}, {"unreached": "no route"}], None),
        ([{}, {"failed": True, "holder": {"run": "b"}, "msg": "Locked."}], "taken over"),
        ([{"failed": True, "msg": "Read-only."}, {"unreached": "no route"}], "saved on a or b, .* Read-only. no route"),
        ([], "state cannot be saved on any host"),
    ],
)
def test_no_node_is_drained_unless_a_keeper_has_noted_it(results, complaint):
    with pytest.raises(GpufleetError, match=complaint) if complaint else nullcontext():
        keepers._require_lease(dict(zip("ab", results)))


def test_places_are_replaced_and_failures_add_up():
    ledger.write(Claim(A, 60), Ledger({"a": Place(["n1"])}))
    ledger.add(Ledger(failures=[FAILURE]))
    ledger.write(Claim(A, 60), Ledger({"b": Place([], is_changing=True)}))
    assert ledger.load() == Ledger({"b": Place([], is_changing=True)}, [FAILURE])


@pytest.mark.parametrize(
    "part", [{"failures": ["x"]}, {"failures": [{}]}, {"failures": [None]}, {"places": {"a": 1}}, {"format": 2}]
)
def test_a_damaged_ledger_is_named(part):
    write(Path(state.LEDGER_PATH), json.dumps({"format": 1, "places": {}, "failures": [], "cleared": [], **part}))
    with pytest.raises(GpufleetError, match="LEDGER_PATH: not in format 1"):
        ledger.read()


@pytest.mark.parametrize("has_moved", [False, True])
def test_only_an_unchanged_node_is_set_aside_and_it_keeps_no_lock(has_moved):
    side, found = state.Side("1", "k", None), {"settings": [], "mig": [], "units": []} if has_moved else {}
    state.save(state.Upgrade(side, side, reboots=False, has_begun=True, found=found))
    node_lock.take(A, "upgrade.yml")
    assert course.note_failure(FAILURE) == {"has_moved": has_moved}
    with pytest.raises(GpufleetError, match="part of the way") if has_moved else nullcontext():
        course.set_aside()
    left = (Path(node_lock.PATH).exists(), bool(state.begun()), not state.is_draining(), bool(ledger.load().failures))
    assert (left, state.is_under_way()) == ((has_moved,) * 4, True)


@pytest.mark.parametrize(
    ("available", "active", "version", "expected"),
    [
        ("(null)", "(null)", "595.71.05", (NEW, NEW)),
        (f"ib,{OLD},knl", f"ib,{OLD}", "595.71.05", (f"ib,knl,{NEW}", f"ib,{NEW}")),
        (f"my_{OLD},{OLD}", f"my_{OLD},{OLD}", None, (f"my_{OLD}", f"my_{OLD}")),
        (f"{NEW},ib", f"{NEW},ib", "595.71.05", ()),
    ],
)
def test_the_sites_features_stay(available, active, version, expected):
    arguments = feature_rules.update({"AvailableFeatures": available, "ActiveFeatures": active}, version)
    assert tuple(argument.partition("=")[2] for argument in arguments) == expected


@pytest.mark.parametrize(
    ("count", "partition", "constraint", "is_stranded"),
    [
        (2, "work", f"ib&{OLD}", True),
        (2, "work", f"[{OLD}]", True),
        (3, "work", OLD, True),
        (1, "work", OLD, False),
        (4, "work", OLD, False),  # it could not run with this node either
        (2, "work", f"[{OLD}|{NEW}]", False),
        (2, "work", "(null)", False),
        (1, "other", OLD, False),
    ],
)
def test_a_waiting_job_keeps_the_nodes_that_it_needs(count, partition, constraint, is_stranded):
    members = [Member(name, "work", name != "c", f"ib,{OLD}") for name in "abc"]
    members += [Member("d", "work", True, NEW), Member("c", "other", False, OLD)]
    jobs = feature_rules.bound_to(OLD, [WaitingJob("7", count, [partition], constraint)])
    assert feature_rules.stranded("a", OLD, jobs, members) == ["7"] * is_stranded


def test_the_health_check_notes_a_fault_on_a_draining_node_and_never_resumes_it():
    def update(reason, *findings):
        node = {"State": "MIXED+DRAIN", "Reason": f"{reason} [root@2027]"}
        return slurm_health_rules.update(node_report(*findings), findings, node)

    fault = finding("gpus.lost", "error")
    both = f"{AWAITS_UPGRADE} | gpufleet health: gpus.lost: it is so"
    assert update(AWAITS_UPGRADE) == update(both, fault) == []
    assert update(AWAITS_UPGRADE, fault) == ["State=DRAIN", f"Reason={both}"]
    assert update(both) == ["State=DRAIN", f"Reason={AWAITS_UPGRADE}"]


@pytest.mark.parametrize(("slurms", "count"), [("MIXED+DRAIN", 0), ("IDLE+DRAIN", 1)])
def test_the_doctor_minds_a_draining_node_only_once_it_is_free(slurms, count):
    assert len(list(checks._judge_drain({"State": slurms, "Reason": AWAITS_UPGRADE}))) == count


@pytest.mark.parametrize(("is_stated", "expected"), [(False, ("595.71.05", "1.19.1")), (True, ("latest", "1.19.1"))])
def test_a_pin_gives_way_only_to_a_stated_value(monkeypatch, is_stated, expected):
    class Text(str):
        __slots__ = ()

    defaults = {"gpu_upgrade_driver": Text("latest"), "gpu_upgrade_toolkit": Text("keep")}
    step = SimpleNamespace(read=lambda _: UpgradeSettings(), variables=dict(defaults))
    step._task = SimpleNamespace(_role=SimpleNamespace(get_default_vars=lambda: defaults))
    if is_stated:
        step.variables["gpu_upgrade_driver"] = Text("latest")
    monkeypatch.setattr(_pins, "of_host", lambda _: _pins.Pins("595.71.05", "1.19.1", "a", "b"))
    request = asking.request(step)
    assert (request.settings.driver, request.settings.toolkit) == expected
    assert ("driver" in request.origin) != is_stated
