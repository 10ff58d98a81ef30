"""The fleet's summary, from an account to its lines and its data."""

import pytest
from ansible_collections.gpufleet.core.plugins.plugin_utils._summary import report, telling, wording
from ansible_collections.gpufleet.core.plugins.plugin_utils._summary.account import Entry, Kind, Opening

from tests.summaries import fleet_of


def made(entries, hosts=("a1", "a2", "a3"), dropped=(), is_preview=True, stops_early=False):
    finishers = None if stops_early else [host for host in hosts if host not in dropped]
    return report.make(Opening("site", list(hosts), is_preview, "", "error"), entries, finishers)


def body(entries, **options):
    return [" ".join(line.split()) for line in wording.lines(made(entries, **options))[1:]]


def test_a_thousand_hosts_with_five_outcomes_fit_a_screen():
    lines = wording.lines(report.make(*fleet_of(1000)))
    assert (
        lines[0]
        == "Fleet summary: 1000 hosts. 200 would change, 100 pending, 100 failed, 100 unreachable, 500 as asked."
    )
    assert [line.split(None, 1) for line in lines[1:]] == [
        ["gpu[00001-00100]", "would reboot, because nouveau has the GPUs"],
        [
            "gpu[00301-00400]",
            "failed: The GPUs are not usable. ERROR nvml.lost: GPU 4 is gone (as on gpu00301, and 99 more like it)",
        ],
        ["gpu[00401-00500]", "unreachable"],
        [
            "gpu[00201-00300]",
            "pending: restarting docker.service for features.cdi, which would interrupt work: it would stop "
            "job-c8 (as on gpu00201, and 99 more like it)",
        ],
        ["gpu[00001-00100]", "would install driver 595.71.05 (25 changes in all)"],
        ["gpu[00101-00200]", "would edit /etc/docker/daemon.json"],
    ]


def test_outcomes_that_all_differ_still_fit_and_every_kind_is_shown():
    hosts = [f"n{number}" for number in range(0, 3000, 3)]
    kinds = [Kind.INTERRUPTION, Kind.PENDING, Kind.FAILURE, Kind.CHANGE, Kind.NOTICE]
    entries = [Entry(host, kind, f"{kind.value}-of-{host}") for host in hosts for kind in kinds]
    lines = wording.lines(made(entries, hosts))
    assert len(lines) <= wording.MOST_LINES < 40
    assert max(map(len, lines)) < 200
    assert all(f"{kind.value}-of-n0" in "".join(lines) for kind in kinds)
    assert sum("(994 hosts)  and 994 more lines" in line for line in lines) == len(kinds)


def test_versions_are_never_folded_away():
    entries = [Entry(f"a{n}", Kind.HEADLINE, f"install driver 595.{n}.05") for n in range(1, 6)]
    assert body(entries) == [f"a{n} would install driver 595.{n}.05" for n in range(1, 6)]


def test_a_hosts_own_name_does_not_keep_its_line_apart():
    entries = [Entry(f"a{n}.lab", Kind.INTERRUPTION, f"drain a{n} in Slurm") for n in (1, 2)]
    assert body(entries, hosts=["a1.lab", "a2.lab"], is_preview=False) == ["a1.lab,a2.lab done: drain NODE in Slurm"]


def test_nor_does_its_name_in_slurm():
    entries = [Entry(f"a{n}", Kind.INTERRUPTION, f"drain cn{n} in Slurm") for n in (1, 2, 3)]
    entries += [Entry(f"a{n}", Kind.NAME, f"cn{n}") for n in (1, 2, 3)]
    assert body(entries) == ["a[1-3] would drain NODE in Slurm"]


def test_the_one_host_with_another_value_has_its_own_line():
    entries = [Entry(f"a{n}", Kind.CHANGE, f"set GPU 0 to {watts} W") for n, watts in enumerate((700, 700, 100), 1)]
    assert body(entries) == ["a[1-2] would set GPU 0 to 700 W", "a3 would set GPU 0 to 100 W"]


def test_a_few_causes_get_a_line_each():
    entries = [
        Entry(host, Kind.PENDING, f"a reboot. Not done: {why}") for host, why in (("a1", "x"), ("a2", "y"), ("a3", "x"))
    ]
    assert body(entries) == ["a[1,3] pending: a reboot. Not done: x", "a2 pending: a reboot. Not done: y"]


def test_what_interrupts_comes_first_and_a_host_outside_the_play_has_its_own_lines():
    result = {"actions": ["edit slurm.conf", "restart slurmctld"], "digest": {"interruptions": ["restart slurmctld"]}}
    entries = [Entry("a1", Kind.CHANGE, "write a file"), *telling.entries("ctl", result, concerns_cluster=True)]
    assert body(entries) == [
        "ctl would restart slurmctld",
        "ctl for the whole cluster, would edit slurm.conf",
        "a1 would write a file",
    ]
    assert wording.lines(made(entries))[0] == "Fleet summary: 4 hosts. 2 would change, 2 as asked."


def test_a_failure_counts_only_if_no_rescue_has_made_it_good():
    entries = [Entry(host, Kind.SETBACK, text) for host in ("a1", "a2") for text in ("first", "last")]
    assert body(entries, dropped=["a2", "a3"]) == [
        "a2 failed: last",
        "a3 failed: Ansible has stopped for this host after a failed task. See the error above.",
    ]


def test_after_an_early_stop_no_host_is_as_asked():
    heading = wording.lines(made([Entry("a1", Kind.SETBACK, "no")], stops_early=True))[0]
    assert heading == "Fleet summary: 3 hosts. 1 failed, 2 unfinished. The playbook stopped early."


def test_a_long_failure_keeps_its_cause_and_its_outcome():
    failure = f"dpkg failed: {'Unpacking a package ... ' * 200}No space left. It stays drained."
    (line,) = body([Entry("a1", Kind.FAILURE, failure)])
    assert (line[:22], line[-32:], len(line) < 410) == (
        "a1 failed: dpkg failed",
        "No space left. It stays drained.",
        True,
    )


def test_a_nodes_text_cannot_steer_the_terminal():
    assert body([Entry("a1", Kind.PENDING, "x\x1b[2J\ny")]) == ["a1 pending: x\ufffd[2J y"]


@pytest.mark.parametrize(("fail_on", "hosts"), [("error", []), ("pending", ["a1"]), ("change", ["a1", "a2"])])
def test_fail_on(fail_on, hosts):
    entries = [Entry("a1", Kind.PENDING, "x"), Entry("a2", Kind.CHANGE, "y"), Entry("a3", Kind.LEFTOVER, "z")]
    assert report.offenders(made(entries), fail_on) == hosts
