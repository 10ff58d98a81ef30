"""The files of CRI-O, k3s, RKE2 and the Docker snap."""

import json

import pytest
import tomllib
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines import runtime
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest

from tests.editing import converged, refusal, snapshot, write
from tests.lab.engines import CRIO_STOCK


def editor(root, engine, path=None, user=None, **request):
    request = RuntimeRequest(**{"default": True, **request})
    return lambda run: runtime.edit(run, engine, request, None, path, str(root), user)


@pytest.fixture
def drop_ins(tmp_path):
    return write(tmp_path / "etc/crio/crio.conf.d/10-crio.conf", CRIO_STOCK).parent


def test_crio_gets_a_drop_in_that_absent_takes_away(tmp_path, drop_ins):
    before = snapshot(tmp_path)
    assert converged(tmp_path, editor(tmp_path, "crio")).actions == [f"create {drop_ins}/99-nvidia.toml"]
    nvidia = {"runtime_path": "/usr/bin/nvidia-container-runtime", "runtime_type": "oci"}
    assert tomllib.loads((drop_ins / "99-nvidia.toml").read_text())["crio"]["runtime"] == {
        "default_runtime": "nvidia",
        "runtimes": {"nvidia": {**nvidia, "monitor_path": "/usr/libexec/crio/conmon"}},
    }
    converged(tmp_path, editor(tmp_path, "crio", present=False))
    assert snapshot(tmp_path) == before


def test_crio_never_finds_a_backup_in_its_directory(tmp_path, drop_ins):
    write(drop_ins / "99-nvidia.toml", "# the site's\n")
    run = Run(backup=True)
    editor(tmp_path, "crio")(run)
    assert sorted(path.name for path in drop_ins.iterdir()) == ["10-crio.conf", "99-nvidia.toml"]
    assert snapshot(tmp_path)[run.backup_files[0]] == b"# the site's\n"


def test_crios_default_is_changed_in_the_later_file_that_sets_it(tmp_path, drop_ins):
    late = write(drop_ins / "zz.bak", '[crio.runtime]\ndefault_runtime = "kata"  # ours\n')
    converged(tmp_path, editor(tmp_path, "crio", default=None, auto_default=True))
    assert "kata" in late.read_text()
    converged(tmp_path, editor(tmp_path, "crio"))
    assert late.read_text() == '[crio.runtime]\ndefault_runtime = "nvidia"  # ours\n'


def test_an_nvidia_runtime_that_crio_has_is_not_replaced(tmp_path, drop_ins):
    write(drop_ins / "50-operator.conf", '[crio.runtime.runtimes.nvidia]\nruntime_path = "/usr/local/nvidia/r"\n')
    converged(tmp_path, editor(tmp_path, "crio"))
    assert (drop_ins / "99-nvidia.toml").read_text() == '[crio.runtime]\ndefault_runtime = "nvidia"\n'


def test_a_file_that_stops_crio_is_named_and_a_stray_one_too(tmp_path, drop_ins):
    stray = write(tmp_path / "etc/crio/conf.d/99-nvidia.toml", "")
    assert f"{stray} was left by nvidia-ctk" in converged(tmp_path, editor(tmp_path, "crio")).warnings[0]
    notes = write(drop_ins / "README", "\nSee the wiki\n")
    assert f"{notes}, line 2" in refusal(tmp_path, editor(tmp_path, "crio"))


def rancher_unit(root, unit, arguments=""):
    write(root / f"etc/systemd/system/{unit}.service", f"[Service]\nExecStart=/usr/local/bin/x agent {arguments}\n")


@pytest.mark.parametrize(("name", "unit"), [("k3s", "k3s"), ("k3s", "k3s-agent"), ("rke2", "rke2-agent")])
def test_k3s_and_rke2_are_recognised_and_get_a_setting_of_their_own(tmp_path, name, unit):
    rancher_unit(tmp_path, unit)
    before = snapshot(tmp_path)
    converged(tmp_path, editor(tmp_path, "containerd"))
    drop_in = f"{tmp_path}/etc/rancher/{name}/config.yaml.d/99-gpufleet.yaml"
    assert snapshot(tmp_path) == {**before, drop_in: b"default-runtime: nvidia\n"}
    converged(tmp_path, editor(tmp_path, name, present=False))
    assert snapshot(tmp_path) == before


