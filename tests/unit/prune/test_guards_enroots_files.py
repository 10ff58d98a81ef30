"""Which files are Enroot's, and what keeps a prune from taking them."""

import os
from functools import partial
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.config_file import edit_text
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._enroot import hooks, installation, paths, registries
from ansible_collections.gpufleet.core.plugins.module_utils._enroot.config import Config
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis import stack
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis.stack_text import PLUGIN
from ansible_collections.gpufleet.core.plugins.module_utils._remove import enroot, node
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation

from tests.editing import snapshot, write

HOOK = "50-slurm-pmi.sh"
OURS, SITES = f"optional {PLUGIN}\n", "required /opt/spank_pyxis.so\n"
TAKEN_OVER = f"{OURS}#gpufleet-took-over# {SITES}"


@pytest.fixture
def host(runs, monkeypatch):
    """The role has configured an Enroot in a folder of any name. Another role has edited a file of the site's."""
    folder, others = runs.root / "etc/containers", write(runs.root / "srv/enroot-site/daemon.json", "the site's\n")
    found = installation.Installation(f"{runs.root}/bin/enroot", "4.1.2", str(folder))
    config = write(runs.root / "slurm/slurm.conf", "")
    write(runs.root / "share/enroot/hooks.d" / HOOK, "")
    monkeypatch.setattr(installation, "find", lambda: found)
    monkeypatch.setattr(installation, "at_work", list)
    monkeypatch.setattr(daemons, "is_running", lambda unit: True)
    monkeypatch.setattr(daemons, "program", lambda name: name)
    monkeypatch.setattr(registries, "group_id", lambda name: os.getegid())

    def role(run):
        settings = Config(run, found.folder)
        settings.want_values({"ENROOT_MOUNT_HOME": "yes"})
        settings.save()
        hooks.enable(run, found, [HOOK], is_previewed=False)
        hooks.for_fabric(run, found, is_wanted=True)
        registries.keep_logins(run, found.folder, "machine a login b\n", "users")
        edit_text(run, f"{folder}/{paths.CERTIFICATES}/0a1b2c3d.0", lambda _: "a certificate\n")
        edit_text(run, str(others), lambda _: "ours\n")

    runs.run(role)
    return SimpleNamespace(
        folder=folder,
        others=others,
        config=config,
        plugstack=config.with_name("plugstack.conf"),
        prune=partial(enroot.prune, config=str(config), pyxis_is_pruned=False),
        files=lambda: sorted(path.name for path in folder.rglob("*") if not path.is_dir()),
    )


@pytest.mark.parametrize("is_uninstalled", [False, True])
def test_a_prune_takes_all_of_enroots_files_and_no_other(runs, host, monkeypatch, is_uninstalled):
    if is_uninstalled:
        monkeypatch.setattr(installation, "find", lambda: None)
    assert len(runs.pruned(host.prune).actions) == 5
    assert (host.files(), host.others.read_text()) == ([], "ours\n")
    assert [entry["name"] for entry in runs.entries] == [str(host.others)]


def test_the_files_outside_its_folder_are_known_by_their_whole_paths(monkeypatch):
    monkeypatch.setattr(installation, "find", lambda: None)
    own = ["/etc/tmpfiles.d/gpufleet-enroot.conf", "/etc/apparmor.d/gpufleet-enroot", "/etc/gpufleet/enroot.json"]
    own.append(f"/etc/enroot/hooks.d/{HOOK}")
    others = ["/etc/docker/certs.d/enroot:5000/gpufleet.crt", "/home/enroot/.config/docker/daemon.json"]
    noted = [{"kind": "file", "name": name} for name in (*own, *others)]
    assert [entry["name"] for entry in paths.entries_among(noted)] == own


@pytest.fixture
def remove(runs, host, monkeypatch):
    """Gives the actions of a preview, in which Pyxis waits or goes."""
    monkeypatch.setattr(node, "_sort_slurms", lambda run, names, slurm: (slurm, set(), set()))
    monkeypatch.setattr(node, "_tell_engines", lambda run, names: None)
    monkeypatch.setattr(node.metrics, "remove", lambda run, noted, path: [])
    runs.run(lambda run: run.remember({"kind": "file", "name": PLUGIN}))

    def preview(*, pyxis_waits):
        monkeypatch.setattr(node.pyxis, "remove", lambda run, files_stay: {PLUGIN} if pyxis_waits else set())
        node.remove(run := Run(check_mode=True), SharedSettings(), Situation(), node.SlurmsPart())
        return run.actions

    return preview


def test_in_a_removal_only_enroots_files_wait_for_pyxis(host, remove):
    assert remove(pyxis_waits=True) == [f"edit {host.others}"]
    assert len(remove(pyxis_waits=False)) == 6


def test_a_script_that_the_site_has_put_in_the_place_of_our_link_stays(runs, host, remove):
    (script := host.folder / "hooks.d" / HOOK).unlink()
    script.write_text("the site's\n")
    assert f"remove {script}" not in remove(pyxis_waits=False)
    runs.pruned(host.prune)
    assert host.files() == [HOOK]


def held(runs, work):
    before = snapshot(runs.root)
    (pending,) = runs.pruned(work).pending
    assert snapshot(runs.root) == before
    return pending


@pytest.mark.parametrize(("lines", "remedy"), [(SITES, "Take that line out"), (OURS, "Prune Pyxis too")])
def test_it_stays_under_any_pyxis_that_slurm_loads(runs, host, lines, remedy):
    host.plugstack.write_text(lines)
    assert f"{host.plugstack}, line 1 loads Pyxis, whose jobs need them. {remedy}" in held(runs, host.prune)


@pytest.mark.parametrize(
    ("lines", "fault", "goes"),
    [(OURS, None, True), (OURS + SITES, None, False), (TAKEN_OVER, None, False), (TAKEN_OVER, "missing", True)],
)
def test_a_preview_goes_by_the_lines_that_the_prune_of_pyxis_leaves(runs, host, monkeypatch, lines, fault, goes):
    monkeypatch.setattr(stack, "fault_of", lambda *line: fault and stack.Fault(fault, []))
    host.plugstack.write_text(lines)
    work = partial(host.prune, pyxis_is_pruned=True)
    preview = runs.run(work, prunes=True, check_mode=True)
    assert (bool(preview.actions), bool(preview.pending)) == (goes, not goes)
    assert not runs.run(work, prunes=True).actions  # a real run believes only the file


def test_it_stays_where_slurms_files_are_missing_unless_slurm_is_too(runs, host, monkeypatch):
    host.config.unlink()
    assert "is missing, so Slurm may have a Pyxis" in held(runs, host.prune)
    monkeypatch.setattr(daemons, "program", lambda name: None)
    runs.pruned(host.prune)
    assert host.files() == []


def test_it_stays_while_a_container_runs(runs, host, monkeypatch):
    monkeypatch.setattr(installation, "at_work", lambda: ["7"])
    assert "Enroot is in use (processes 7)" in held(runs, host.prune)
