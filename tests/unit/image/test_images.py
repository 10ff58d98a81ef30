"""What an image's nodes do at boot, and the files that its build reads."""

import json
import os
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer import apparmor_text, apptainer_rules
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer import role as apptainer
from ansible_collections.gpufleet.core.plugins.module_utils._base import files
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._cli.main import main
from ansible_collections.gpufleet.core.plugins.module_utils._editors import key_value
from ansible_collections.gpufleet.core.plugins.module_utils._image import image_identity
from ansible_collections.gpufleet.core.plugins.module_utils._packages import kernel_package_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons, image, munge_key
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules
from ansible_collections.gpufleet.core.plugins.plugin_utils import _image_settings

from tests.editing import write
from tests.playing import local_tasks
from tests.simulated import Node

STARTER = "/usr/libexec/apptainer/bin/starter"
FIRST_MANIFEST = {"format": 1, "gpu": "l4", "kernel": "6.1", "driver": {"version": "595.71.05"}, "packages": {"a": "1"}}


@pytest.mark.parametrize("hook", ["prolog", "epilog"])
@pytest.mark.parametrize("layout", ["{note}\n", "\ufeff{note}\r\n", "INCLUDE\tmore.conf\n"])
def test_an_images_hook_finds_the_sites_and_gives_its_status(tmp_path, monkeypatch, hook, layout):
    write(script := tmp_path / "own hook", "#!/bin/sh\nexit 7\n").chmod(0o755)
    write(tmp_path / "more.conf", note := f"# gpufleet's {hook.title()} also runs: {script}")
    monkeypatch.setenv("SLURM_CONF", str(write(tmp_path / "slurm.conf", layout.format(note=note))))
    assert main(["slurm", hook, "--find-site"]) == 7


@pytest.mark.parametrize(
    ("text", "status"),
    [("ClusterName=a\n", 0), ("# gpufleet's Prolog also runs: /usr/local/lib/gpufleet/prolog\n", 0), ("", 3)],
)
def test_a_hook_that_cannot_read_slurm_conf_fails(tmp_path, monkeypatch, text, status):
    monkeypatch.setenv("SLURM_CONF", str(write(tmp_path / "slurm.conf", text)))
    assert main(["slurm", "prolog", "--find-site"]) == status


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ('SLURMD_OPTIONS="-M --conf-server old:1"\r\n', "-M "),
        ("SLURMD_OPTIONS='--conf \"a b\"'", '--conf "a b" '),
    ],
)
def test_slurmds_other_options_stay(before, after):
    assert key_value.parse(image._with_server(before, "head")) == {"SLURMD_OPTIONS": f"{after}--conf-server=head"}


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"command": ["head", "-c", "40", "/dev/zero"]}, None),
        ({"command": ["echo", "denied"]}, "has 7 bytes"),
        ({"command": ["false", "a token"]}, "^false failed with status 1, and gave no key: $"),
        ({"command": ["no-such-program"]}, "slurm_gpu_munge_key_command"),
        ({"path": "/not/mounted"}, "that it is mounted"),
    ],
)
def test_a_key_is_taken_whole_or_not_at_all(tmp_path, monkeypatch, source, complaint):
    stored = write(tmp_path / "source.json", json.dumps({"format": 1, "path": "", "command": [], **source}))
    for name, value in {"_SOURCE_PATH": str(stored), "_PATIENCE": -1}.items():
        monkeypatch.setattr(munge_key, name, value)
    monkeypatch.setattr(daemons, "munge_key_path", lambda: str(tmp_path / "key"))
    monkeypatch.setattr(munge_key.shutil, "chown", lambda *_: None)
    if complaint:
        with pytest.raises(GpufleetError, match=complaint):
            munge_key.fetch()
    else:
        munge_key.fetch()
    assert files.read(str(tmp_path / "key")) == (None if complaint else bytes(40))


@pytest.mark.parametrize(
    ("text", "is_one_nodes"),
    [
        ("AutoDetect=off\r\nnodename=a NAME=gpu File=/dev/nvidia0\r\nNodeName=a Name=gpu File=/dev/nvidia1\r\n", True),
        ("NodeName=a[1-2] Name=gpu File=/dev/nvidia0", False),
        ("NodeName=a Name=gpu File=/dev/nvidia0\nNodeName=b Name=gpu File=/dev/nvidia0", False),
        ("Name=gpu File=/dev/nvidia0", False),
        ("AutoDetect=nvml", False),
    ],
)
def test_only_one_nodes_gres_conf_is_an_identity(tmp_path, monkeypatch, text, is_one_nodes):
    monkeypatch.setattr(daemons, "config_path", lambda _: str(tmp_path / "slurm.conf"))
    write(tmp_path / "gres.conf", text)
    assert bool(image_identity._gres_of_one_node()) == is_one_nodes


