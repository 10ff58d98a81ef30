"""PBS, and with it what holds for each scheduler that is found by its daemon."""

import copy
import os
import shutil
import time
from functools import partial
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.commands import Result
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain, holds, work
from ansible_collections.gpufleet.core.plugins.module_utils._drain.pbs import Pbs
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.editing import write
from tests.lab.standins import pbs
from tests.simulated import FAILURE, SILENCE
from tests.unit.drain.asking import DEFAULTS, OURS, SAYS_NOTHING, absent, kill, look, put_back, take_out


def vnode(state="free", comment=None, host="gpu1"):
    return {"Mom": f"{host}.cm.cluster", "state": state, **({"comment": comment} if comment else {})}


def job(state="R", vnodes=("gpu1",), **more):
    return {"job_state": state, "exec_vnode": "+".join(f"({one}:ncpus=1)" for one in vnodes), **more}


@pytest.fixture
def conf(tmp_path):
    return write(tmp_path / "pbs.conf", "PBS_SERVER=head\n")


@pytest.fixture
def mom(start_daemon, conf):
    return start_daemon("pbs_mom", "pbsnodes", PBS_CONF_FILE=conf, TOKEN="secret")


@pytest.fixture
def server(mom, serve):
    state = {"is_operator": True, "vnodes": {"gpu1": vnode(), "gpu10": vnode(host="gpu10")}, "jobs": {}}
    state["environments"] = serve("pbs_mom", partial(pbs.answer, state))
    return state


@pytest.mark.parametrize("comment", [None, "rack 4", "node down twice in May", "long " * 30 + 'and "quoted"'])
def test_a_node_goes_out_and_comes_back_with_its_comment(server, conf, comment):
    server["vnodes"]["gpu1"] = vnode(comment=comment)
    before = copy.deepcopy(server["vnodes"])
    assert take_out(check_mode=True).digest.interruptions == [f"drain gpu1 in PBS ({OURS})"]
    assert (server["vnodes"], holds.load(), look().is_out, put_back(check_mode=True).actions) == (before, [], False, [])
    take_out(why="first")
    assert (bool(take_out().actions), take_out().actions, take_out(purpose="remove").actions) == (True, [], [])
    assert (server["vnodes"]["gpu1"], absent()) == (vnode("offline", OURS), {"gpu1": "upgrade"})
    assert look()[2:] == (True, "upgrade", OURS, False, ["gpu1"])
    assert (put_back(purpose="remove").actions, put_back(check_mode=True).actions) == ([], ["resume gpu1 in PBS"])
    assert (look().is_out, put_back().actions) == (True, ["resume gpu1 in PBS"])
    assert (server["vnodes"], os.path.exists(holds.PATH)) == (before, False)
    assert server["environments"][0] == {"PBS_CONF_FILE": str(conf)}


@pytest.mark.parametrize("comment", [None, "bad DIMM"])
def test_what_someone_else_took_out_stays_theirs(server, comment):
    server["vnodes"]["gpu1"] = vnode("offline", comment)
    assert (take_out().actions, put_back().actions, server["vnodes"]["gpu1"]) == ([], [], vnode("offline", comment))
    assert (look().is_out_by_others, absent()) == (True, {"gpu1": ""})
    server["vnodes"]["gpu1[0]"] = vnode()
    assert look().is_out is False
    take_out()
    assert (server["vnodes"]["gpu1[0]"], look().purpose) == (vnode("offline", OURS), "upgrade")
    put_back()
    assert (server["vnodes"]["gpu1"], server["vnodes"]["gpu1[0]"]) == (vnode("offline", comment), vnode())


@pytest.mark.parametrize(
    ("meanwhile", "after"),
    [(vnode("offline", "mine now"), vnode("offline", "mine now")), (vnode("free", OURS), vnode())],
)
def test_what_an_administrator_does_meanwhile_stands(server, meanwhile, after):
    take_out()
    server["vnodes"]["gpu1"] = dict(meanwhile)
    put_back()
    assert (server["vnodes"]["gpu1"], holds.load()) == (after, [])


def test_a_node_that_was_resumed_by_hand_only_loses_our_comment(server):
    server["vnodes"]["gpu1"] = vnode("free", OURS)
    assert put_back().actions == ["take our comment off gpu1 in PBS"]


