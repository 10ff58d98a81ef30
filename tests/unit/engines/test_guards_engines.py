"""What keeps an engine from being restarted, or a runtime from being taken away."""

import socket
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.commands import Result
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Activation, Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines import activation
from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri import containerd, cri_client
from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri.service import CriService
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker import activation_rules, client
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.fault_rules import Flag
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.service import DockerService
from ansible_collections.gpufleet.core.plugins.module_utils._system import systemd

from tests.editing import write
from tests.simulated import FAILURE, PLAIN_SPEC, POD

UNIT = systemd.Unit("docker.service")
INFO = {"ServerVersion": "26.1.5", "LiveRestoreEnabled": False, "DockerRootDir": "/d"}
CONTAINER = {"Name": "/job", "Config": {}}
EMPTY = cri_client._frame(0, 0, 1, bytes(5))


def trailers(status, name=b"\x88\x9a\xca\xc8\xb2\x12\x34\xda\x8f"):
    return cri_client._frame(1, 5, 1, b"\x40" + name + bytes([len(status)]) + status)


@pytest.fixture
def answering(tmp_path):
    def serve(reply):
        def once():
            with server, server.accept()[0] as peer:
                peer.recv(1 << 16)
                peer.sendall(reply)

        server = socket.create_server(path := str(tmp_path / "s"), family=socket.AF_UNIX)
        threading.Thread(target=once, daemon=True).start()
        return path

    return serve


@pytest.mark.parametrize("reply", [EMPTY + trailers(b"0"), cri_client._frame(0, 1, 1, bytes(5))])
def test_no_pods(answering, reply):
    assert cri_client.ready_pods(answering(reply)) == []


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (trailers(b"2"), "gRPC status 2"),
        (trailers(b"14", b"\x0bgrpc-status"), "gRPC status 14"),
        (EMPTY + trailers(b"13"), "gRPC status 13"),
        (cri_client._frame(3, 0, 1, bytes(4)), "half an answer"),
        (cri_client._frame(0, 0, 1, b"\0\0\0\0\x09ab") + cri_client._frame(7, 0, 0, bytes(8)), "half an answer"),
        (b"", "does not answer"),
    ],
)
@pytest.mark.parametrize("ask", [cri_client.ready_pods, cri_client.loaded_config])
def test_an_error_is_not_an_empty_answer(answering, ask, reply, complaint):
    with pytest.raises(GpufleetError, match=complaint):
        ask(answering(reply))


def test_containerd_without_its_cri_has_no_config(answering):
    assert cri_client.loaded_config(answering(trailers(b"12"))) is None


@pytest.mark.parametrize(
    ("pods", "spec", "active", "allow_stop", "complaint"),
    [
        (["trainer"], PLAIN_SPEC, "active", False, "in use by trainer"),
        (["trainer"], PLAIN_SPEC, "active", True, None),
        (["trainer"], PLAIN_SPEC, "inactive", False, None),
        ([], POD, "active", False, None),
        (None, PLAIN_SPEC, "active", False, None),
        (None, POD, "active", False, "another version"),
        (None, None, "active", False, "another version"),
    ],
)
def test_a_runtime_in_use_stays(node, monkeypatch, pods, spec, active, allow_stop, complaint):
    def pods_using(*_):
        if pods is None:
            raise cri_client.NoServiceError("another version")
        return pods

    monkeypatch.setattr(cri_client, "pods_using", pods_using)
    node.unit(UNIT.name, ActiveState=active)
    node.start_in_containerd("one", spec)
    refuse = CriService(Run(), UNIT, "", Activation(allow_stop), list).refuse_if_runtime_in_use
    if complaint:
        with pytest.raises(GpufleetError, match=complaint):
            refuse()
    else:
        assert refuse() is None


@pytest.mark.parametrize(
    ("before", "complaint"),
    [(FAILURE, "cannot load the present files"), (Result(0, 'root = "/a"', ""), "also change root")],
)
def test_an_edit_of_containerds_changes_nothing_else(monkeypatch, before, complaint):
    own, after = SimpleNamespace(path="/c", program="containerd"), Result(0, 'root = "/b"', "")
    containerd._require_rest_unchanged(own, after, after)
    monkeypatch.setattr(containerd, "_dump_of", lambda _, texts: after if texts["/c"] == "new" else before)
    with pytest.raises(GpufleetError, match=complaint):
        containerd._validate(
            own, SimpleNamespace(files={"/c": SimpleNamespace(text="old")}), {"/c": "new"}, wants_runtime=False
        )