def test_a_lock_is_not_awaited_under_another_name(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LOCK_SECONDS", 0)
    (tmp_path / "link").symlink_to(tmp_path)
    with files.locked(str(tmp_path / "link")), files.locked(str(tmp_path)):
        assert len(files._held) == 1


def test_the_manifests_settings_hold_no_secret_and_no_default():
    given = {"nvidia_driver_branch": 580, "nvidia_driver_hold": True, "gpufleet_proxy": "http://proxy"}
    given |= {"apptainer_ngc_api_key": "hunter2", "nvidia_driver_repo_url": "https://me:hunter2@mirror/cuda"}
    assert _image_settings.stated(given.get) == {
        "settings": {"nvidia_driver_branch": 580},
        "withheld": ["apptainer_ngc_api_key", "nvidia_driver_repo_url"],
    }


@pytest.mark.parametrize(
    ("added", "complaint"),
    [
        ({}, ""),
        ({"settings": {"ansible_connection": "local"}}, "ansible_connection is no setting of an image"),
        ({"withheld": ["apptainer_logins"]}, "lacks the value of apptainer_logins"),
        ({"packages": {"a": 1}}, "not in format 1"),
    ],
)
def test_a_manifest_of_the_first_release_is_read_and_a_wrong_one_is_refused(tmp_path, added, complaint):
    path = write(tmp_path / "image.json", json.dumps(FIRST_MANIFEST | added))
    played = local_tasks([{"gpufleet.core._image_manifest": {"path": str(path)}}])
    assert complaint in played.failure if complaint else played.results[0]["settings"] == {"gpufleet_image_gpu": "l4"}


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("linux-image-6.8.0-90-generic", "6.8.0-90-generic"),
        ("linux-image-unsigned-6.8.0-90-nvidia", "6.8.0-90-nvidia"),
        ("linux-image-6.12.9+deb13-amd64-unsigned", "6.12.9+deb13-amd64"),
        ("kernel-core", "5.14.0-1.el9.aarch64"),
        ("kernel-64k-core", "5.14.0-1.el9.aarch64+64k"),
        ("linux-image-generic", None),
        ("kernel-devel", None),
    ],
)
def test_the_release_in_a_kernels_package(name, release):
    assert kernel_package_rules.release_of(name, "5.14.0-1.el9", "aarch64") == release


@pytest.mark.parametrize(
    ("policy", "attaches"),
    [
        ("profile apptainer /usr/libexec/apptainer/bin/starter{,-suid} flags=(unconfined) {\n}\n", True),
        ("profile a /usr/lib{,exec,/@{multiarch}}/apptainer/bin/starter{,-suid} flags=(unconfined) {\r\n}", True),
        ('@{exec_path} = /opt/a /usr/*/apptainer/**\nprofile "a" @{exec_path} {\n}', True),
        (f'"{STARTER}" {{  # by its path\n}}', True),
        (apptainer_rules.apparmor_profile(STARTER), True),
        ("profile a /usr/libexec/apptainer/bin/starter-suid {\n userns,\n}", False),
        ("profile a /usr/*/starter {\n}", False),
        (f"# profile a {STARTER} {{\nprofile b /bin/b {{\n  {STARTER} ix,\n  userns,\n}}", False),
    ],
)
def test_which_profiles_attach_to_the_starter(policy, attaches):
    assert apparmor_text.attaches(policy, STARTER) == attaches


def test_our_profile_is_there_only_while_no_other_attaches(tmp_path, monkeypatch):
    node = Node(tmp_path / "node", monkeypatch)
    monkeypatch.setattr(apptainer, "_APPARMOR", ours := str(tmp_path / "gpufleet-apptainer"))
    monkeypatch.setattr(
        files, "peek", lambda path, peek=files.peek: "gpufleet-apptainer" if "/sys/" in path else peek(path)
    )
    node.answer("buildcfg", "LIBEXECDIR=/usr/libexec\n")
    here = SimpleNamespace(system=SimpleNamespace(family="ubuntu", release="24.04"), is_image=True)
    theirs = write(tmp_path / "apptainer.dpkg-old", f"profile apptainer {STARTER} flags=(unconfined) {{\n}}\n")
    apptainer._allow_user_namespaces(Run(), "apptainer", here)
    assert os.path.exists(ours)
    theirs.rename(tmp_path / "apptainer")
    apptainer._allow_user_namespaces(Run(), "apptainer", here)
    assert (os.path.exists(ours), len(node.called("apparmor_parser --remove"))) == (False, 1)


@pytest.mark.parametrize(
    ("release", "flavour", "version", "name"),
    [
        ("9.6", "apptainer", "1.5.1", "apptainer-1.5.1-1.x86_64.rpm"),
        ("10.0", "apptainer", "1.5.1", "apptainer-1.5.1-1.el10.x86_64.rpm"),
        ("8.10", "singularity-ce", "4.4.2", "singularity-ce-4.4.2-1.el8.x86_64.rpm"),
        ("9.6", "apptainer", "", ""),
    ],
)
def test_a_version_counts_on_the_rhel_family(release, flavour, version, name):
    system = platform_rules.distribution({"ID": "rocky", "VERSION_ID": release}, "x86_64")
    asked = {"flavour": flavour, "version": version, "package_url": ""}
    assert apptainer_rules.package_url(system, "x86_64", asked).rpartition("/")[2] == name
