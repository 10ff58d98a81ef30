"""Which hosts the role image_registry leaves out, and what it sends to the others."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.plugin_utils._notes import HostNotes
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import registry

SERVED = {"address": "head:5000", "certificate": "served"}


def step_on(notes, **variables):
    variables |= {"groups": {"all": ["head", "node"]}, "hostvars": {"head": {"__image_registry_served": SERVED}}}
    return SimpleNamespace(
        host="node", notes=notes, variables=variables, variable=variables.get, call=lambda _, arguments: arguments
    )


@pytest.mark.parametrize(
    ("notes", "described"),
    [
        (HostNotes(host_name="node"), {}),
        (HostNotes(host_name="node", python="python3", is_taken=True), {}),
        (HostNotes(), {"is_unreachable": True}),
    ],
)
def test_who_is_left_out(notes, described):
    assert registry.trust(step_on(notes), "head", described)["skipped"]


def test_a_host_that_was_never_probed_gets_the_registry_and_nothing_else():
    step = step_on(HostNotes(), image_registry_ngc_api_key="key")
    assert registry.trust(step, "head", {"skipped": True}) == SERVED
    assert registry.trust(step, "head", {**SERVED, "certificate": "described"})["certificate"] == "described"


def test_a_registry_needs_a_host_or_a_certificate():
    with pytest.raises(GpufleetError, match="image_registries"):
        registry.serve(step_on(HostNotes()), "")
    step = step_on(HostNotes(), image_registry_address="other:1", image_registry_certificate="given")
    assert registry.serve(step, "")["skipped"]
    assert registry.trust(step, "", {}) == {"address": "other:1", "certificate": "given"}