def test_an_edit_that_containerd_would_ignore_is_not_written(monkeypatch):
    own, group = SimpleNamespace(path="/c", program="c"), SimpleNamespace(files={"/c": SimpleNamespace(text="")})
    monkeypatch.setattr(containerd, "_dump_of", lambda *_: Result(0, "version = 2", ""))
    with pytest.raises(GpufleetError, match="ignores the nvidia runtime"):
        containerd._validate(own, group, {"/c": ""}, wants_runtime=True)


def test_the_units_that_a_restart_would_take_along(node):
    node.unit(UNIT.name, ActiveState="active", RequiredBy="kubelet.service off.service a.target")
    node.unit("kubelet.service", ActiveState="active")
    node.unit("a.target", ActiveState="active", RequiredBy=UNIT.name)
    assert activation.follower_hazard(UNIT) is None
    node.unit("a.target", ActiveState="active", BoundBy="train.service")
    node.unit("train.service", ActiveState="active")
    assert activation.follower_hazard(UNIT) == "systemd would restart train.service with it"


def test_docker_that_gives_no_list_has_no_known_containers(node, monkeypatch):
    replies = {"/containers/json": b'[{"Id": "a"}, {"Id": "gone"}]', "/containers/a/json": b'{"Name": "a"}'}
    monkeypatch.setattr(client.socket_http, "get", lambda _, __, path: replies.get(path, b""))
    api = client.DockerApi("/run/docker.sock")
    assert api.running_containers() == [{"Name": "a"}]
    replies.clear()
    with pytest.raises(GpufleetError, match="no list"):
        api.running_containers()
    with pytest.raises(GpufleetError, match="clients is not known"):
        api.has_clients()
    for row, has_clients in (("01 1 /run/docker.sock", False), ("03 1", False), ("03 1 /run/docker.sock", True)):
        write(node.root / "proc/net/unix", f"0: 3 0 0 0001 {row}\n")
        assert api.has_clients() == has_clients


@pytest.mark.parametrize(
    ("config", "info", "container", "has_clients", "version", "hazard"),
    [
        ({}, {}, {}, True, "26.1.9", None),
        ({}, {}, {"ExecIDs": ["1"]}, False, None, None),
        ({}, {"Swarm": {"LocalNodeState": "active"}}, {}, False, None, "swarm"),
        ({"live-restore": False}, {}, {}, False, None, "turns live-restore off"),
        ({}, {}, {}, False, "28.5.0", "from 26.1.5 to 28.5.0"),
        ({}, {}, {"ExecIDs": ["1"]}, True, None, "attached to job"),
        ({}, {}, {"Config": {"AttachStdout": True}}, True, None, "attached to job"),
        ({}, {}, {"Config": {"AttachStdin": True}}, True, None, "attached to job"),
    ],
)
def test_what_live_restore_does_not_carry(config, info, container, has_clients, version, hazard):
    found = activation_rules.restart_hazard(
        config, INFO | info, [CONTAINER | container], version, has_clients=has_clients
    )
    assert hazard in found if hazard else found is None


@pytest.mark.parametrize(
    ("facts", "hazard"),
    [
        ({}, None),
        ({"has_clients": True}, None),
        ({"client": True}, None),
        ({"client": True, "has_clients": True, "containers": []}, "a docker command is running"),
        ({"follower": True, "containers": []}, "would restart train.service"),
        ({"asked": {"mtu"}}, "cannot be carried across a change of mtu"),
        ({"asked": {"mtu"}, "containers": []}, None),
        ({"at_start": None}, "edited by other means"),
        ({"flag": True}, "a flag turns live-restore off"),
        ({"flag": True, "info": {"LiveRestoreEnabled": True}}, None),
        ({"kill_mode": "mixed"}, "KillMode=mixed"),
        ({"info": {"Swarm": {"LocalNodeState": "active"}}}, "swarm"),
    ],
)
def test_a_restart_of_docker(node, facts, hazard):
    node.unit(UNIT.name, KillMode=facts.get("kill_mode", "process"), RequiredBy="train.service")
    node.unit("train.service", ActiveState="active" if "follower" in facts else "inactive")
    node.start("docker" if "client" in facts else "sh")
    service = SimpleNamespace(
        unit=UNIT,
        state=UNIT.state(),
        info=INFO | facts.get("info", {}),
        api=SimpleNamespace(
            has_clients=lambda: "has_clients" in facts, running_containers=lambda: facts.get("containers", [CONTAINER])
        ),
        note=SimpleNamespace(at_start=facts.get("at_start", "{}")),
        flags=[Flag("live-restore", "false", "", "")] * ("flag" in facts),
        docker=SimpleNamespace(version=None),
        _daemon=lambda _, info: activation_rules.Daemon(info, {}, None, (), (), "/d"),
    )
    found = DockerService._hazard(service, {}, facts.get("asked", {"log-driver"}))
    assert hazard in found if hazard else found is None
