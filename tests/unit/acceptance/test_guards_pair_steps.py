"""The controller's side of the tests in pairs, for nodes of Kubernetes whose answers are given."""

from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ansible.errors import AnsibleConnectionFailure
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance import result_rules
from ansible_collections.gpufleet.core.plugins.module_utils._acceptance.pairs.bout_rules import Reading, Result
from ansible_collections.gpufleet.core.plugins.module_utils._base import shapes
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import AcceptSettings
from ansible_collections.gpufleet.core.plugins.plugin_utils import _notes
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import (
    accept,
    accept_pairs,
    accept_sheet,
    drain,
    host,
)

from .fleets import offer

LOST, REFUSED = AnsibleConnectionFailure("no route"), {"failed": True, "msg": "It is busy."}
AWAITING = {"acceptance": {"status": "not_run", "reason": "undecided"}, "awaits_pairs": True}
ANSWERS = {
    "course.look": {"skip": "", "inherits": ""},
    "partner.look": {"skip": "", "inherits": ""},
    "means.offer": {"offer": shapes.as_data(offer(rails=[0], nccl=False))},
    "cordon.outlook": {"work": [], "is_out": False},
    "course.take": {"taken": {"was_held": False}},
    "course.start": {"busy": ""},
    "partner.start": {"busy": ""},
    "progress.wait": AWAITING,
}


class Play:
    """`given` has other answers, by host and function."""

    def __init__(self, hosts, slow="", given=(), **settings):
        self.slow, self.given, self.calls, self.rounds = slow, dict(given), {name: [] for name in hosts}, {}
        self.steps, self._tasks = {}, count()
        groups = {"all": list(hosts), "spares": list(hosts[1:])}
        for name in hosts:
            variables = {
                "inventory_hostname": name,
                "ansible_play_hosts_all": hosts,
                "ansible_forks": 5,
                "groups": groups,
            }
            self.steps[name] = step = Mock(host=name, variables=variables, check_mode=False, secrets=set())
            step.call = lambda function, arguments=None, name=name, **_: self._answer(name, function, arguments)
            step.read.return_value = AcceptSettings(**{"accept_pairs": ["rails"], **settings})
        looks = self._task(accept.look, hosts)
        going = [name for name in hosts if looks[name]["goes_on"]]
        self._task(accept.look_for_pods, going)
        self._task(accept_pairs.survey, [name for name in going if looks[name]["in_pairs"]])
        for work in (accept.take, accept.cordon):
            self._task(work, going)
        running = [name for name, result in self._task(accept.start, going).items() if result["is_running"]]
        self._task(accept.wait, running)
        for number in (1, 2):
            self._task(accept_pairs.start, running, number)
            self._task(accept_pairs.wait, running)
        self._task(accept_pairs.conclude, running)
        self._task(accept.finish, running)
        self._task(accept.uncordon, going)
        self.failures = {name: one["msg"] for name, one in self._task(accept.verdict, hosts).items() if "msg" in one}

    def _task(self, work, hosts, *arguments):
        uuid = next(self._tasks)
        for step in self.steps.values():
            step._task._uuid = uuid
        return {name: work(self.steps[name], *arguments) for name in hosts}

    def _answer(self, name, function, arguments):
        self.calls[name].append(function := ".".join(function.split(".")[-2:]))
        if isinstance(reply := self.given.get((name, function)), Exception):
            raise reply
        return {"actions": [], **(reply or self._usual(name, function, arguments))}

    def _usual(self, name, function, arguments):
        if function == "rounds.start":
            self.rounds[name] = arguments
        if function == "rounds.wait":
            return {"readings": shapes.as_data(self._readings(name)), "stopped": ""}
        if "outcomes" in (arguments or ()):
            return {
                "acceptance": result_rules.entry([result_rules.Outcome(**one) for one in arguments["outcomes"]], "")
            }
        return ANSWERS.get(function, {})

    def _readings(self, name):
        for bout in self.rounds[name]["bouts"]:
            hosts = (name, bout["partner"])[:: 1 if bout["leads"] else -1]
            is_there = (bout["partner"], "rounds.start") not in self.given
            result = Result("measured", 90 if self.slow in hosts else 390) if is_there else Result("unrun")
            yield Reading(self.rounds[name]["orders"]["number"], "rail 0", hosts, 1, result)

    def having(self, function):
        return "".join(name for name, calls in self.calls.items() if function in calls)


