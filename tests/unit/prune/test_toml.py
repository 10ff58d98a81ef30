"""What a variable that is taken away leaves for the CRI engines, and in the toolkit's config.toml."""

import difflib
import re
from types import SimpleNamespace

import pytest
import tomllib
from ansible_collections.gpufleet.core.plugins.module_utils._engines import runtime
from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri import containerd
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._engines.settings import EngineSettings
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import leftovers, toml_config

from tests.editing import snapshot, write
from tests.lab.engines import CRIO_STOCK

CRI = "io.containerd.grpc.v1.cri"
RUNTIMES = "".join(
    f'[plugins."{CRI}".containerd.runtimes.{name}]\nruntime_type = "io.containerd.{name}.v2"\n'
    for name in ("runc", "kata")
)
KATA = f'version = 2\n[plugins."{CRI}".containerd]\ndefault_runtime_name = "kata"  # ours\n{RUNTIMES}'
TOOLKIT = """\
#accept-nvidia-visible-devices-as-volume-mounts = false
disable-require = false

[nvidia-container-cli]
#debug = "/var/log/nvidia-container-toolkit.log"
no-cgroups = false

[nvidia-container-runtime]
log-level = "info"  # the site's
runtimes = ["runc", "crun"]
"""


def role(runs, engine, installed=(1, 7), in_slurm=False, in_kubernetes=False, **variables):
    request = RuntimeRequest.for_role(EngineSettings(**variables), in_slurm=in_slurm, in_kubernetes=in_kubernetes)

    def work(run):
        if engine != "containerd":
            return runtime.edit(run, engine, request, None, root=str(runs.root))
        daemon = containerd.Containerd(None, str(runs.root))
        daemon.version = installed
        return containerd.edit(run, daemon, request, None)

    return work


@pytest.mark.parametrize(
    ("engine", "path", "text", "facts", "variables", "left"),
    [
        ("containerd", "containerd/config.toml", KATA, {}, {"default": True}, "default_runtime_name"),
        ("containerd", "containerd/config.toml", "", {"in_slurm": True}, {"default": True}, "default_runtime_name"),
        ("containerd", "containerd/config.toml", KATA, {"installed": (2, 1)}, {"cdi": False}, "enable_cdi"),
        ("crio", "crio/crio.conf.d/10-crio.conf", CRIO_STOCK, {"in_slurm": True}, {"default": True}, "default_runtime"),
        ("k3s", "rancher/k3s/config.yaml", "", {"in_slurm": True}, {"default": True}, "default-runtime"),
    ],
)
def test_an_engines_files_are_as_if_the_variable_had_never_been_set(runs, engine, path, text, facts, variables, left):
    write(runs.root / "etc" / path, text)
    plain = role(runs, engine, **facts)
    runs.run(plain)
    before = snapshot(runs.root)
    runs.run(role(runs, engine, **facts, **variables))
    assert runs.named(role(runs, engine, **facts, **variables)) == []
    assert [one.split()[0] for one in runs.named(plain)] == [left]
    if "default" in variables:
        assert runs.named(role(runs, engine, **facts, in_kubernetes=True)) == []
    runs.pruned(plain)
    after = snapshot(runs.root)
    assert after.keys() == before.keys()
    for name, content in after.items():  # but for the heading of a table that has other tables within it
        assert content == before[name] or tomllib.loads(content.decode()) == tomllib.loads(before[name].decode())
        lines = difflib.ndiff(before[name].decode().splitlines(), content.decode().splitlines())
        assert all(re.fullmatch(r"  .*|\+ (\[.*\])?", line) for line in lines)
    assert not [entry for entry in runs.entries if "is_pruning" in entry or "99-gpufleet" in entry["name"]]


@pytest.mark.parametrize("engine", ["containerd", "crio", "k3s"])
def test_what_auto_asks_for_stays_also_with_a_newer_engine(runs, engine):
    runs.run(role(runs, engine, default=True, cdi=True))
    assert runs.named(role(runs, engine, installed=(2, 1))) == []


