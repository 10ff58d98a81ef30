"""The real containerd 1.7 and 1.6."""

from pathlib import Path

import pytest

from tests.lab import pods
from tests.lab.client import running
from tests.lab.engines import containerd_dump, containerd_started_with, reset_containerd
from tests.playing import module

PATH = "/etc/containerd/config.toml"
CASES = Path(__file__).parents[1] / "cases"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
SITE = f"version = 2\n\n[{CRI}]\n{pods.CRI_SETTINGS}"
NVIDIA = "containerd.runtimes.nvidia"
SHIM = "io.containerd.runc.v2"
PROGRAM = "/usr/bin/nvidia-container-runtime"


@pytest.fixture(scope="module")
def lab():
    with running("containerd", new="none", old="none+debian12") as lab:
        for name, version in (("new", " 1.7."), ("old", " 1.6.")):
            lab[name].install("containerd")
            assert version in lab[name].sh("containerd --version").replace(" v1", " 1")
            lab[name].write(PROGRAM, '#!/bin/sh\necho "$@" >> /run/nvidia-calls\nexec runc "$@"\n')
            lab[name].sh(f"chmod +x {PROGRAM}; cp {PATH} /root/packaged.toml")
        yield lab


@pytest.fixture(params=["new", "old"])
def node(lab, request):
    return lab[request.param]


def configure(node, *arguments, **options):
    options = {"engine": "containerd", "activate": True, "default": True, **options}
    return module(node, "container_runtime", *arguments, **options)


def converges(node, **options):
    preview, real = configure(node, "--check", **options).ok(), configure(node, **options).ok()
    assert preview.listed("actions") == real.listed("actions") != []
    assert not configure(node, **options).ok().changed


def cri_loads(node):
    return node.sh("ctr plugins list id==cri").split()[-1] == "ok"


def sample(node, name):
    if name == "generated":
        generated = node.sh("containerd config default")
        return {"config.toml": generated.replace("SystemdCgroup = false", "SystemdCgroup = true")}
    if name in ("packaged", "missing"):
        return {"config.toml": node.read("/root/packaged.toml")} if name == "packaged" else {}
    files = {str(path.relative_to(CASES / name[:3])): path.read_text() for path in (CASES / name[:3]).rglob("*.toml")}
    if name == "A14-absolute":
        files["config.toml"] = files["config.toml"].replace("conf.d", "/etc/containerd/conf.d")
    return files


@pytest.mark.parametrize("name", ["packaged", "generated", "missing", "A11", "A12", "A14", "A14-absolute"])
def test_the_dump_shows_only_the_intended_difference_and_cri_loads(node, name):
    # The dump leaves a disabled plugin out, so A11 is compared with its enabled twin.
    reset_containerd(node, {file: text.replace('["cri"]', "[]") for file, text in sample(node, name).items()})
    before = containerd_dump(node)
    reset_containerd(node, sample(node, name))
    configure(node, enable_cri=True).ok()
    after = containerd_dump(node)
    added = {key.removeprefix(f"{NVIDIA}."): after.pop(key) for key in list(after) if key.startswith(NVIDIA)}
    assert after == {**before, "containerd.default_runtime_name": "nvidia"}
    assert (added["runtime_type"], added["options.BinaryName"]) == (SHIM, PROGRAM)
    runc = {key.lower(): value for key, value in before.items()}
    assert added.get("options.SystemdCgroup") == runc.get("containerd.runtimes.runc.options.systemdcgroup")
    assert cri_loads(node)
    assert "DefaultRuntimeName:nvidia" in containerd_started_with(node)


def test_a18_is_refused_where_cri_really_does_not_load(node):
    reset_containerd(node, sample(node, "A18"))
    assert not cri_loads(node)
    assert "line 4: with systemd_cgroup = true" in configure(node).failure


def test_pods_outlive_each_restart_and_both_runtimes_start_them(node):
    reset_containerd(node, {"config.toml": SITE})
    pods.prepare(node)
    first = pods.start(node, "before")
    running_before = pods.processes(node)

    converges(node, default=None)
    assert pods.processes(node) == running_before
    node.sh("rm -f /run/nvidia-calls")
    plain = pods.start(node, "plain")
    assert node.attempt("test -e /run/nvidia-calls").returncode
    trainer = pods.start(node, "trainer", "nvidia")
    assert " create " in node.read("/run/nvidia-calls")

    assert "in use by trainer, so nothing was written" in configure(node, state="absent").failure
    for pod in (trainer, plain):
        pods.stop(node, pod)
    converges(node, state="absent")
    assert pods.processes(node) == running_before
    assert "nvidia" not in containerd_started_with(node) + node.read(PATH)
    pods.stop(node, first)


def test_an_edit_that_was_never_activated_is_finished(lab):
    node = lab["new"]
    reset_containerd(node, {"config.toml": SITE})
    configure(node, activate=False, cdi=True).ok()
    assert "nvidia" not in containerd_started_with(node)
    converges(node, cdi=True)
    assert "EnableCDI:true" in containerd_started_with(node)


def test_a_result_that_does_not_load_is_rolled_back(lab):
    node = lab["new"]
    # As a policy of the site's might.
    guard = "/etc/systemd/system/containerd.service.d/guard.conf"
    node.write(guard, f"[Service]\nExecStartPre=sh -c '! grep nvidia {PATH}'\n")
    node.sh("systemctl daemon-reload")
    reset_containerd(node, {"config.toml": SITE})
    failure = configure(node).failure
    node.sh(f"rm {guard}; systemctl daemon-reload")
    assert f"The earlier {PATH} was restored, and the service runs" in failure
    assert PROGRAM in failure.partition("Its log")[2]
    assert (node.read(PATH), cri_loads(node)) == (SITE, True)


def test_the_sites_own_unapplied_edit_is_not_set_off(lab):
    node = lab["new"]
    reset_containerd(node, {"config.toml": SITE})
    node.write(PATH, f'root = "/srv/containerd"\n{SITE}')
    assert "would also move containerd's root" in configure(node).ok().listed("pending")[0]
    assert "nvidia" not in containerd_started_with(node)


def test_preview_and_run_both_name_the_import_that_containerd_rejects(node):
    main = 'version = 2\nimports = ["a.toml"]\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n'
    reset_containerd(node, {"config.toml": main, "a.toml": f'[{CRI}]\nmax_concurrent_downloads = "3"\n'})
    for arguments in (["--check"], []):
        assert "/etc/containerd/a.toml: containerd rejects" in configure(node, *arguments, enable_cri=True).failure
    assert node.read(PATH) == main


def test_a_linked_file_imports_from_beside_the_link(node):
    reset_containerd(
        node, {"store/config.toml": 'version = 2\nimports = ["extra.toml"]\n', "extra.toml": "oom_score = 5\n"}
    )
    node.sh(f"ln -s store/config.toml {PATH}")
    converges(node)
    assert "DefaultRuntimeName:nvidia" in containerd_started_with(node)
