"""What stops a reboot."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import activation
from ansible_collections.gpufleet.core.plugins.module_utils._driver.settings import DriverSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.machine_rules import Machine
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.simulated import GPU_SPEC, PLAIN_SPEC

OLD, NEW = "6.1-amd64", "6.1-cloud-amd64"


@pytest.mark.parametrize(
    ("facts", "obstacle"),
    [
        ({}, None),
        ({"lacks": True}, "has no NVIDIA module"),
        ({"lacks": True, "doubt": "it is not known"}, "it is not known"),
        ({"has_rebooted": True}, "once already"),
        ({"skip_reboot": True}, "skip_reboot"),
        ({"is_local": True}, "Ansible itself"),
        ({"spec": PLAIN_SPEC}, "container web"),
        ({"spec": PLAIN_SPEC, "allow_container_stop": True}, None),
        ({"spec": GPU_SPEC, "allow_container_stop": True}, "container web"),
    ],
)
def test_the_driver_roles_reboot(node, monkeypatch, facts, obstacle):
    if "spec" in facts:
        node.start_in_podman("web", facts["spec"])
    monkeypatch.setattr(activation, "_next_kernel_lacks", lambda *_, **__: "lacks" in facts)
    shared = SharedSettings(allow_container_stop="allow_container_stop" in facts)
    host = SimpleNamespace(
        machine=Machine([], OLD, next_kernel=NEW, boot_doubt=facts.get("doubt", "")),
        has_rebooted="has_rebooted" in facts,
        settings=DriverSettings(skip_reboot="skip_reboot" in facts),
        platform=Platform(None, "", False, shared, Situation(is_local="is_local" in facts), {}),
    )
    found = activation.reboot_obstacle(host, activation.Driver("595.1", None), foresee=False)
    assert obstacle in found if obstacle else found is None


@pytest.mark.parametrize("lacks", [False, True])
def test_no_reboot_is_advised_into_a_kernel_without_the_module(monkeypatch, lacks):
    monkeypatch.setattr(activation, "_next_kernel_lacks", lambda *_, **__: lacks)
    host = SimpleNamespace(
        run=Run(),
        machine=Machine([], OLD, next_kernel=NEW),
        has_rebooted=False,
        settings=DriverSettings(),
        loaded={"version": "595.1"},
        packaged="595.1",
    )
    activation._ask_for_reboot(host, activation.Driver("595.1", None), "the module's options have changed")
    with pytest.raises(GpufleetError) as moved:
        activation._ask_for_reboot(host, activation.Driver("595.2", None), "another driver is loaded")
    for message in (host.run.pending[0], str(moved.value)):
        assert ("Drain this node and reboot it" in message) != lacks
        assert (f"Before you reboot, install the headers or signed modules of kernel {NEW}" in message) == lacks