@pytest.fixture(autouse=True)
def _controller(tmp_path, monkeypatch):
    clock = count(step=1000)
    monkeypatch.setattr(_notes, "path", lambda name: tmp_path / name)
    monkeypatch.setattr(host, "find_python", lambda step: "")
    monkeypatch.setattr(drain, "kubectl_host", lambda step: "head")
    monkeypatch.setattr(drain, "_target", lambda step: {})
    monkeypatch.setattr(accept_sheet, "time", SimpleNamespace(monotonic=lambda: next(clock), sleep=lambda _: None))


def test_the_slow_node_alone_stays_cordoned_and_each_bout_has_its_own_secret_key():
    play = Play("abcd", slow="b")
    assert (list(play.failures), play.having("cordon.uncordon")) == (["b"], "acd")
    keys = {name: orders["bouts"][0]["key"] for name, orders in play.rounds.items()}
    assert keys["a"] == keys["c"] != keys["b"] == keys["d"]
    assert keys["a"] in play.steps["a"].secrets


def test_a_node_that_fails_its_own_tests_is_no_partner():
    play = Play("abc", given={("b", "progress.wait"): {"acceptance": {"status": "failed", "reason": "dcgm failed"}}})
    assert (play.failures, play.having("rounds.start")) == ({"b": "Not accepted: dcgm failed."}, "ac")


@pytest.mark.parametrize("setback", [LOST, REFUSED])
def test_the_partner_of_one_that_drops_out_gets_another(setback):
    play = Play("abcd", given={("b", "rounds.start"): setback})
    assert (list(play.failures), play.having("cordon.uncordon")) == (["b"], "acd")
    assert ("The node stays drained" if setback is LOST else "was not tested: It is busy") in play.failures["b"]
    assert play.calls["b"].count("rounds.wait") == 0


def test_a_node_without_a_partner_is_not_drained_nor_is_a_partner_that_none_needs():
    play = Play("ab", given={("b", "partner.look"): REFUSED}, accept_partners=["b"])
    assert (list(play.failures), play.having("course.take")) == (["a"], "")


def test_partners_of_a_node_that_is_refused_are_left_alone():
    play = Play("abc", given={("a", "course.look"): REFUSED}, accept_partners=["spares"])
    assert (list(play.failures), play.having("course.take")) == (["a"], "")


def test_a_partner_that_a_dead_run_has_left_is_given_back_also_if_none_needs_it():
    given = {("a", "course.look"): REFUSED, ("b", "partner.look"): {"skip": "", "inherits": "lent"}}
    play = Play("abc", given=given, accept_partners=["spares"])
    assert (list(play.failures), play.having("partner.give_back"), play.having("cordon.uncordon")) == (["a"], "b", "b")
    assert list(Play("ab", given={**given, ("b", "means.offer"): REFUSED}, accept_partners=["b"]).failures) == [
        "a",
        "b",
    ]


def test_partners_have_no_tests_of_their_own_and_only_one_at_fault_is_kept():
    play = Play("abc", slow="c", accept_partners=["spares"])
    assert [play.having(one) for one in ("course.start", "partner.give_back", "partner.keep")] == ["a", "b", "c"]
    assert (list(play.failures), play.having("cordon.uncordon")) == (["c"], "ab")


def test_a_partner_that_gets_work_just_before_its_drain_is_given_back_and_fails_nothing():
    play = Play("abc", given={("c", "partner.start"): {"busy": "job 7"}}, accept_partners=["spares"])
    assert (play.failures, play.having("partner.give_back"), play.having("cordon.uncordon")) == ({}, "bc", "abc")


@pytest.mark.parametrize(("function", "setback"), [("rounds.wait", LOST), ("partner.give_back", REFUSED)])
def test_a_partner_that_is_left_drained_fails_the_run(function, setback):
    play = Play("abc", given={("c", function): setback}, accept_partners=["spares"])
    assert (list(play.failures), play.having("cordon.uncordon")) == (["c"], "ab")


def test_a_misspelt_partner_stops_all():
    play = Play("ab", accept_partners=["spare"])
    assert ("gpufleet_accept_partners has 'spare'" in play.failures["b"], play.having("course.take")) == (True, "")


def test_a_partner_is_not_tested_where_no_pairs_are_asked_for():
    assert Play("ab", accept_partners=["b"], accept_pairs=[]).having("course.take") == "a"


def test_an_upgrade_leaves_them_out():
    step = Mock(variables={})
    step.read.return_value = AcceptSettings(accept_pairs=["rails"], accept_level=3)
    assert accept.orders(step)["settings"] == AcceptSettings(accept_level=3)