def test_a_silent_node_holds_up_no_resume_and_keeps_the_sites_comment(server):
    server["vnodes"]["gpu1"] = vnode("down", "rack 4")
    assert put_back().actions == []
    take_out()
    server["vnodes"]["gpu1"]["state"] = "offline"
    put_back()
    assert server["vnodes"]["gpu1"] == vnode(comment="rack 4")


def test_the_comment_is_enough_for_a_node_that_has_lost_its_disk(server):
    server["vnodes"]["gpu1"] = vnode("offline", OURS)
    put_back()
    assert server["vnodes"]["gpu1"] == vnode()


def test_a_node_returns_only_once_its_daemon_runs_and_answers(node, server, mom, start_daemon, conf):
    server["vnodes"]["gpu1"] = vnode("down", "node down: communication closed")
    take_out()
    with pytest.raises(GpufleetError, match=r"stays out of service in PBS.*has it as down,offline"):
        put_back()
    server["vnodes"]["gpu1"]["state"] = "offline"
    shutil.rmtree(mom)
    assert look().purpose == "upgrade"
    with pytest.raises(GpufleetError, match="pbs_mom does not run"):
        put_back()
    node.answer("^pbsnodes -av", FAILURE, "")
    with pytest.raises(GpufleetError, match=r"left PBS for good, delete .*drain\.json"):
        look()
    start_daemon("pbs_mom", "pbsnodes", PBS_CONF_FILE=conf)
    node.answer("^pbsnodes -av", FAILURE, FAILURE, "")
    put_back()
    assert server["vnodes"]["gpu1"] == vnode()


def test_jobs_count_on_each_of_their_nodes_and_while_suspended(server):
    limit = {"Resource_List.walltime": "168:00:00", "resources_used.walltime": "167:00:00"}
    wide = [*(f"other{number}" for number in range(9)), "gpu1"]
    server["jobs"] = {
        "1.head": job(vnodes=wide, **limit),
        "2.head": job(vnodes=["gpu10"]),
        "3.head": job("S", ["gpu10"]),
    }
    assert (look().work, round((look().free_at - time.time()) / 60)) == (["PBS job 1.head"], 60)
    server["jobs"]["5.head"] = job("S")
    assert look().work == ["PBS job 1.head", "PBS job 5.head"]
    del server["jobs"]["5.head"]
    server["jobs"]["4[2].head"] = job("S", wide, **limit)
    assert (look().work, look().free_at) == (["PBS job 1.head", "PBS job 4[2].head"], None)
    assert (len(kill(check_mode=True)), kill(), list(server["jobs"]), look().free_at) == (
        2,
        [],
        ["2.head", "3.head"],
        0,
    )


def test_a_job_that_ends_between_two_questions_is_no_error(node, server):
    server["jobs"]["1.head"] = job()
    node.answer("^qstat", Result(153, "", "qstat: Unknown Job Id 1.head\n"))
    assert look()[:2] == (["PBS job 1.head"], None)


def test_a_job_that_the_node_lists_has_its_limit_wherever_qstat_places_it(node, server):
    server["jobs"]["1.head"] = job()
    node.answer("^qstat", "Job Id: 1.head\n    job_state = R\n    Resource_List.walltime = 01:00:00\n")
    assert round((look().free_at - time.time()) / 60) == 60


@pytest.mark.parametrize("command", ["pbsnodes", "qselect", "qstat", "qdel"])
@pytest.mark.parametrize("reply", [FAILURE, SILENCE, Result(1, "", "")])
def test_a_command_that_fails_stops_the_step(node, server, command, reply):
    server["jobs"]["1.head"] = job()
    node.answer(f"^{command}", reply)
    with pytest.raises(GpufleetError, match=f"PBS .pbs_mom. schedules this node.*`{command}.*gpufleet_drained_by_site"):
        kill()


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (SAYS_NOTHING, "lists no node"),
        ("gpu2\n     state = free\n", "no hosts called gpu1"),
        ("a\n     Mom = gpu1.a\n     state = free\nb\n     Mom = gpu1.b\n     state = free\n", "2 hosts called gpu1"),
    ],
)
def test_a_list_without_the_one_node_stops_the_step(node, server, reply, said):
    node.answer("^pbsnodes", reply)
    with pytest.raises(GpufleetError, match=said):
        work.require_drainable(DEFAULTS, Situation())
    assert "Nothing is resumed in PBS" in put_back().warnings[0]


