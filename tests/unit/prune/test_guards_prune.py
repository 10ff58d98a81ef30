"""No prune takes what running work or data depends on, or goes ahead where that is not known."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import leftovers
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._driver import leftovers as driver
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker import leftover_rules
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker import leftovers as docker
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._engines.settings import EngineSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.flag_text import Flag

TCP = "tcp://0.0.0.0:2376"


def unknown():
    raise GpufleetError("no answer")


@pytest.mark.parametrize(
    ("prunes", "obstacle", "outcome"),
    [
        (False, lambda: None, (False, ["x"], [])),
        (True, lambda: None, (True, [], [])),
        (True, lambda: "busy", (False, [], ["pruning x: busy"])),
        (True, unknown, (False, [], ["pruning x: whether pruning is safe is not known: no answer"])),
    ],
)
def test_only_what_is_known_to_be_safe_is_pruned(prunes, obstacle, outcome):
    run = Run(prunes=prunes)
    assert (leftovers.should_prune(run, "x", obstacle), run.digest.leftovers, run.pending) == outcome


@pytest.mark.parametrize(
    ("key", "facts", "reason"),
    [
        ("data-root", {}, "images"),
        ("features containerd-snapshotter", {}, "images"),
        ("features buildkit", {"has_kubelet": True, "networks": ["10.0.0.0/8"], "fresh": {"hosts": [TCP]}}, None),
        ("exec-opts", {}, None),
        ("exec-opts", {"has_kubelet": True}, "kubelet"),
        ("bip", {}, None),
        ("bip", {"networks": None}, None),
        ("bip", {"networks": ["172.17.0.0/16"]}, "overlap"),
        ("tlsverify", {"fresh": {"hosts": ["unix://"]}}, None),
        ("tlsverify", {}, None),
        ("tlsverify", {"fresh": {"hosts": [TCP]}}, "network"),
        ("authorization-plugins", {"flags": [Flag("host", TCP, "-H", "the unit")]}, "network"),
        ("runtimes crun", {"fresh": {"default-runtime": "crun"}}, "not defined"),
        ("default-runtime", {"fresh": {"default-runtime": "crun"}}, "not defined"),
        ("mtu", {"fresh": {"default-runtime": "crun"}}, None),
    ],
)
def test_the_keys_that_docker_keeps(key, facts, reason):
    networks = facts.get("networks", [])
    request = RuntimeRequest(role=None if networks is None else EngineSettings(site_networks=networks))
    place = (tuple(key.split()), facts.get("fresh", {}), facts.get("flags", []), request)
    found = leftover_rules.obstacle(*place, has_kubelet=facts.get("has_kubelet", False))
    assert reason in found if reason else found is None


def test_a_runtime_that_a_container_has(monkeypatch):
    def use(runtimes, *, is_live=True, is_active=True, socket="/s"):
        replies = {"/containers/json?all=1": runtimes and [{"Id": name} for name in (*runtimes, "gone")]}
        for name in runtimes or ():
            replies[f"/containers/{name}/json"] = {"Name": f"/on-{name}", "HostConfig": {"Runtime": name}}

        def get(_daemon, _socket, path):
            return b"" if replies.get(path) is None else json.dumps(replies[path]).encode()

        monkeypatch.setattr(docker.socket_http, "get", get)
        monkeypatch.setattr(docker.systemd, "is_running", lambda: is_live)
        unit = SimpleNamespace(state=lambda: SimpleNamespace(active=is_active))
        return docker._use_of_runtime(SimpleNamespace(socket=lambda _: socket, unit=unit), {}, ["crun"])

    assert use([]) is use(["runc"]) is use(["crun"], is_live=False) is None
    assert use(["runc", "crun"]).endswith(": on-crun")
    assert "cannot be asked" in use([], is_active=False)
    assert "cannot be asked" in use([], socket=None)
    with pytest.raises(GpufleetError, match="no list"):
        use(None)


@pytest.mark.parametrize(
    ("is_image", "declared", "firmware", "stays"),
    [
        (False, False, False, False),
        (False, True, True, True),
        (False, False, None, True),
        (True, False, True, False),
        (True, True, False, True),
    ],
)
def test_the_signing_key_stays_unless_secure_boot_is_off(monkeypatch, is_image, declared, firmware, stays):
    monkeypatch.setattr(driver.hardware, "secure_boot", lambda: firmware)
    host = SimpleNamespace(platform=SimpleNamespace(is_image=is_image), machine=SimpleNamespace(secure_boot=declared))
    assert bool(driver._need_of_key(host)) is stays
