"""Grid Engine. The lab has the real one; these are its rarer answers."""

import os
import time
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.commands import Result
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._drain import holds, work
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.simulated import FAILURE, SILENCE
from tests.unit.drain.asking import DEFAULTS, OURS, SAYS_NOTHING, absent, kill, look, put_back, take_out

START = 1_800_000_000
MARK = "@gpufleet.upgrade.gpu1.cm"


class Master:
    def __init__(self):
        self.states = {"gpu1.cm": {"all.q": "a", "long.q": "", "broken.q": "d"}, "gpu2.cm": {"all.q": ""}}
        self.groups, self.jobs, self.limit, self.used = set(), "", "infinity", 0

    def answer(self, program, *arguments):
        return getattr(self, program)(*arguments) or (0, "", "")

    def qhost(self, *arguments):
        shown = "<host name='global'></host>"
        for host in ["gpu1.cm"] if "-h" in arguments else self.states:
            shown += f"<host name='{host}'>"
            for name, state in self.states[host].items():
                values = {"slots_used": self.used, "state_string": state}
                inner = "".join(f"<queuevalue name='{key}'>{value}</queuevalue>" for key, value in values.items())
                shown += f"<queue name='{name}'>{inner}</queue>"
            shown += "</host>"
        return 0, f"<?xml version='1.0'?>\n<qhost>{shown}</qhost>", ""

    def qstat(self, *_):
        limit = f'<resource name="h_rt" type="qf">{self.limit}</resource>'
        own = f"<Queue-List><name>all.q@gpu1.cm</name>{limit}{self.jobs}</Queue-List>"
        other = f"<Queue-List><name>all.q@gpu2.cm</name>{job(99)}</Queue-List>"
        return 0, f"<job_info><queue_info>{own}{other}</queue_info></job_info>", ""

    def qmod(self, flag, instances):
        for name, host in (one.split("@") for one in instances.split(",")):
            self.states[host][name] = self.states[host][name].replace("d", "") + "d" * (flag == "-d")

    def qconf(self, flag, argument=None):
        if flag == "-Ahgrp":
            self.groups.add(Path(argument).read_text().split()[1])
        elif flag == "-dhgrp":
            self.groups.remove(argument)
        return (0, "\n".join(self.groups), "") if self.groups or argument else (1, "", "no host group list defined\n")

    def qdel(self, *_):
        self.jobs = ""


def job(number, limit=None, task=None):
    start = time.strftime("%Y-%m-%dT%H:%M:%S.123", time.localtime(START))
    inner = f"<JB_job_number>{number}</JB_job_number><JB_name>\x1b</JB_name><JAT_start_time>{start}</JAT_start_time>"
    inner += f'<hard_request name="h_rt">{limit}</hard_request>' * bool(limit) + f"<tasks>{task}</tasks>" * bool(task)
    return f"<job_list>{inner}</job_list>"


@pytest.fixture
def master(start_daemon, serve):
    start_daemon("sge_execd", "qmod", SGE_CELL="site")
    serve("sge_execd", (master := Master()).answer)
    return master


@pytest.fixture
def states(master):
    return master.states["gpu1.cm"]


def test_only_the_queues_that_we_disabled_are_enabled(master, states):
    before = dict(states)
    assert take_out(check_mode=True).actions[0].endswith("queues: all.q, long.q")
    assert (states, holds.load(), look().is_out) == (before, [], False)
    take_out(why="first")
    states.update({"new.q": "", "long.q": ""})
    assert (take_out().actions[0].endswith("queues: long.q, new.q"), take_out().actions) == (True, [])
    assert (look().reason, absent(), master.groups) == (OURS, {"gpu1.cm": "upgrade"}, {MARK})
    assert (take_out(purpose="remove").actions, put_back(purpose="remove").actions, master.groups) == ([], [], {MARK})
    put_back()
    assert (states, master.groups, holds.load()) == ({**before, "new.q": ""}, set(), [])


def test_a_host_that_the_site_has_disabled_stays_theirs(master, states):
    states.update({"all.q": "d", "long.q": "d"})
    assert (take_out().actions, put_back().actions, set(states.values()), master.groups) == ([], [], {"d"}, set())
    assert (look().is_out_by_others, absent()) == (True, {"gpu1.cm": ""})


def test_a_host_that_the_site_has_disabled_is_not_marked(master, states):
    states.update({"all.q": "d", "long.q": "d"})
    take_out()
    assert (master.groups, holds.load()) == (set(), [])


