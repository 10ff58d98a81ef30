import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import files
from ansible_collections.gpufleet.core.plugins.plugin_utils._networks import overlaps

ROUTES = json.dumps(
    [
        {"dst": "default", "dev": "eth0"},
        {"dst": "128.0.0.0/1", "dev": "tun0"},
        {"dst": "10.1.0.0/16", "dev": "ib0"},
        {"dst": "172.17.0.0/16", "dev": "docker0"},
        {"dst": "172.18.0.0/16", "dev": "br-0123456789ab"},
        {"type": "local", "dst": "172.17.0.1", "dev": "docker0"},
        {"dst": "fe80::/64", "dev": "eth0"},
    ]
)


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"bip": "10.1.200.1/24"}, "overlaps 10.1.0.0/16 (a route on ib0)"),
        (
            {"default-address-pools": [{"Base": "192.168.0.0/16", "size": 24}]},
            "overlaps 192.168.7.0/24 (gpu_runtime_site",
        ),
        ({"fixed-cidr": "10.1.2.0/24"}, "fixed-cidr 10.1.2.0/24 overlaps"),
        ({"default-address-pools": 5}, "5 (default-address-pools) is not a network"),
        ({"bip": "docker"}, "'docker' (bip) is not a network"),
    ],
)
def test_overlaps_are_named(settings, fault):
    (found,) = overlaps(settings, ROUTES, ["192.168.7.0/24"])["asked"]
    assert fault in found


def test_dockers_own_bridges_and_default_routes_are_no_overlap():
    settings = {"bip": "172.17.0.1/16", "default-address-pools": [{"base": "172.18.0.0/15", "size": 24}]}
    assert overlaps(settings, ROUTES, ["192.168.7.0/24"]) == {"asked": [], "standing": []}


@pytest.mark.parametrize(
    ("content", "fault"), [(b"", "bip 172.17.0.1/16"), (b'\xef\xbb\xbf{"bip": "172.17.5.1/24"}', "bip 172.17.5.1/24")]
)
def test_networks_that_docker_has_unasked_are_held_against_the_declared_ones(tmp_path, content, fault):
    (path := tmp_path / "daemon.json").write_bytes(content)
    (found,) = overlaps({}, ROUTES, ["172.17.0.0/16"], files.read_text(str(path)))["standing"]
    assert fault in found
