"""LSF."""

import time
from functools import partial

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.commands import Result
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._drain import holds

from tests.lab.standins import lsf
from tests.simulated import FAILURE, SILENCE
from tests.unit.drain.asking import OURS, SAYS_NOTHING, absent, kill, look, put_back, take_out


@pytest.fixture
def cluster(start_daemon, serve):
    start_daemon("sbatchd", "bhosts", LSF_ENVDIR="/cm/conf", LSB_JOBID="1")
    state = {"root_is_admin": True, "hosts": {"gpu1.cm": {}, "gpu2.cm": {"status": "closed_Full"}}, "jobs": {}}
    state["environments"] = serve("sbatchd", partial(lsf.answer, state))
    return state


@pytest.fixture
def host(cluster):
    return cluster["hosts"]["gpu1.cm"]


@pytest.mark.parametrize("status", ["ok", "closed_Full"])
def test_a_host_is_closed_and_opened(cluster, host, status):
    host.update(status=status, comment="an old one")
    assert (bool(take_out(check_mode=True).actions), absent()) == (True, {})
    take_out(why="first")
    assert (bool(take_out().actions), take_out().actions, take_out(purpose="remove").actions) == (True, [], [])
    assert (absent(), look().reason, put_back(purpose="remove").actions) == ({"gpu1.cm": "upgrade"}, OURS, [])
    assert (put_back().actions, absent(), holds.load()) == (["resume gpu1.cm in LSF"], {}, [])
    assert cluster["environments"][0] == {"LSF_ENVDIR": "/cm/conf"}


@pytest.mark.parametrize("comment", ["", "bad DIMM"])
def test_a_host_that_someone_else_closed_stays_theirs(host, comment):
    take_out()
    host["comment"] = comment
    assert (take_out().actions, put_back().actions, host) == ([], [], {"is_closed": True, "comment": comment})
    assert (look().is_out_by_others, look().reason) == (True, comment or "closed_Adm")


@pytest.mark.parametrize("status", ["unavail", "unreach"])
def test_a_silent_host_is_neither_closed_nor_opened(host, status):
    host["status"] = status
    with pytest.raises(GpufleetError, match="hides whether someone else has closed it"):
        take_out()
    host.update(is_closed=True, comment=OURS)
    assert (take_out().actions, absent()) == ([], {"gpu1.cm": "upgrade"})
    with pytest.raises(GpufleetError, match=f"LSF has it as {status}"):
        put_back()


def test_a_host_that_was_opened_by_hand_is_no_longer_ours(node, cluster):
    shown = lsf.answer({**cluster, "hosts": {"gpu1": {}}}, "bhosts", "-l")[1]
    node.answer("^bhosts", f'{shown} ADMIN ACTION COMMENT: "{OURS}"\n\n')
    assert (put_back().actions, node.called("^badmin")) == ([], [])


def test_a_daemon_with_no_environment(start_daemon, serve):
    start_daemon("sbatchd", "bhosts")
    serve("sbatchd", partial(lsf.answer, {"hosts": {"gpu1.cm": {}}, "jobs": {}}))
    assert look().names == ["gpu1.cm"]


def test_our_comment_among_several(node, cluster):
    shown = lsf.answer({**cluster, "hosts": {"gpu1": {"is_closed": True}}}, "bhosts", "-l")[1]
    node.answer("^bhosts", f"{shown} ADMIN ACTION COMMENTS:\n Admin  Comment\n root  {OURS}\n\n")
    assert (look().purpose, look().reason) == ("upgrade", OURS)


def test_jobs(cluster):
    def job(stat="RUN", time_left="-", hosts=("gpu2.cm", "gpu1.cm")):
        return {"stat": stat, "time_left": time_left, "hosts": hosts}

    cluster["jobs"] = {"1[4]": job(time_left="167:59 L"), "2": job("PEND"), "3": job(hosts=["gpu2.cm"])}
    assert (look().work, round((look().free_at - time.time()) / 3600)) == (["LSF job 1[4]"], 168)
    for other in (job(), job(time_left="1:00 E"), job("SSUSP", "1:00 L")):
        cluster["jobs"]["4"] = other
        assert look()[:2] == (["LSF job 1[4]", "LSF job 4"], None)
    assert (kill(), list(cluster["jobs"])) == ([], ["2", "3"])
    cluster["jobs"]["5"] = {**job(), "is_hidden": True}
    assert kill() == ["LSF job (not listed)"]


@pytest.mark.parametrize("command", ["bhosts", "bjobs", "badmin", "bkill"])
@pytest.mark.parametrize("reply", [FAILURE, SILENCE])
def test_a_command_that_fails_stops_the_step(node, cluster, command, reply):
    cluster["jobs"]["1"] = {"stat": "RUN", "hosts": ["gpu1.cm"]}
    node.answer(f"^{command}", reply)
    with pytest.raises(GpufleetError, match=f"LSF .sbatchd. schedules this node.*`{command}"):
        (take_out if command == "badmin" else kill)()


@pytest.mark.parametrize(
    ("command", "reply", "said"),
    [
        ("bhosts", SAYS_NOTHING, "shows no host"),
        ("bhosts", "HOST  gpu1\nSTATUS CPUF\nok 1\n", "shows no host"),
        ("bjobs", "batch system daemon not responding\n", "no list of jobs"),
        ("badmin", SAYS_NOTHING, "without gpufleet's comment"),
        ("badmin", Result(255, "", "User permission denied"), "LSF_ROOT_USER=Y"),
    ],
)
def test_a_reply_that_proves_nothing_stops_the_step(node, cluster, command, reply, said):
    node.answer(f"^{command}", reply)
    with pytest.raises(GpufleetError, match=said):
        (take_out if command == "badmin" else look)()


def test_a_name_that_stands_for_a_group(node, cluster):
    node.answer("^bhosts", lsf.answer(cluster, "bhosts", "-l")[1])
    with pytest.raises(GpufleetError, match="stands for 2 hosts"):
        look()
