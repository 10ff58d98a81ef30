"""The controller's part of a removal."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import remove

FREE_AT = {"a": None, "b": 900, "docker": 0}


def step_on(host, batch=("docker", "a", "b", "head"), batch_size=1, **registered):
    calls = []
    surveys = {name: {"needs_drain": name in FREE_AT, "free_at": FREE_AT.get(name, 0)} for name in batch}
    variables = {
        "groups": {"slurm_controllers": ["head"], "slurm_nodes": ["a", "b"], "gpufleet_remove": batch},
        "ansible_play_batch": batch,
        "hostvars": {name: {"__remove_survey": surveys[name], **registered} for name in batch},
        "__remove_order": {"carrier": "head"},
        "__remove_survey": surveys.get(host),
        **registered,
    }

    def call(function, arguments, **_):
        calls.append(arguments)
        return {}

    def read(kind):
        return kind(remove_max_unavailable=batch_size)

    return SimpleNamespace(
        host=host, check_mode=False, variables=variables, variable=variables.get, call=call, calls=calls, read=read
    )


@pytest.mark.parametrize(
    ("batch", "carrier", "draining"),
    [
        (("a", "b", "head", "docker"), "head", ["docker", "b", "a"]),
        (("docker", "a"), "a", ["docker", "a"]),
        (("docker",), "", ["docker"]),
    ],
)
def test_the_controller_carries_slurms_part_and_the_soonest_free_is_drained_first(batch, carrier, draining):
    order = remove.order(step_on(batch[0], batch, batch_size=3))
    assert (order["carrier"], order["draining"], order["batch"]) == (carrier, draining, 3)


def test_a_batch_of_none_is_refused_before_any_lock():
    with pytest.raises(GpufleetError, match="gpufleet_remove_max_unavailable is 0"):
        remove.survey(step_on("a", batch_size=0))


@pytest.mark.parametrize(
    ("planned", "host", "part", "may_resume"),
    [
        ({"files_stay": True, "hooks_stay": False}, "head", [True, False], True),
        ({"is_unreachable": True}, "head", [True, True], False),
        ({"is_unreachable": True}, "a", [True, True], True),  # which was drained
        ({"is_unreachable": True}, "docker", [], True),
        ({"files_stay": True, "hooks_stay": True, "left_out": ["head"]}, "head", [], False),
    ],
)
def test_the_hooks_stay_while_the_clusters_files_may_name_them(monkeypatch, planned, host, part, may_resume):
    monkeypatch.setattr(remove.shared, "leave", lambda *_: {})
    cluster = remove.leave_slurm(step_on("head", __slurm_gpu_planned=planned))
    step = step_on(host, __remove_slurm=cluster)
    assert (remove.remove(step)["may_resume"], list(step.calls[0]["slurm"].values())) == (may_resume, part)