def test_missing_rights_and_a_change_without_effect(node, server):
    server["is_operator"] = False
    with pytest.raises(GpufleetError, match=r"Unauthorized Request.*operators \+= root@NODE"):
        take_out()
    assert (put_back().actions, holds.load()) == ([], [])
    server["is_operator"] = True
    node.answer("^pbsnodes -[or]", SAYS_NOTHING, "", SAYS_NOTHING)
    with pytest.raises(GpufleetError, match="is not offline"):
        take_out()
    take_out()
    with pytest.raises(GpufleetError, match="still has gpu1 out of service"):
        put_back()


@pytest.mark.parametrize(
    "text", ["PBS_MOM_NODE_NAME=n7\n", "\ufeffPBS_MOM_NODE_NAME=n7\r\n", "PBS_LEAF_NAME=ib7:15003\n"]
)
def test_the_node_has_the_name_that_its_daemon_gives_it(server, conf, text):
    conf.write_bytes(text.encode())
    server["vnodes"]["n7"] = vnode(host="ib7")
    take_out()
    assert absent() == {"n7": "upgrade"}


def test_a_users_process_of_that_name_is_not_followed(node, start_daemon, serve, conf):
    start_daemon("pbs_mom", "pbsnodes", user=1000, PBS_CONF_FILE="/home/a/conf")
    with pytest.raises(GpufleetError, match="no pbs_mom here was started by root"):
        look()
    assert node.called("^pbsnodes") == []
    start_daemon("pbs_mom", "pbsnodes", PBS_CONF_FILE=conf)
    serve("pbs_mom", partial(pbs.answer, {"vnodes": {"gpu1": vnode()}, "jobs": {}}))
    assert look().names == ["gpu1"]
    start_daemon("pbs_mom", "pbsnodes", PBS_CONF_FILE="/etc/second.conf")
    with pytest.raises(GpufleetError, match="several pbs_mom"):
        look()


def test_missing_commands_are_named(server, tmp_path):
    (tmp_path / "apps/pbs_mom/bin/pbsnodes").unlink()
    with pytest.raises(GpufleetError, match="pbsnodes is neither with"):
        look()


def test_commands_are_looked_for_on_the_daemons_path(start_daemon, conf, tmp_path):
    start_daemon("pbs_mom", "other", PBS_CONF_FILE=conf, PATH=f"/none:{write(tmp_path / 'site/pbsnodes', '').parent}")
    assert Pbs.find()._programs == str(tmp_path / "site")


def test_a_role_does_not_disturb_an_idle_node_and_a_playbook_may(server):
    platform = Platform(None, "", False, DEFAULTS, Situation(), {})
    assert "PBS (pbs_mom) schedules this node" in drain.obstacle(platform, every=True)
    assert drain.obstacle(platform, every=True, is_drained_by_us=True) is None
    server["jobs"]["1.head"] = job()
    assert "PBS job 1.head" in drain.obstacle(platform, every=True, is_drained_by_us=True)


def test_a_node_that_the_site_has_drained_is_left_alone_there(node, server):
    by_site = SharedSettings(drained_by_site=True)
    assert (take_out(by_site).actions, look(by_site).names, put_back(by_site).pending, kill(by_site)) == ([],) * 4
    assert node.called("^pbsnodes") == []
    take_out()
    assert ("stays drained in PBS" in put_back(by_site).pending[0], look().purpose) == (True, "upgrade")
    assert put_back(by_site, "remove").pending == []


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"format": 2, "holds": []}',
        '{"format": 1, "holds": [{"scheduler": "PBS"}]}',
        '{"format": 1, "holds": [1]}',
    ],
)
def test_a_damaged_note_is_named(server, text):
    write(Path(holds.PATH), text)
    with pytest.raises(GpufleetError, match=r"drain\.json"):
        take_out()
    assert server["vnodes"]["gpu1"] == vnode()
