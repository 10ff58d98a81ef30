"""The controller's side of accept.yml, on a node of Kubernetes whose answers are given."""

from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import AcceptSettings
from ansible_collections.gpufleet.core.plugins.plugin_utils import _notes
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import accept, accept_sheet, drain, host

LOST = AnsibleConnectionFailure("no route")
FREE, POD = {"work": [], "is_out": False}, {"work": ["pod a/b"], "is_out": True}
PASSED, FAILED = ({"acceptance": {"status": status, "reason": "why"}} for status in ("passed", "failed"))


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Runs the playbook's steps, and gives the functions that were called and the node's failure."""
    clock = count(step=100)
    monkeypatch.setattr(_notes, "path", lambda name: tmp_path / name)
    monkeypatch.setattr(host, "find_python", lambda step: "")
    monkeypatch.setattr(drain, "kubectl_host", lambda step: "head")
    monkeypatch.setattr(drain, "_target", lambda step: {})
    monkeypatch.setattr(accept_sheet, "time", SimpleNamespace(monotonic=lambda: next(clock), sleep=lambda _: None))

    def play(**given):
        calls = []
        answers = {
            "look": [{"skip": "", "inherits": ""}],
            "outlook": [FREE],
            "take": [{"taken": {"was_held": False}}],
            "start": [{"busy": ""}],
            "wait": [PASSED],
            **given,
        }

        def call(function, *_, **__):
            calls.append(name := function.rpartition(".")[2])
            replies = answers.get(name, [{}])
            if isinstance(reply := replies.pop(0) if replies[1:] else replies[0], Exception):
                raise reply
            return reply if "module_stderr" in reply else {"actions": [], **reply}

        step = Mock(host="gpu1", variables={"inventory_hostname": "gpu1"}, check_mode=False, call=call)
        step.read.return_value = AcceptSettings()
        for work in (accept.look, accept.look_for_pods, accept.take, accept.cordon):
            work(step)
        if accept.start(step)["is_running"]:
            accept.wait(step)
            accept.finish(step)
        accept.uncordon(step)
        return " ".join(calls), accept.verdict(step).get("msg", "")

    return play


def test_only_a_pass_is_uncordoned(play):
    assert play() == ("look outlook take cordon outlook start wait finish uncordon", "")
    assert play(wait=[FAILED]) == ("look outlook take cordon outlook start wait finish", "Not accepted: why.")
    calls, failure = play(finish=[{"failed": True, "msg": "It did not come into service."}])
    assert (calls.endswith("finish"), failure) == (True, "It did not come into service.")


def test_a_node_with_a_pod_is_left_or_given_back(play):
    busy = "Not tested: The node is busy with pod a/b. Run again once it is idle."
    assert play(outlook=[POD]) == ("look outlook", busy)
    assert play(outlook=[FREE, POD]) == ("look outlook take cordon outlook give_back uncordon", busy)
    assert play(outlook=[{**FREE, "is_out": True}, POD])[0].endswith("give_back")


def test_a_drain_that_was_refused_half_way_is_taken_back(play):
    refused = {"failed": True, "msg": "PBS says no", "taken": {"was_held": False}}
    assert play(take=[refused]) == ("look outlook take give_back uncordon", "Not tested: PBS says no.")


def test_a_lost_connection_is_tried_again_for_a_while(play):
    calls, failure = play(
        wait=[LOST, {"failed": True, "module_stderr": "Killed", "exception": "Traceback"}, {"progress": "x"}, PASSED]
    )
    assert (calls.count("wait"), failure) == (4, "")
    calls, failure = play(wait=[LOST])
    assert calls.endswith("wait")
    assert "The node stays drained. Once it answers, run accept.yml again" in failure
    assert play(wait=[{"failed": True, "module_stderr": "Traceback"}])[0].count("wait") == 1
    assert play(look=[LOST]) == ("look", "Not tested: gpu1 cannot be reached: no route.")
