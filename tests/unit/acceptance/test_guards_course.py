"""A node's way through acceptance, on a simulated node whose Slurm remembers what it is told."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance import (
    child,
    course,
    launch,
    progress,
    proof,
    state,
    worker,
)
from ansible_collections.gpufleet.core.plugins.module_utils._base import node_lock, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError, VerdictError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import diagnosis
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain, holds, slurm
from ansible_collections.gpufleet.core.plugins.module_utils._logs import history_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons
from ansible_collections.gpufleet.core.plugins.module_utils._system import facts, gpu_rules, node_tool, systemd
from ansible_collections.gpufleet.core.plugins.module_utils._system.seen_rules import Nvml
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import AcceptSettings, SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.editing import write
from tests.lab.standins.dcgmi import document, printed
from tests.simulated import FAILURE

SHARED, DEFAULTS = SharedSettings(), AcceptSettings()
WITH_BURN = AcceptSettings(accept_commands=[{"name": "burn", "argv": ["gpu_burn"], "timeout": 9}])
OWNER = node_lock.Owner("run", "controller", 1, "admin")
TESTING, UNHEALTHY = "gpufleet accept: it is being tested", "gpufleet health: gpus.xid: lost. It stays drained"
FAILED = "gpufleet accept: dcgm failed: memory on GPU 0: Fail. A planted fault on GPU 0"
BOOT = "proc/sys/kernel/random/boot_id"


class Site:
    def __init__(self, node, folder):
        self.node, self.folder, self.orders = node, folder, folder / "run/plan.json"
        self.flags, self.reason = {"IDLE"}, ""
        self.gpus = [{"bus_id": "01", "uuid": "GPU-a", "vbios_version": "1", "responding": True, "mig": None}]
        self.driver, self.findings, self.loads = "595", [], []
        self.unchecked, self.counters = [], {"link_damage": 10**9}
        self.endings = {"dcgmi": (0, printed(document(4, 2, 1))), "gpu_burn": (0, "")}

    def shown(self):
        reason = f"   Reason={self.reason} [root@now]\n" if self.reason else ""
        return f"NodeName=gpu1\n   State={'+'.join(sorted(self.flags))}\n{reason}"

    def update(self):
        verb, reason = re.search(r"State=(\w+)(?: Reason=(.*))?", self.node.calls[-1]).groups()
        self.flags = {"DRAIN": self.flags | {"DRAIN"}, "UNDRAIN": self.flags - {"DRAIN"}, "RESUME": {"IDLE"}}[verb]
        self.reason = (reason or self.reason) if self.flags != {"IDLE"} else ""
        return ""

    def drain(self, reason, flags=("IDLE", "DRAIN")):
        self.flags, self.reason = set(flags), reason

    def report(self, _request, seen):
        readings = {"at": len(self.loads) * 60, "clock_reasons": 0, "counters": dict(self.counters)}
        seen.add(Nvml([{"bus_id": "01", "readings": readings}, {"bus_id": "02"}]))
        usable = bool(self.gpus) and not any(one["severity"] == "error" for one in self.findings)
        rest = {"checks": {}, "versions": {}, "gpus": []}
        return {"findings": self.findings, "usable": usable, "unchecked": self.unchecked, **rest}

    def finds(self, name, severity, *xids):
        rest = {"summary": "s", "evidence": [], "fix": "", "gpus": [], "xids": list(xids)}
        self.findings = [{"id": name, "check": name.partition(".")[0], "severity": severity, **rest}]

    def load(self, argv, _seconds):
        self.loads.append(argv[0])
        ending = self.endings[argv[0]]
        return child.Ending(*(ending() if callable(ending) else ending))

    def runs(self, is_running):
        self.node.unit(state.UNIT.name, LoadState="loaded", ActiveState="active" if is_running else "inactive")

    def look(self, settings=DEFAULTS, shared=SHARED):
        return course.look(shared, Situation(), settings, [])

    def take(self, run=None):
        return course.take(run or Run(), SHARED, Situation(), OWNER)["taken"]

    def start(self, settings=DEFAULTS, run=None, taken=None):
        return course.start(run or Run(), SHARED, Situation(), settings, [], taken or self.take(run))["busy"]

    def test(self, settings=DEFAULTS):
        self.start(settings)
        return worker.run(str(self.orders))

    def finish(self, settings=DEFAULTS):
        course.finish(run := Run(), SHARED, settings)
        assert not (self.folder / "lock.json").exists()
        return run

    def result(self):
        return progress.wait(0)["acceptance"]


@pytest.fixture
def site(node, tmp_path, monkeypatch):
    site = Site(node, tmp_path)
    node.start("slurmd", "-f", str(write(tmp_path / "slurm.conf", "NodeName=gpu1\n")), "-N", "gpu1")
    node.programs |= {"dcgmi", "systemd-run", "gpu_burn"}
    node.answer("^scontrol --all show node", site.shown)
    node.answer("^scontrol update", site.update)
    write(node.root / BOOT, "first\n")
    for owner, name, value in (
        (state_file, "DIRECTORY", str(tmp_path)),
        (state, "PATH", str(tmp_path / "acceptance.json")),
        (holds, "PATH", str(tmp_path / "drain.json")),
        (node_lock, "PATH", str(tmp_path / "lock.json")),
        (course, "UPGRADE_STATE", str(tmp_path / "upgrade.json")),
        (course, "UPGRADE_DRAINING", str(tmp_path / "draining.json")),
        (launch, "ACCEPTANCE_FOLDER", str(tmp_path / "run")),
        (node_tool, "carried_sources", dict),
        (systemd, "is_running", lambda: True),
        (gpu_rules, "gpus", lambda *_: [{"kernel_driver": "nvidia"} for _ in site.gpus]),
        (facts, "gpu_state", lambda _: {"gpus": site.gpus, "driver": {"version": site.driver}}),
        (diagnosis, "diagnose", site.report),
        (child, "run", site.load),
    ):
        monkeypatch.setattr(owner, name, value)
    return site


def test_a_pass_resumes_and_the_next_run_tests_again(site):
    assert site.look(WITH_BURN) == {"skip": "", "inherits": ""}
    assert (site.test(WITH_BURN), site.reason, site.loads) == (True, TESTING, ["dcgmi", "gpu_burn"])
    assert (site.folder / "lock.json").exists()
    site.finish()
    assert (site.flags, site.look(WITH_BURN)["inherits"]) == ({"IDLE"}, "")
    with pytest.raises(GpufleetError, match="no tests that are due"):
        worker.run(str(site.orders))


def test_a_failure_keeps_the_health_checks_part_and_a_later_pass_ends_both(site):
    site.drain(UNHEALTHY)
    sound, site.endings["dcgmi"] = site.endings["dcgmi"], (0, printed(document(4, 2, 1, {"memory": {"0": "Fail"}})))
    assert not site.test(WITH_BURN)
    site.finish()
    drain.resume(Run(), "upgrade", SHARED)
    assert (site.reason, site.loads) == (f"{FAILED} | {UNHEALTHY}", ["dcgmi"])
    site.endings["dcgmi"] = sound
    assert (site.test(), site.reason) == (True, f"{TESTING} | {UNHEALTHY}")
    site.finish()
    assert site.flags == {"IDLE"}


@pytest.mark.parametrize(
    ("program", "ending", "reason"),
    [
        ("dcgmi", (None, printed(document(4, 2, 1))), "dcgm could not run: it did not end within 1800 s"),
        ("dcgmi", (0, ""), "dcgm could not run: dcgmi gave no result"),
        ("gpu_burn", (None, ""), "burn could not run: it did not end within 9 s"),
        ("gpu_burn", (3, "a secret"), "burn failed: exit status 3"),
        ("gpu_burn", (-11, ""), "burn failed: signal 11 ended it"),
        ("gpu_burn", lambda: open("/nowhere/at/all"), "burn could not run: "),  # noqa: SIM115
    ],
)
def test_a_test_that_does_not_pass_is_named(site, program, ending, reason):
    site.endings[program] = ending
    site.test(WITH_BURN)
    site.finish()
    assert (site.reason.startswith(f"gpufleet accept: {reason}"), "secret" in site.reason) == (True, False)


def test_the_doctor_goes_before_any_load_and_after_it(site):
    for finding, severity, status in (("gpus.xid", "error", "failed"), ("gpus.hung", "warning", "not_run")):
        site.finds(finding, severity)
        site.test()
        assert (site.result()["status"], finding in site.result()["reason"], site.loads) == (status, True, [])
        site.finish()
    site.finds("gpus.xid", "warning")
    assert site.test()
    site.finds("engines.hung", "warning")
    site.endings["gpu_burn"] = lambda: site.finds("gpus.xid", "error") or (0, "")
    site.test(WITH_BURN)
    assert site.result()["reason"] == "doctor-afterwards failed: gpus.xid: s"


def loaded(site, effect, **shared):
    site.endings["gpu_burn"] = lambda: effect() or (0, "")
    course.start(Run(), SharedSettings(**shared), Situation(), WITH_BURN, shared.get("doctor_ignore", []), site.take())
    worker.run(str(site.orders))
    return site.result()["reason"].partition(" doctor, ")[0]


@pytest.mark.parametrize(
    ("finding", "xids", "severity", "fails"),
    [
        ("gpus.xid", ["xid.54", "xid.74"], {}, True),
        ("gpus.xid", ["xid.54", "xid.74"], {"xid.54": "warning"}, True),
        ("gpus.xid", ["xid.54"], {}, False),
        ("gpus.xid", ["xid.74"], {"xid.74": "warning"}, False),
        ("gpus.xid", ["xid.74"], {"gpus.xid": "warning"}, False),
        ("aer.fatal", [], {}, True),
        ("aer.fatal", [], {"aer": "warning"}, False),
        ("toolkit.old", [], {}, False),
    ],
)
def test_a_warning_that_comes_under_load_fails_unless_the_site_has_rated_it(site, finding, xids, severity, fails):
    site.finds("gpus.xid", "warning", "xid.54")
    reason = loaded(site, lambda: site.finds(finding, "warning", *xids), doctor_severity=severity)
    assert reason == (f"doctor-afterwards failed: {finding}: s" if fails else "passed")


@pytest.mark.parametrize(
    ("damage", "ignore", "expected"),
    [
        (10**9 + 50_000, [], "doctor-afterwards failed: nvlink.errors: GPU 01 has had 50000 damaged packets in 2 min"),
        (10**9 + 50_000, ["nvlink"], "passed"),
        (10**9 + 50, [], "passed"),
        (50_000, [], "passed"),
    ],
)
def test_counters_are_held_against_those_from_before_the_load(site, damage, ignore, expected):
    assert loaded(site, lambda: site.counters.update(link_damage=damage), doctor_ignore=ignore) == expected


@pytest.mark.parametrize(
    ("check", "why", "passes"),
    [("gpus", history_rules.HAS_WRAPPED, False), ("aer", history_rules.HAS_WRAPPED, True), ("gpus", "ignored", True)],
)
def test_an_error_that_has_only_left_the_log_is_not_over(site, check, why, passes):
    site.drain(UNHEALTHY)
    site.unchecked = [{"check": check, "reason": f"older errors, {why}"}]
    assert site.test() == passes
    assert site.result()["reason"].endswith("Reboot the node") != passes


def test_a_gpu_that_goes_during_the_tests_or_a_node_with_none(site):
    site.endings["gpu_burn"] = lambda: site.gpus[0].update(responding=False) or (0, "")
    site.test(WITH_BURN)
    assert site.result()["reason"].endswith("the GPUs have changed since the tests began")
    site.gpus = []
    assert (bool(site.look()["skip"]), site.look(shared=replace(SHARED, expected_gpus=8))["skip"]) == (True, "")
    assert (site.test(), site.result()["reason"]) == (False, "doctor failed: the node has no usable GPU")


@pytest.mark.parametrize("level", [0, 2])
def test_no_load_goes_beside_work_that_has_come(site, level):
    site.start(replace(WITH_BURN, accept_level=level))
    site.node.start("python", opens=["/dev/nvidia0"])
    assert (worker.run(str(site.orders)), site.loads) == (False, [])
    assert site.result()["reason"].endswith("work has come onto the node: program python")


@pytest.mark.parametrize(
    ("prepare", "complaint"),
    [
        (lambda site: site.node.answer("^squeue", "7 RUNNING 1:00"), "busy with job 7"),
        (lambda site: site.node.start("python", opens=["/dev/nvidia0"]), "busy with program python"),
        (lambda site: site.node.programs.remove("dcgmi"), "dcgmi is not installed"),
        (lambda site: site.node.programs.remove("gpu_burn"), "burn names 'gpu_burn', which is no program"),
        (lambda site: site.node.programs.remove("systemd-run"), "unit of systemd"),
        (lambda site: site.node.answer("^dcgmi discovery", FAILURE), "host engine gives no answer"),
        (lambda site: site.gpus[0].update(mig={"enabled": True, "instances": [{}, {}]}), "that MIG divides"),
        (lambda site: site.drain("gpufleet remove: going"), "Another playbook has drained"),
        (lambda site: write(site.folder / "draining.json", ""), "An upgrade has begun"),
        (lambda site: write(site.folder / "upgrade.json", '{"format": 1, "has_begun": true}'), "An upgrade has begun"),
        (lambda site: site.runs(True), "this run asks for others"),
    ],
)
def test_what_is_refused_before_any_drain(site, prepare, complaint):
    prepare(site)
    with pytest.raises(GpufleetError, match=complaint):
        site.look(WITH_BURN)
    assert not site.node.called("^scontrol update")


def test_the_means_are_looked_at_closely(site, monkeypatch):
    for program, remedy in (("burn 60", "one entry for each argument"), ("burn", "Install it")):
        with pytest.raises(GpufleetError, match=remedy):
            site.look(AcceptSettings(accept_commands=[{"name": "a", "argv": [program], "timeout": 1}]))
    site.gpus = [{**site.gpus[0], "mig": {"enabled": False, "instances": []}}] * 2
    site.look()
    site.gpus[0]["mig"] = {"enabled": True, "instances": [{}]}
    with pytest.raises(GpufleetError, match="that MIG divides"):
        site.look()
    monkeypatch.setattr(systemd, "is_running", lambda: False)
    with pytest.raises(GpufleetError, match="unit of systemd"):
        site.look()


def test_a_node_outside_slurm(site, monkeypatch):
    monkeypatch.setattr(slurm, "find", lambda: None)
    course.give_back(Run(), SHARED, site.take())
    site.start(run=(run := Run()))
    assert (run.actions, worker.run(str(site.orders))) == (
        ["run the tests: doctor, dcgmi diag -r 2, doctor-afterwards"],
        True,
    )
    assert (site.finish().actions, site.node.called("^scontrol")) == ([], [])


def test_a_node_that_was_resumed_by_hand_or_whose_slurmd_is_stopped(site, monkeypatch):
    site.start(run=(run := Run()))
    assert len(run.actions) == 2
    worker.run(str(site.orders))
    site.drain("", ["IDLE"])
    assert ((run := site.finish()).actions, run.digest.notices) == ([], [])
    site.test()
    found = slurm.find()
    monkeypatch.setattr(slurm, "find", lambda: found)
    monkeypatch.setattr(daemons, "is_running", lambda unit: False)
    assert ("its slurmd is stopped" in site.finish().pending[0], site.reason) == (True, TESTING)


def test_tests_that_run_keep_their_drain_and_a_plan_of_their_own(site):
    taken = site.take()
    site.start(taken=taken)
    assert site.look(WITH_BURN)["inherits"] == ""
    site.start(run=(run := Run()))
    site.runs(True)
    site.start(run=run)
    assert [action.split()[0] for action in run.actions] == ["collect", "follow"]
    with pytest.raises(GpufleetError, match="asks for others"):
        site.look(WITH_BURN)
    course.give_back(Run(), SHARED, taken)
    assert site.reason == TESTING


def test_what_is_no_obstacle(site):
    write(site.folder / "upgrade.json", '{"format": 1, "has_begun": false}')
    site.gpus[0].update(mig={"enabled": True, "instances": [{}]})
    assert not site.look()["inherits"]
    site.node.programs.remove("dcgmi")
    assert not site.look(AcceptSettings(accept_level=0))["inherits"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ({"IDLE"}, ""),
        ({"IDLE", "DRAIN"}, UNHEALTHY),
        ({"IDLE", "DRAIN"}, "new cables"),
        ({"DOWN"}, "Not responding"),
        ({"DOWN"}, "no power"),
        ({"DOWN"}, "Node unexpectedly rebooted"),
    ],
)
def test_a_node_that_has_got_work_just_before_its_drain_is_given_back_as_it_was(site, flags, reason):
    site.drain(reason, flags)
    taken = site.take()
    site.node.answer("^squeue", "7")
    assert ("DRAIN" in site.flags, site.start(taken=taken)) == (
        True,
        "The node is busy with job 7. Run again once it is idle.",
    )
    course.give_back(Run(), SHARED, taken)
    assert (site.flags, site.reason, site.node.called("^systemd-run")) == (flags, reason, [])
    assert not (site.folder / "lock.json").exists()


def test_a_failed_node_and_a_new_drain_of_someone_elses_are_not_given_back(site):
    site.endings["dcgmi"] = (0, printed(document(4, 2, 1, {"memory": {"0": "Fail"}})))
    site.test()
    site.finish()
    course.give_back(Run(), SHARED, site.take())
    assert site.reason == FAILED
    site.drain("", ["IDLE"])
    taken = site.take()
    site.drain("new cables")
    course.give_back(Run(), SHARED, taken)
    assert site.reason == "new cables"


def test_a_refused_drain_says_how_the_node_was_found(site):
    site.node.answer("^scontrol update", FAILURE)
    with pytest.raises(VerdictError) as caught:
        site.take()
    assert caught.value.result == {"taken": (False, (False, ""))}


def test_a_unit_that_does_not_start_leaves_no_tests_to_collect(site):
    site.node.answer("^systemd-run", FAILURE)
    with pytest.raises(GpufleetError, match="systemd-run"):
        site.start()
    assert (state.load(), site.orders.exists()) == (None, False)


def test_an_administrators_drain_ends_only_if_the_site_says_so_and_it_is_the_same(site):
    resuming = AcceptSettings(accept_resume_drained=True)
    site.drain("new cables")
    site.test()
    assert "someone else has taken it out: new cables" in site.finish().digest.notices[0]
    site.test()
    site.drain("smoke")
    site.finish(resuming)
    assert site.reason == "smoke"
    site.test()
    site.finish(resuming)
    assert site.flags == {"IDLE"}


@pytest.mark.parametrize("reason", ["Node unexpectedly rebooted", "gres/gpu count reported lower than configured"])
def test_the_tests_decide_on_a_node_that_slurm_itself_took_out(site, reason):
    site.drain(reason, ["DOWN"])
    site.start(run=(run := Run(check_mode=True)))
    assert (run.actions[-1], run.warnings) == ("resume it in Slurm, if it passes", [])
    site.endings["gpu_burn"] = (1, "")
    site.test(WITH_BURN)
    site.finish()
    assert site.reason == "gpufleet accept: burn failed: exit status 1"
    site.test()
    site.finish()
    assert site.flags == {"IDLE"}


def test_the_sites_scheduler_is_drained_and_resumed_too(site):
    shared = SharedSettings(scheduler_drain=["out", "{reason}"], scheduler_busy=["busy"], scheduler_resume=["in"])
    site.node.programs |= {"out", "busy", "in"}
    site.node.answer("^busy", "idle")
    for status, resumed in ((1, []), (0, ["in"])):
        site.endings["gpu_burn"] = (status, "")
        taken = course.take(Run(), shared, Situation(), OWNER)["taken"]
        course.start(Run(), shared, Situation(), WITH_BURN, [], taken)
        worker.run(str(site.orders))
        course.finish(Run(), shared, WITH_BURN)
        assert site.node.called("^in$") == resumed
        if status:
            assert site.node.called("^out")[-1] == "out gpufleet accept: burn failed: exit status 1"
            course.give_back(Run(), shared, course.take(Run(), shared, Situation(), OWNER)["taken"])
            assert not site.node.called("^in$")


def test_a_new_node_keeps_its_mark(site):
    site.drain("gpufleet join: not checked yet")
    site.test()
    assert ("Run site.yml, which does that" in site.finish().pending[0], "DRAIN" in site.flags) == (True, True)
    site.drain("gpufleet join: it awaits acceptance: it has not been tested")
    site.finds("gpus.xid", "error")
    site.test()
    site.finish()
    assert site.reason == "gpufleet join: it awaits acceptance: doctor failed: gpus.xid: s"


def test_a_preview_changes_nothing(site):
    site.start(run=(run := Run(check_mode=True)))
    assert run.actions == [
        f"drain gpu1 in Slurm ({TESTING})",
        "run the tests: doctor, dcgmi diag -r 2, doctor-afterwards",
        "resume it in Slurm, if it passes",
    ]
    site.drain("new cables")
    site.start(run=(run := Run(check_mode=True)))
    assert (len(run.actions), "new cables" in run.digest.notices[0]) == (1, True)
    assert (site.node.called("^scontrol update|^systemd-run"), list(site.folder.glob("*.json"))) == ([], [])


def test_a_second_run_follows_the_tests_and_then_collects_them(site):
    site.start()
    site.runs(True)
    site.node.start("nvvs", opens=["/dev/nvidia0"])
    assert (site.look()["inherits"], site.start()) == ("running", "")
    assert progress.wait(0)["progress"].startswith("test 1 of 3, doctor, for ")
    assert proof.lack(None, SHARED, []) == "its tests are running"
    with pytest.raises(GpufleetError, match="still running"):
        site.finish()
    site.runs(False)
    assert (site.look()["inherits"], site.start(), len(site.node.called("^systemd-run"))) == ("ended", "", 1)
    assert "it was stopped in the middle" in site.result()["reason"]
    site.node.answer("^systemctl is-system-running", "stopping\n", "running\n")
    assert progress.wait(0) == {"progress": "the node is shutting down"}
    write(site.node.root / BOOT, "second\n")
    assert site.look()["inherits"] == "ended"
    site.finish()
    assert site.reason == "gpufleet accept: doctor could not run: the node was restarted in the middle of it"
    assert proof.lack(None, SHARED, []).startswith("doctor could not run")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda site, _: site.gpus[0].update(uuid="GPU-b"), "the GPUs have changed"),
        (lambda site, _: site.gpus[0].update(vbios_version="2"), "the GPUs have changed"),
        (lambda site, _: setattr(site, "driver", "610"), "the driver has changed"),
        (lambda site, _: write(site.node.root / BOOT, "second\n"), "the node was restarted"),
        (lambda _, patch: patch.setattr(proof, "time", SimpleNamespace(time=lambda: 9e12)), "it is older than"),
    ],
)
def test_a_stale_pass_does_not_count(site, monkeypatch, change, words):
    assert (proof.lack(DEFAULTS, SHARED, []), proof.lack(None, SHARED, [])) == ("it has not been tested", "")
    site.test()
    assert (site.look()["inherits"], proof.lack(DEFAULTS, SHARED, [])) == ("ended", "")
    assert (site.look(WITH_BURN)["inherits"], "other tests" in proof.lack(WITH_BURN, SHARED, [])) == ("", True)
    change(site, monkeypatch)
    assert (site.look()["inherits"], words in proof.lack(DEFAULTS, SHARED, [])) == ("", True)
    assert proof.lack(None, SHARED, []) == ""


def test_running_tests_are_work_for_any_other_playbook(site):
    (site.node.root / "run/gpufleet-accept").mkdir(parents=True)
    assert drain.in_the_way(SHARED, Situation(), every=False) == ["the acceptance tests"]


@pytest.mark.parametrize("change", [{"format": 2}, {"names": [], "outcomes": []}, {"subject": {}}, {"outcomes": [5]}])
def test_a_damaged_state_is_no_pass(site, change):
    site.test()
    path = site.folder / "acceptance.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    with pytest.raises(GpufleetError, match=r"acceptance\.json: not in format 1"):
        proof.lack(DEFAULTS, SHARED, [])