def test_a_second_containerd_beside_k3s_is_not_mistaken_for_its_own(tmp_path):
    rancher_unit(tmp_path, "k3s")
    rancher_unit(tmp_path, "containerd")
    run = converged(tmp_path, editor(tmp_path, "containerd"))
    assert run.actions == [f"create {tmp_path}/etc/containerd/config.toml"]
    assert "use engine k3s" in run.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "default-runtime: crun\n",
        "token: t\rdefault-runtime: crun\r",
        '\ufeffdefault-runtime:\t"crun"  # ours\r\n',
        '{"token": "t", "default-runtime": "crun"}',
        '# "default-runtime": "nvidia"\ndefault-runtime: crun',
        "---\n  token: t\n  default-runtime: crun\n",
    ],
)
def test_a_default_that_the_site_gave_k3s_is_not_overridden(tmp_path, text):
    path = write(tmp_path / "etc/rancher/k3s/config.yaml", text)
    assert f"default-runtime crun ({path})" in refusal(tmp_path, editor(tmp_path, "k3s"))


def test_a_template_that_would_leave_the_runtime_out_is_refused(tmp_path, case):
    rancher_unit(tmp_path, "rke2-server", "--data-dir /srv/rke2")
    template = case("A17", "srv/rke2/agent/etc/containerd") / "config.toml.tmpl"
    assert f"{template} replaces the stock template" in refusal(tmp_path, editor(tmp_path, "rke2"))
    write(template, '{{ template "base" . }}\n')
    converged(tmp_path, editor(tmp_path, "rke2"))


def test_the_snap_is_edited_at_its_own_path_unless_the_package_is_there_too(tmp_path):
    path = write(tmp_path / "var/snap/docker/7/config/daemon.json", "{}")
    (tmp_path / "var/snap/docker/current").symlink_to("7")
    converged(tmp_path, editor(tmp_path, "docker"))
    assert json.loads(path.read_text())["runtimes"]["nvidia"]["path"].startswith("/snap/docker/current/")
    rancher_unit(tmp_path, "docker")
    assert converged(tmp_path, editor(tmp_path, "docker")).actions == [f"create {tmp_path}/etc/docker/daemon.json"]


@pytest.mark.parametrize(
    ("engine", "options", "cause"),
    [
        ("crio", {"user": "a"}, "for rootless Docker only"),
        ("docker", {"user": "a"}, "user and root cannot be combined"),
        ("k3s", {"path": "/a"}, "path does not apply to k3s"),
        ("crio", {"path": "/etc/crio/crio.conf"}, "configured by drop-in"),
        ("podman", {}, "through CDI alone"),
    ],
)
def test_options_that_do_not_fit_the_engine_are_refused(tmp_path, engine, options, cause):
    assert cause in refusal(tmp_path, editor(tmp_path, engine, **options))


def test_crios_subdirectories_count(tmp_path, drop_ins):
    late = write(drop_ins / "site/10.conf", '[crio.runtime]\ndefault_runtime = "kata"\n')
    converged(tmp_path, editor(tmp_path, "crio"))
    assert "nvidia" in late.read_text()


def test_k3s_settings_are_found_where_its_unit_puts_them(tmp_path):
    rancher_unit(tmp_path, "k3s", "--config /etc/k3s.yaml\nEnvironment=K3S_DATA_DIR=/data")
    write(tmp_path / "etc/k3s.yaml", "default-runtime: null\n")
    run = converged(tmp_path, editor(tmp_path, "k3s", cdi=False))
    assert run.actions == [f"create {tmp_path}/etc/k3s.yaml.d/99-gpufleet.yaml"]
    assert "turn CDI off was ignored" in run.warnings[0]
    text = '# nvidia is not wanted\ndefault_runtime_name = "runc"\n'
    template = write(tmp_path / "data/agent/etc/containerd/config.toml.tmpl", text)
    assert f"{template} replaces" in refusal(tmp_path, editor(tmp_path, "k3s"))


def test_cdi_off_is_written_for_a_docker_of_unknown_version(tmp_path):
    converged(tmp_path, editor(tmp_path, "docker", cdi=False))
    assert json.loads((tmp_path / "etc/docker/daemon.json").read_text())["features"] == {"cdi": False}


def test_a_root_that_does_not_exist_is_refused(tmp_path):
    assert "is not a directory" in refusal(tmp_path, editor(tmp_path / "mistyped", "containerd"))
