import os
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer import apparmor_text, apptainer_rules
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer import role as apptainer
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer.settings import ApptainerSettings
from ansible_collections.gpufleet.core.plugins.module_utils._base import files
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules

from tests.editing import write
from tests.simulated import Node

STARTER = "/usr/libexec/apptainer/bin/starter"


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
    asked = ApptainerSettings(flavour=flavour, version=version)
    assert apptainer_rules.package_url(system, "x86_64", asked).rpartition("/")[2] == name
