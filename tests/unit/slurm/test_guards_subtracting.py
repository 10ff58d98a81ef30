"""What keeps nodes, GPUs and hooks in Slurm's files, in retire.yml and remove.yml."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import (
    harm_rules,
    queue,
    recorded,
    removal_rules,
    retirement_rules,
    subtracting,
)
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.draft_rules import Draft
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.harm_rules import Job, Queue, resources
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.standing_rules import Standing
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.default_rules import HOOKS
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running

from tests.editing import write
from tests.planning import PATH, host, planned
from tests.simulated import FAILURE

THREE = "GresTypes=gpu\nNodeName=a,b Gres=gpu:l4:2\nNodeName=c Gres=gpu:h100:8 Features=ib\nPartitionName=p Nodes=ALL\n"
TWO = THREE.replace("NodeName=c Gres=gpu:h100:8 Features=ib\n", "")


def document(text):
    return Document(PATH, lambda _: text)


def loaded(main, jobs=()):
    nodes = {
        name: {
            "State": "IDLE",
            "Gres": one.values.get("gres", "(null)"),
            "AvailableFeatures": one.values.get("features", ""),
        }
        for name, one in main.nodes.items()
    }
    partitions = {name: {"Nodes": ",".join(nodes)} for name in main.partitions}
    return Running(True, [f"{job.id} {job.features}" for job in jobs], {}, nodes, partitions)


def waiting(gres="", **more):
    return Job("7", is_waiting=True, partitions=("p",), gres=tuple(resources(gres)), **more)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("gpu:1g.10gb:2(IDX:0,1),shard:(null):0(0/8,0/8)", [("gpu", "1g.10gb", 2), ("shard", "", 0)]),
        (
            "gres/gpu:l4=2,gres:gpu:3,gpu,gpu:a100",
            [("gpu", "l4", 2), ("gpu", "", 3), ("gpu", "", 1), ("gpu", "a100", 1)],
        ),
        ("bw:lustre:no_consume:4K", [("bw", "lustre", 4096)]),
        ("N/A,(null)", []),
    ],
)
def test_gres_as_each_program_writes_it(text, found):
    assert resources(text) == found


@pytest.mark.parametrize(
    ("work", "waits", "objection"),
    [
        (Queue([Job("1", False, ("a",)), waiting("gpu:2", node_count=2), waiting("cpu=2", features="x")]), False, ""),
        (Queue([Job("1", False, ("a", "c"), named=("c",))], {"c": resources("gpu:1")}), True, ""),
        (Queue([Job("1", False, ("a", "c"))]), False, "c runs job 1"),
        (Queue([Job("1", False, ("c",), named=("c",))]), False, "c runs job 1"),
        (Queue([waiting(named=("c",))]), True, "c is asked for by name, by job 7"),
        (Queue([Job("1", False, ("a",), named=("a", "c"))]), True, "c is asked for by name, by job 1"),
        (Queue(reservations={"talk": ["b", "c"], "other": ["a"]}), True, "the reservation talk has c"),
        (Queue([waiting(node_count=3)]), True, "too few nodes"),
        (Queue([waiting("cpu=2", node_count=3)]), True, "too few nodes"),
        (Queue([waiting("gpu:h100:1")]), True, "too few nodes"),
        (Queue([waiting("gpu:4")]), True, "too few nodes"),
        (Queue([waiting(features="ib")]), True, "too few nodes"),
        (Queue([waiting(features="ib|other")]), True, "too few nodes"),
    ],
)
def test_what_needs_a_node(work, waits, objection):
    found = harm_rules.objections(document(THREE), document(TWO), loaded(document(THREE)), work, ["c"], waits=waits)
    assert [line[: len(objection)] for line in found] == [objection] * bool(objection)


@pytest.mark.parametrize(
    ("old", "new", "work", "objection"),
    [
        (" Gres=gpu:l4:2", "", Queue([Job("1", False, ("a",)), waiting("gpu:1")], {"a": resources("gpu:l4:0")}), ""),
        (
            " Gres=gpu:l4:2",
            "",
            Queue(in_use={"a": resources("gpu:l4:1"), "c": resources("gpu:1")}),
            "jobs hold GPUs or other GRES of a",
        ),
        ("l4:2", "2", Queue(in_use={"b": resources("gpu:l4:1")}), "jobs hold GPUs or other GRES of b"),
        ("h100:8", "h100:8,shard:8", Queue(in_use={"c": resources("gpu:1")}), ""),
        ("gpu:h100:8", "shard:8", Queue([waiting("gpu:4")]), "too few nodes"),
        (" Gres=gpu:l4:2", "", Queue([waiting("gpu:1", named=("a",))]), "too few nodes"),
        ("Name=c", "Name=d", Queue([Job("1", False, ("c",))]), "c runs job 1"),
        ("Name=p", "Name=q", Queue([Job("1", False, ("a",), partitions=("other",))]), ""),
        ("GresTypes=gpu\n", "", Queue([waiting("gpu:99")]), "too few nodes"),
        ("Name=p", "Name=q", Queue([Job("1", False, ("a",), partitions=("p",))]), "the partition p has job 1"),
        ("Name=c", "Name=c CPUs=4", Queue([waiting()]), "c would get another number of CPUs"),
        ("Name=c", "Name=c CPUs=4", Queue(), ""),
    ],
)
def test_what_needs_a_nodes_gpus_or_a_partition(old, new, work, objection):
    after = document(THREE.replace(old, new))
    found = harm_rules.objections(document(THREE), after, loaded(document(THREE)), work, [], waits=False)
    assert [line[: len(objection)] for line in found] == [objection] * bool(objection)


def test_a_dynamic_node_goes_only_if_it_is_asked_to():
    running, work = loaded(document(THREE)), Queue([Job("1", False, ("c",))])
    running.nodes["c"]["State"] = "ALLOCATED+DYNAMIC_NORM"
    for leaving, expected in (([], []), (["c"], ["c runs job 1"])):
        assert harm_rules.objections(document(TWO), document(TWO), running, work, leaving, waits=False) == expected


def test_a_job_that_is_waited_for_keeps_no_partition():
    found, work = document(THREE), Queue([Job("1", False, ("c",), partitions=("p",))])
    after = document(TWO.replace("Name=p", "Name=q"))
    assert harm_rules.objections(found, after, loaded(found), work, ["c"], waits=True) == []


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ([], "names no node"),
        (["n[1-"], "gpufleet_retire: .*bracket"),
        (["n7", "n1"], "names n7, which is no node"),
        (["head"], "names head, which is no node"),
        (["twin"], "may mean any of Slurm's nodes n.2-3."),
        (["n2"], "may mean any of Slurm's nodes n.1-2."),
        (["a"], "may mean any of Slurm's nodes n.1,3."),
        (["n4"], "n4 is one of Slurm's controllers"),
        (["n3"], "n3 is one of Slurm's controllers"),
    ],
)
def test_names_that_are_refused(asked, complaint):
    main = document("SlurmctldHost=boss(10.0.0.9)\nNodeName=n[1-4] NodeHostname=a,twin,twin,boss.site")
    hosts = {"head": Standing(is_reached=True), "n2": Standing(is_reached=True, node="n1")}
    hosts |= dict.fromkeys(("a", "chief"), Standing(is_reached=True, node="n3"))

    def retire():
        nodes = retirement_rules.resolve(retirement_rules.asked_names(asked), hosts, main, Running(), {})
        retirement_rules.check(nodes, main, Running(), "chief")

    with pytest.raises(GpufleetError, match=complaint):
        retire()


def test_a_node_on_another_host_than_the_controllers_may_go():
    main = document("SlurmctldHost=boss\nNodeName=n[1-2] NodeHostname=a,boss")
    retirement_rules.check({"n1": "a"}, main, Running(), "boss")
    with pytest.raises(GpufleetError, match="n2 is one of Slurm's controllers"):
        retirement_rules.check({"n2": ""}, main, Running(), "boss")


def test_the_last_node_stays():
    retirement_rules.check({"a": ""}, document(TWO), Running(), "head")
    with pytest.raises(GpufleetError, match="no node left"):
        retirement_rules.check({"a": "", "b": ""}, document(TWO), Running(), "head")


SITES = {PATH: "SlurmctldHost=h\nNodeName=a,b CPUs=2 # ours\nPartitionName=p Nodes=a,b Default=YES\n"}


def undo(jobs=(), in_use=None, modes=False, added=(), in_play="abc", **options):
    nodes = {name: host([0, 1]) for name in ("a", "b", *added)}
    ours = planned(SITES, nodes, running=Running(is_up=True), **options).texts
    draft = Draft(ours.get, PATH, (24, 11), loaded(Document(PATH, ours.get), jobs), allows_unsafe=False)
    undone = {path: SITES.get(path) for path in ours if path not in HOOKS.values()}
    standings = {name: Standing(has_job_modes=modes) for name in nodes}
    outcome = removal_rules.draw_up(draft, undone, Queue(jobs, in_use or {}), standings, list(in_play), waits=False)
    return draft, outcome, " ".join(draft.pending)


def test_all_comes_out_under_jobs_that_have_no_gpu():
    draft, outcome, pending = undo([Job("1", False, ("a",)), waiting()], added="c", settings={"KillWait": 9})
    assert (draft.texts[PATH], pending, outcome) == (SITES[PATH], "", (True, True, ["c"], ["/s/gres.conf"]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"jobs": [Job("1", False, ("a",))], "in_use": {"a": resources("gpu:1")}}, "jobs hold GPUs"),
        ({"jobs": [waiting("gpu:1")]}, "the waiting job 7"),
        ({"jobs": [Job("1", False, ("c",))], "added": "c"}, "c runs job 1"),
        ({"added": "c", "in_play": "ab"}, "c would leave Slurm, and is not in the play"),
    ],
)
def test_the_gpus_stay_for_a_job_and_the_rest_goes(options, cause):
    draft, outcome, pending = undo(settings={"KillWait": 9}, **options)
    assert (cause in pending, outcome) == (True, (False, False, (), ()))
    assert (draft.main.definitions.keys(), draft.gres.texts) == (
        {"slurmctldhost", "grestypes"},
        draft.original.gres.texts,
    )
    assert draft.main.nodes["a"].values == {"cpus": "2", "gres": "gpu:l4:2"}


def test_the_epilog_stays_for_a_mode_and_a_feature_for_a_job_that_asks():
    draft, outcome, pending = undo(modes=True)
    assert (draft.main.get("Prolog"), draft.main.get("Epilog"), outcome.is_complete) == ("", HOOKS["Epilog"], False)
    assert "compute mode, which the epilog has to reset" in pending
    feature = draft.original.main.nodes["a"].values["features"]
    draft, outcome, pending = undo([Job("1", False, ("a",), features=feature)])
    assert (draft.main.nodes["a"].values["features"], outcome.is_complete, pending[-3:]) == (feature, False, ": 1")


def test_a_plugin_waits_for_an_empty_queue_and_the_gpus_do_not():
    asked = {"settings": {"TaskPlugin": "task/cgroup"}, "cgroup_settings": {"ConstrainDevices": "yes"}}
    draft, outcome, pending = undo([waiting()], **asked)
    assert draft.texts[PATH] == SITES[PATH].replace("h\n", "h\nTaskPlugin=task/cgroup\n")
    assert (draft.texts["/s/cgroup.conf"], outcome) == ("ConstrainDevices=yes\n", (False, True, [], ["/s/gres.conf"]))
    assert pending.startswith("putting back ConstrainDevices, TaskPlugin.")
    assert sorted(undo(**asked)[1].deleted) == ["/s/cgroup.conf", "/s/gres.conf"]


def test_the_queue_as_slurm_prints_it(node):
    node.answer(
        "^squeue",
        "1;RUNNING;n[1-2];;p;2;N/A;gres/gpu:4;N/A;N/A;a|b;\n2;PENDING;;n3;p,q;2-4;gres/gpu:2;N/A;N/A;N/A;(null);\n",
    )
    node.answer("^sinfo", "n1;gpu:l4:2(IDX:0-1);\n")
    node.answer(
        "reservations",
        "ReservationName=r Nodes=n[1-2] Flags=SPEC_NODES\nReservationName=m Nodes=n1 Flags=MAINT,ALL_NODES\n",
    )
    assert queue.read("/s") == (
        [
            Job("1", False, ("n1", "n2"), (), ("p",), 2, (("gpu", "", 1),), "a|b"),
            Job("2", True, (), ("n3",), ("p", "q"), 2, (("gpu", "", 2),), "(null)"),
        ],
        {"n1": [("gpu", "l4", 2)]},
        {"r": ("n1", "n2")},
    )


@pytest.mark.parametrize(
    ("program", "reply"), [("squeue", FAILURE), ("squeue", "1 RUNNING\n"), ("sinfo", FAILURE), ("scontrol", FAILURE)]
)
def test_a_queue_that_cannot_be_read_is_not_empty(node, program, reply):
    node.answer(f"^{program}", reply)
    with pytest.raises(GpufleetError, match=program):
        queue.read("/s")


def test_a_drain_keeps_anothers_reason_and_takes_over_ours(node):
    states = {
        "a": "IDLE",
        "b": "DOWN\n   Reason=fan [root@2026]",
        "c": "IDLE+DRAIN\n   Reason=gpufleet health: x",
        "d": "IDLE+DRAIN\n   Reason=disk",
        "e": "IDLE+DRAIN\n   Reason=gpufleet retire: r [root@2026]",
    }
    node.answer("show nodes", "".join(f"NodeName={name}\n   State={state}\n" for name, state in states.items()))
    queue.drain(Run(), "/s", [*states, "gone"], "gpufleet retire: r")
    assert node.called("update") == [
        "scontrol update NodeName=a,c State=DRAIN Reason=gpufleet retire: r",
        "scontrol update NodeName=b State=DRAIN Reason=fan",
    ]


@pytest.mark.parametrize(
    ("state", "job", "is_set_down"),
    [
        ("IDLE+COMPLETING+DRAIN+NOT_RESPONDING", "COMPLETING", True),
        ("IDLE+COMPLETING+DRAIN+NOT_RESPONDING", "SUSPENDED", False),
        ("IDLE+COMPLETING+DRAIN", "COMPLETING", False),
        ("MIXED+DRAIN+NOT_RESPONDING", "RUNNING", False),
    ],
)
def test_a_dead_node_is_set_down_only_where_that_ends_no_job(node, state, job, is_set_down):
    node.answer("show nodes", "".join(f"NodeName={name}\n   State={state}\n   Reason=r\n" for name in "ab"))
    node.answer("^squeue", f"1;{job};a;;p;1;N/A;N/A;N/A;N/A;;\n")
    node.answer("^squeue.*--nodelist=", f"{job};\n")
    queue.wait(Run(check_mode=True), "/s", ["a"], kill=False, seconds=1)
    assert queue.wait(Run(), "/s", ["a"], kill=False, seconds=1) == {"work": ["job 1"]}
    assert node.called("update|scancel") == ["scontrol update NodeName=a State=DOWN Reason=r"] * is_set_down


@pytest.mark.parametrize(
    ("is_up", "work", "complaint"), [(True, [waiting(named=("c",))], "New work arrived"), (False, [], "has stopped")]
)
def test_the_controller_is_not_given_files_that_a_new_job_would_suffer_from(monkeypatch, is_up, work, complaint):
    plan = SimpleNamespace(is_up=True, config=PATH, before={"slurm.conf": THREE}, texts={"slurm.conf": TWO})
    monkeypatch.setattr(subtracting.controller, "apply", lambda *_: {"is_up": True})
    monkeypatch.setattr(subtracting.state, "running", lambda _: loaded(document(THREE)))
    monkeypatch.setattr(queue, "read", lambda _: Queue())
    assert subtracting.apply(Run(), plan, ["c"]) == {"is_up": True}
    monkeypatch.setattr(subtracting.state, "running", lambda _: loaded(document(THREE)) if is_up else Running())
    monkeypatch.setattr(queue, "read", lambda _: Queue(work))
    assert complaint in subtracting.apply(Run(), plan, ["c"])["rejection"]
    assert subtracting.apply(Run(check_mode=True), plan, ["c"]) == {"is_up": True}  # which has waited for nothing
    plan.is_up = False
    assert subtracting.apply(Run(), plan, ["c"]) == {"is_up": True}


@pytest.mark.parametrize("flags", ["", "ReconfigFlags=KeepPartInfo\n"])
def test_a_partition_that_slurm_carries_over_loses_the_node_first(node, monkeypatch, flags):
    before, after = (flags + text.replace("ALL", nodes) for text, nodes in ((THREE, "a,b,c"), (TWO, "a,b")))
    plan = SimpleNamespace(config=PATH, before={"slurm.conf": before}, texts={"slurm.conf": after})
    monkeypatch.setattr(subtracting.state, "running", lambda _: loaded(document(before)))
    monkeypatch.setattr(subtracting.client, "partitions", lambda _: {"p": {"Nodes": "a,b,c"}})
    subtracting._refuse_harm(plan, ["c"])
    assert node.called("update") == ["scontrol update PartitionName=p Nodes=a,b"] * bool(flags)


@pytest.mark.parametrize(
    ("text", "is_unloaded", "cause"),
    [
        ("Prolog=/site\n", False, None),
        (f"Epilog={HOOKS['Epilog']}\n", False, "names them"),
        ("Include gone.conf\n", False, "not known"),
        ("PrologFlags=RunInJob\n", False, "RunInJob"),
        ("", True, "still runs with the earlier files"),
    ],
)
def test_the_hooks_stay_while_slurmd_may_call_them(node, tmp_path, monkeypatch, text, is_unloaded, cause):
    monkeypatch.setattr(recorded, "_UNLOADED", str(tmp_path / "unloaded"))
    assert recorded.why_hooks_stay(is_preview=False) is None
    node.start("slurmd", "-f", str(write(tmp_path / "slurm.conf", text)))
    node.start("slurmstepd", title="slurmstepd: [7.batch]")
    if is_unloaded:
        recorded.note_unloaded()
    found = recorded.why_hooks_stay(is_preview=False)
    assert cause in found if cause else found is None
    previewed = recorded.why_hooks_stay(is_preview=True)
    assert previewed == (found if cause in ("not known", "RunInJob") else None)


@pytest.mark.parametrize(
    ("text", "enablement", "stay"),
    [
        (f"Epilog={HOOKS['Epilog']}\n", "enabled", True),
        (f"Epilog={HOOKS['Epilog']}\n", "disabled", False),
        ("PrologFlags=RunInJob\n", "enabled", False),
    ],
)
def test_the_hooks_stay_for_a_stopped_slurmd_that_a_boot_starts(node, tmp_path, monkeypatch, text, enablement, stay):
    monkeypatch.setattr(recorded.daemons, "nodes_config", lambda: str(write(tmp_path / "slurm.conf", text)))
    node.unit("slurmd.service", ActiveState="inactive", UnitFileState=enablement)
    assert bool(recorded.why_hooks_stay(is_preview=False)) == stay


def test_a_slurmd_with_a_jobs_processes_is_not_stopped(node):
    node.unit("slurmd.service", ActiveState="active")
    node.start("slurmstepd", title="slurmstepd: [7.batch]")
    subtracting.stop_slurmd(run := Run())
    assert (run.actions, run.pending[0][-3:]) == ([], ": 7")
