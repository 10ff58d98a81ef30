"""The controller's part of a removal."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import remove

PLAN = {"texts": {"slurm.conf": ""}, "earlier": {}}


def step_on(host, batch=("head", "a", "docker"), answer=None):
    calls = []
    variables = {
        "groups": {"slurm_controllers": ["head"], "slurm_nodes": ["a"]},
        "ansible_play_batch": batch,
        "hostvars": {"head": {"restored": {}}, "a": {"restored": {"rejection": "full"}}, "docker": {"restored": {}}},
    }

    def call(function, *_, **__):
        calls.append(function.rpartition(".")[2])
        return answer or {}

    return SimpleNamespace(host=host, variables=variables, variable=variables.get, call=call, calls=calls)


@pytest.mark.parametrize(
    ("plan", "batch", "is_pending"),
    [
        (PLAN, ["head", "a"], False),
        (PLAN, ["head"], True),
        ({"texts": {}}, ["head"], False),
        ({"texts": None}, ["head", "a"], True),
        ({"is_unreachable": True}, ["a"], True),
    ],
)
def test_the_hooks_stay_while_a_host_may_have_files_that_name_them(plan, batch, is_pending):
    review = remove.review_slurm(step_on("head", batch), plan, ["restored"])
    assert (review["is_pending"], review["rejections"]) == (is_pending, ["full"] if "a" in batch else [])


@pytest.mark.parametrize(
    ("host", "answer", "calls"),
    [("a", {}, ["check", "lock"]), ("a", {"failed": True}, ["check"]), ("docker", {}, ["lock"])],
)
def test_a_node_whose_files_cannot_be_written_is_not_locked(host, answer, calls):
    step = step_on(host, answer=answer)
    remove.lock(step, PLAN)
    assert step.calls == calls


def test_a_play_without_slurms_hosts_does_not_ask_the_controller():
    assert remove.plan_slurm(step_on("head", ["docker"]), is_drained=False)["skipped"]
