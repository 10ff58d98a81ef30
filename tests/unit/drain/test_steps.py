"""The controller's part of a drain."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import cordon
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import drain


def wait(monkeypatch, rounds_with_work, check_mode=False, **shared):
    """Give the result, and each round's `kill`. A round takes 20 s."""
    kills = []

    def call(function, arguments, heeds_lock):
        assert heeds_lock != check_mode
        kills.append(arguments["kill"])
        return {"work": ["job 7"] if len(kills) <= rounds_with_work else [], "actions": []}

    monkeypatch.setattr(drain, "time", SimpleNamespace(monotonic=lambda: 20 * len(kills)))
    step = SimpleNamespace(call=call, check_mode=check_mode, shared=SharedSettings(drain_timeout=40, **shared))
    step.variables, step._display = {"inventory_hostname": "a"}, SimpleNamespace(display=print)
    return drain.wait(step), kills


def test_work_is_killed_only_when_asked_and_only_at_the_limit(monkeypatch):
    result, kills = wait(monkeypatch, 99)
    assert (kills, result["msg"].startswith("After 40 s the node still has job 7")) == ([False, False], True)
    result, kills = wait(monkeypatch, 3, drain_kill=True)
    assert (kills, "failed" in result) == ([False, False, True, True], False)
    assert wait(monkeypatch, 99, drain_kill=True)[0]["msg"].startswith("After 220 s")


def test_a_preview_looks_once(monkeypatch):
    result, kills = wait(monkeypatch, 99, check_mode=True)
    assert (result["work"], len(kills)) == (["job 7"], 1)


@pytest.mark.parametrize(
    ("is_managed", "controllers", "stated", "expected"),
    [(False, ["head"], "", ""), (True, [], "", "a"), (True, ["head"], "", "head"), (True, ["head"], "desk", "desk")],
)
def test_where_kubectl_runs(is_managed, controllers, stated, expected):
    groups = {"kubernetes_nodes": ["a", "b"], "kubernetes_controllers": controllers}
    variables = {"groups": groups, "kubernetes_gpu_control_host": stated}
    situation = Situation(manages_kubernetes=is_managed)
    step = SimpleNamespace(variables=variables, variable=variables.get, situation=situation)
    assert drain.kubectl_host(step) == expected


@pytest.mark.parametrize("is_preview", [True, False])
def test_a_preview_tells_of_the_pods_in_the_way_under_their_node(is_preview):
    told, variables = [], {"inventory_hostname": "gpu1", "ansible_check_mode": is_preview}
    step = SimpleNamespace(variables=variables, variable=variables.get, check_mode=True, shared=SharedSettings())
    step.call, step.tell = lambda *_, **__: {"work": ["pod a/b"]}, lambda _, text: told.append((step.subject, text))
    step.notes = SimpleNamespace(host_name="gpu1")
    drain.wait_for_pods(step)
    assert told == [("gpu1", "wait up to 3600 s for the work in the way: pod a/b")] * is_preview


def test_a_look_at_kubernetes_changes_nothing(node):
    def member(name, is_cordoned, purpose=None):
        annotations = {"gpufleet/cordoned": purpose} if purpose else {}
        return {"metadata": {"name": name, "annotations": annotations}, "spec": {"unschedulable": is_cordoned}}

    nodes = [member("a", True, "upgrade"), member("b", True), member("c", False, "upgrade")]
    node.programs.add("kubectl")
    node.answer("get nodes", json.dumps({"items": nodes}))
    node.answer("get pods", json.dumps({"items": [{"metadata": {"namespace": "n", "name": "p"}}]}))
    seen = cordon.outlook(cordon.Target(__file__, "a", "a"), every=True)
    assert (seen["work"], seen["purpose"], seen["cordoned"]) == (["pod n/p"], "upgrade", {"a": "upgrade", "b": ""})
    assert node.called(" get ") == node.calls
