"""Which kernel boots next, and what stops a reboot."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._driver import role as driver
from ansible_collections.gpufleet.core.plugins.module_utils._system.machine_rules import Machine
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform

from tests.simulated import GPU_SPEC, PLAIN_SPEC

OLD, NEW = "6.1-amd64", "6.1-cloud-amd64"
SETTINGS = {"next_kernel": "", "drained_by_site": False, "in_kubernetes": False, "allow_container_stop": False}


def here(**settings):
    return Platform(None, "", False, SETTINGS | settings, {})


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
def test_the_driver_roles_reboot(node, facts, obstacle):
    if "spec" in facts:
        node.start_in_podman("web", facts["spec"])
    own = SimpleNamespace(
        _next_kernel_lacks=lambda *_: "lacks" in facts,
        machine=Machine([], OLD, next_kernel=NEW, boot_doubt=facts.get("doubt", "")),
        options={name: name in facts for name in ("has_rebooted", "skip_reboot", "is_local")},
        platform=here(allow_container_stop="allow_container_stop" in facts),
    )
    found = driver._Driver._reboot_obstacle(own, "595.1", False)
    assert obstacle in found if obstacle else found is None