def test_a_mark_is_made_once_and_not_by_a_preview(node, master):
    take_out()
    take_out()
    master.groups.clear()
    take_out(why="other", check_mode=True)
    assert (len(node.called("-Ahgrp")), look().reason) == (1, OURS)


def test_a_name_that_stands_for_two_hosts(node, master):
    node.answer("^qhost", master.qhost()[1])
    with pytest.raises(GpufleetError, match="stands for 2 hosts"):
        look()


def test_a_mark_that_is_left_over_does_not_make_a_dead_host_ours(master):
    master.groups.add("@gpufleet.upgrade.gpu2.cm")
    master.states["gpu2.cm"]["all.q"] = "au"
    assert absent() == {"gpu2.cm": ""}


def test_a_silent_host_stays_disabled(states):
    take_out()
    states["all.q"] = "adu"
    with pytest.raises(GpufleetError, match=r"has all\.q there as adu"):
        put_back()


def test_without_its_note_a_node_is_reported_and_not_enabled(master, states):
    take_out()
    os.unlink(holds.PATH)
    assert ("no longer says which queues" in put_back().pending[0], look().is_out) == (True, True)
    states.update(dict.fromkeys(states, ""))
    assert (put_back().pending, master.groups) == ([], set())


def test_a_node_that_may_not_mark_itself_is_drained_all_the_same(node, master):
    node.answer("^qconf -Ahgrp", Result(1, "", "denied: root must be manager for this operation"))
    assert ("qconf -ah NODE" in take_out().warnings[0], look().purpose) == (True, "upgrade")
    assert (bool(put_back().actions), look().is_out) == (True, False)


def test_a_host_that_may_only_submit_is_refused_in_the_preview(node, master):
    node.answer("^qconf|^qmod", Result(1, "", 'denied: host "gpu1.cm" is not an admin host'))
    for attempt in (look, take_out, lambda: work.require_drainable(DEFAULTS, Situation())):
        with pytest.raises(GpufleetError, match="qconf -ah NODE"):
            attempt()
    assert (put_back().actions, holds.load()) == ([], [])


@pytest.mark.parametrize(
    ("own", "queues", "seconds"),
    [(None, "infinity", None), ("60", "infinity", 60), (None, "2:00:00:00", 172800), ("1::", "48:00:00", 3600)],
)
def test_the_lesser_limit_counts(master, own, queues, seconds):
    master.jobs, master.limit = job(7, own, task=3) * 2, queues
    assert look()[:2] == (["Grid Engine job 7.3"], seconds and START + seconds)


def test_used_slots_count_though_no_job_is_shown(node, master):
    master.jobs = job(7)
    assert (kill(check_mode=True), kill(), node.called("^qdel")) == (["Grid Engine job 7"], [], ["qdel 7"])
    master.used = 1
    assert (kill(), node.called("^qdel")) == (["Grid Engine job (not listed)"], ["qdel 7"])
    master.jobs = job(8)
    assert look().work == ["Grid Engine job 8"]


@pytest.mark.parametrize("command", ["qhost", "qstat", "qmod", "qdel", "qconf -shgrpl"])
@pytest.mark.parametrize("reply", [FAILURE, SILENCE])
def test_a_command_that_fails_stops_the_step(node, master, command, reply):
    master.jobs = job(7)
    node.answer(f"^{command}", reply)
    with pytest.raises(GpufleetError, match=f"Grid Engine .sge_execd. schedules this node.*`{command}"):
        (take_out if command.startswith(("qmod", "qconf")) else kill)()


@pytest.mark.parametrize(
    ("command", "reply", "said"),
    [
        ("qhost", SAYS_NOTHING, "shows no queue"),
        ("qhost", "<qhost><host name='gpu1'><queue name='all.q'/></host></qhost>", "shows no queue"),
        ("qstat", SAYS_NOTHING, "no list of jobs: nothing"),
        ("qstat", "<comunication_error/>", "no list of jobs: <comunication_error/>"),
        ("qmod", SAYS_NOTHING, "still enabled"),
    ],
)
def test_a_reply_that_proves_nothing_stops_the_step(node, master, command, reply, said):
    node.answer(f"^{command}", reply)
    with pytest.raises(GpufleetError, match=said):
        (take_out if command == "qmod" else look)()