def test_containerd_is_held_to_a_pruned_default_until_it_has_restarted(runs, monkeypatch):
    write(runs.root / "etc/containerd/config.toml", KATA)
    runs.run(role(runs, "containerd", default=True))
    held = []

    def service(run, daemon, config, request, activation):
        held.append(request.default is not None)  # with which its default is compared with the files
        return SimpleNamespace(activate=lambda changed: run.pending.extend(["a restart"] * (len(held) == 1)))

    monkeypatch.setattr(containerd, "possible_activation", lambda *_: True)
    monkeypatch.setattr(containerd, "_service", service)
    for prunes in (True, False, False):
        runs.run(role(runs, "containerd"), prunes=prunes)
    assert held == [True, True, False]


def test_cri_stays_on(runs):
    file = write(runs.root / "etc/containerd/config.toml", 'disabled_plugins = ["cri"]\n')
    runs.run(work := role(runs, "containerd", enable_cri=True))
    assert runs.named(work) == []
    assert "no pod could run" in runs.pruned(role(runs, "containerd")).pending[0]
    assert tomllib.loads(file.read_text())["disabled_plugins"] == []


def test_a_default_runtime_that_is_gone_is_not_put_back(runs):
    file = write(runs.root / "etc/containerd/config.toml", KATA)
    runs.run(role(runs, "containerd", default=True))
    file.write_text(file.read_text().replace("runtimes.kata", "runtimes.other"))
    assert "kata, is no longer defined" in runs.pruned(role(runs, "containerd")).pending[0]


@pytest.fixture
def toolkit(runs, node, monkeypatch):
    monkeypatch.setattr(leftovers, "_SIGNS_OF_PODS", ())
    file = write(runs.root / "config.toml", TOOLKIT)
    return file, lambda asked: lambda run: toml_config.edit(run, str(file), asked, is_all=True)


def test_the_toolkits_file_is_the_sites_again(runs, toolkit):
    file, asking = toolkit
    asked = {
        "accept-nvidia-visible-devices-as-volume-mounts": True,
        "nvidia-container-cli": {"debug": "/tmp/log"},
        "nvidia-container-runtime": {"log-level": "debug", "runtimes": ["crun"], "modes": {"cdi": {"a": "b"}}},
        "features": {"disable-imex-channel-creation": True},
    }
    runs.run(asking(asked))
    assert (runs.named(asking(asked)), len(runs.named(asking({})))) == ([], 6)
    runs.pruned(asking({}))
    assert (file.read_text(), runs.entries) == (TOOLKIT, [])


def test_what_others_ask_of_the_toolkit_stays(runs, node, toolkit):
    _file, asking = toolkit
    node.programs |= {"kubelet", "crio"}
    others = {
        "accept-nvidia-visible-devices-as-volume-mounts": True,
        "nvidia-container-cli": {"no-cgroups": True},
        "nvidia-container-runtime": {"runtimes": ["runc", "crun", "/usr/libexec/crio/crun"]},
    }
    runs.run(asking(others))
    assert runs.named(asking({})) == []


def test_an_earlier_value_that_the_runtime_rejects_stays_away(runs, toolkit, monkeypatch):
    _file, asking = toolkit
    runs.run(asking({"nvidia-container-runtime": {"log-level": "debug"}}))
    monkeypatch.setattr(leftovers.nvidia_runtime, "complaint", lambda text: "no" if '"info"' in text else None)
    assert "would start no container" in runs.pruned(asking({})).pending[0]


def test_a_file_that_we_began_is_the_sites_once_nothing_in_it_is_ours(runs, toolkit):
    file, asking = toolkit
    file.unlink()
    runs.run(asking({"ours": 1}))
    file.write_text("ours = 1\ntheirs = 2\n")
    runs.pruned(asking({}))
    assert (file.read_text(), runs.entries) == ("theirs = 2\n", [])
