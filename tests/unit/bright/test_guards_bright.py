"""bright.yml on a cluster that is in service: it keeps what the nodes have, or holds them and says why."""

import copy
import io
import json
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import commands, state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._bright import (
    category,
    change,
    cluster,
    cmsh,
    cmsh_text,
    comparison,
    moves,
    nodes,
    slurm,
    state,
    update,
)
from ansible_collections.gpufleet.core.plugins.module_utils._bright.request_rules import Image
from ansible_collections.gpufleet.core.plugins.module_utils._bright.settings import BrightSettings

from tests.editing import write
from tests.lab import bright
from tests.lab.standins import cmsh as standin
from tests.simulated import FAILURE

DEFAULTS = BrightSettings(nodes=["gpu[01-02]"])
IMAGE = Image("/cm/images/dgx-image", "6.1", is_too_old=False, driver_version="595.71.05")
RUNNING = "btime 9999999999\nkernel 6.1\nNVRM version: NVIDIA UNIX Open Kernel Module for x86_64  595.71.05  Release\n"


class Cluster:
    def __init__(self, node):
        self.node, self.tree = node, bright.cluster_in_service()
        self.tree["softwareimage"] |= {name: {} for name in ("dgx-image", "next-image")}
        self.cmsh = object.__new__(cmsh.Cmsh)
        self.cmsh.version, self.cmsh._argv = (10, 0), ["cmsh", "-q", "-f"]
        node.answer("^cmsh", self._answer)

    def _answer(self):
        with redirect_stdout(printed := io.StringIO()):
            standin.main(*self.node.calls[-1].split()[1:])
        return printed.getvalue()

    def saved(self):
        standin.STATE.write_text(bright.first_state(self.tree, is_old=False))
        return self.cmsh

    def run(self, check=False, drained_by_site=False, **asked):
        self.saved()
        run, settings = Run(check_mode=check), replace(DEFAULTS, **asked)
        slurm.check(self.cmsh, settings)
        category.ensure(run, self.cmsh, settings)
        slurm.ensure(run, self.cmsh, settings)
        nodes.assign(run, self.cmsh, settings, {"dgx01": "10.141.0.99"}, drained_by_site=drained_by_site)
        update.sync(run, self.cmsh, settings, IMAGE)
        after = json.loads(standin.STATE.read_text())
        self.tree, self.events = after["tree"], after["events"]
        return run

    def roles(self, name="gpu01"):
        return copy.deepcopy({key: role for key, (_, role) in standin.roles_of(self.tree, name).items()})

    def categories(self):
        return [self.tree["device"][name]["category"] for name in ("gpu01", "gpu02")]

    @property
    def client(self):
        return self.tree["configurationoverlay"]["slurm-client-gpu"]["roles"]["slurmclient"]

    def add_twin(self):
        """A category dgx that the site has made just like its own."""
        self.tree["category"]["dgx"] = copy.deepcopy(self.tree["category"]["gpu"])
        for name in ("slurm-client-gpu", "submit"):
            self.tree["configurationoverlay"][name]["categories"] += ",dgx"
        return self.tree["category"]["dgx"]


@pytest.fixture
def site(node, tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "DIRECTORY", str(tmp_path))
    for module, name in ((change, "_DIRECTORY"), (state, "_PATH")):
        monkeypatch.setattr(module, name, str(tmp_path / name))
    for name in ("STATE", "CALLS"):
        monkeypatch.setattr(standin, name, tmp_path / name)
    monkeypatch.setattr(commands, "which", lambda name: name)
    return Cluster(node)


@pytest.mark.parametrize("has_detection", [None, "role", "instance"])
@pytest.mark.parametrize("is_listed_singly", [False, True])
def test_the_nodes_keep_their_roles_queue_lists_and_gpus(site, has_detection, is_listed_singly):
    if has_detection:
        site.client["genericresources"] = {}
        (site.client if has_detection == "role" else site.tree["wlm"]["slurm"])["gpuautodetect"] = "nvidia"
    if is_listed_singly:
        site.tree["configurationoverlay"]["slurm-client-gpu"] |= {"categories": "", "nodes": "gpu01,gpu02"}
    before, theirs = site.roles(), copy.deepcopy(site.tree["category"]["gpu"])
    preview, run = site.run(check=True), site.run()
    assert (site.categories(), site.roles(), run.pending, run.actions) == (["dgx"] * 2, before, [], preview.actions)
    ours = site.tree["category"]["dgx"]
    assert {name for name in theirs if ours[name] != theirs[name]} == {"softwareimage", *category.EXCLUDED}
    assert all(ours[name].startswith(theirs[name]) for name in category.EXCLUDED)
    assert site.run().actions == []


def test_a_role_without_gpus_is_copied_with_its_queue_and_features(site):
    site.client["genericresources"] = {}
    site.tree["configurationoverlay"]["slurm-client-gpu"]["roles"]["slurmsubmit"] = {"wlmcluster": "outranked"}
    assert (site.run().pending, site.roles()["slurmsubmit"]) == ([], {"wlmcluster": "slurm"})
    role = site.roles()["slurmclient"]
    assert (role["queues"], role["features"], len(role["genericresources"])) == ("gpuq", "nvlink", 8)
    assert site.roles("gpu03")["slurmclient"]["genericresources"] == {}


def test_a_queue_is_added_and_detection_does_not_replace_the_sites_resources(site):
    site.tree["wlm"]["slurm"]["jobqueue"]["long"] = {"oversubscribe": "NO"}
    before = site.roles()["slurmclient"]
    run = site.run(slurm_queue="long", slurm_autodetect="nvml")
    assert (site.roles()["slurmclient"], "bright_slurm_autodetect" in run.pending[0]) == (
        {**before, "queues": "gpuq,long"},
        True,
    )
    assert site.run(slurm_queue="long", slurm_autodetect="nvml").actions == []
    with pytest.raises(GpufleetError, match=r"no queue short.*gpuq"):
        site.run(slurm_queue="short")


@pytest.mark.parametrize("overlay", ["slurm-client-gpu", "slurm-client-dgx"])
def test_the_sites_resources_stand_even_if_they_look_like_ours(site, overlay):
    for resource in site.client["genericresources"].values():
        resource["type"] = ""
    before, overlays = site.roles()["slurmclient"], site.tree["configurationoverlay"]
    if overlay == "slurm-client-dgx":
        site.add_twin()
        overlays[overlay] = {**copy.deepcopy(overlays["slurm-client-gpu"]), "categories": "dgx", "priority": "460"}
    for _ in range(2):
        assert site.run(slurm_queue="gpuq").pending == []
    site.tree["wlm"]["slurm"]["jobqueue"]["ai"] = {"oversubscribe": "NO"}
    site.run(slurm_queue="ai")
    assert site.roles()["slurmclient"] == {**before, "queues": "gpuq,ai"}


@pytest.mark.parametrize("is_first_releases", [False, True])
def test_our_own_resources_change_but_not_under_jobs(site, is_first_releases):
    site.client["genericresources"] = {}
    site.run(slurm_gpus=2)
    if is_first_releases:
        write(Path(state._PATH), '{"format": 1, "ramdisks": {}, "assigned": {}, "slurm_awaits_restart": false}')
    site.node.answer("^squeue .*%N", "gpu01")
    assert "must not change under jobs" in site.run(slurm_gpus=4).pending[0]
    site.node.answer("^squeue", "")
    site.run(slurm_gpus=4)
    assert len(site.roles()["slurmclient"]["genericresources"]) == 4


def test_a_queue_that_the_nodes_are_not_in_is_left_alone_or_may_be_missing(site):
    queues = copy.deepcopy(site.tree["wlm"]["slurm"]["jobqueue"])
    site.run()
    assert site.tree["wlm"]["slurm"]["jobqueue"].pop("defq") == queues["defq"]
    assert site.run().actions == []


@pytest.mark.parametrize(
    ("theirs", "ours", "is_held"),
    [
        ({"storage": {"a": {"size": "1"}}}, {"storage": {"a": {"size": "2"}}}, True),
        ({"storage": {"a": {"runscript": "x"}}}, {"storage": {"a": {"runscript": "y"}}}, True),
        ({"storage": {"a": {"runscript": "x"}}}, {"storage": {"b": {"runscript": "x"}}}, True),
        ({"storage": {"a": {"parts": {"b": {}}}}}, {"storage": {"a": {"parts": {"c": {}}}}}, True),
        ({"storage": {"a": {"runscript": "x"}, "b c": {}}}, {"storage": {"a": {"runscript": "x"}, "b c": {}}}, False),
    ],
)
def test_roles_are_compared_through_their_submodes(site, theirs, ours, is_held):
    site.add_twin()["roles"]["docker::host"] |= ours
    site.tree["category"]["gpu"]["roles"]["docker::host"] |= theirs
    places = (("category", f"use {name}", "roles", "use docker::host") for name in ("gpu", "dgx"))
    assert comparison.lost(site.saved(), *places) == ["a in storage"] * is_held
    assert ["the role docker::host of gpu" in line for line in site.run().pending] == [True] * is_held


def test_a_new_node_gets_the_role_of_those_that_are_listed_singly(site):
    site.tree["configurationoverlay"]["slurm-client-gpu"] |= {"categories": "", "nodes": "gpu01,gpu02"}
    before = site.roles()["slurmclient"]
    site.run(nodes=["gpu[01-02]", "dgx01"])
    assert [site.roles(name)["slurmclient"] for name in ("gpu01", "dgx01")] == [before, before]


def test_nodes_from_another_category_than_the_base_are_held_with_all_that_they_would_lose(site):
    run = site.run(nodes=["gpu[01-02]", "node001"])
    assert (site.categories(), site.tree["device"]["node001"]["category"]) == (["gpu", "gpu"], "dgx")
    lost = ("datanode yes", "/raid/* in excludelistsyncinstall", "finalizescript", "/raid in fsmounts")
    (line,) = run.pending
    assert [
        part for part in (*lost, "role docker::host of gpu", "slurmclient of slurm-client-gpu") if part not in line
    ] == []
    site.run(allow_loss=True, nodes=["gpu[01-02]", "node001"])
    assert site.categories() == ["dgx", "dgx"]


@pytest.mark.parametrize(
    ("difference", "named"),
    [
        ({}, None),
        ({"finalizescript": "mount /data"}, "finalizescript"),
        ({"finalizescript": "true"}, "gives them: finalizescript <11B>. "),
        ({"excludelistgrab": bright.STOCK_EXCLUDES.replace("stock", "older"), "services": {"ntp": {}}}, None),
        ({"bmcsettings": {"username": "other"}}, "username unset in bmcsettings"),
        ({"roles": {"docker::host": {"debug": "yes"}}}, "docker::host"),
        ({"excludelistgrab": ""}, "/proc/* /var/lib/docker/* in excludelistgrab"),
        ({"disksetup": bright.STOCK_DISKS.replace("xfs", "ext4")}, "would erase"),
    ],
)
def test_any_difference_of_an_existing_category_holds_the_move(site, difference, named):
    site.tree["category"]["gpu"]["staticroutes"] = {}
    site.add_twin().update(difference)
    pending = site.run().pending
    assert (site.categories(), [named in line for line in pending]) == (
        (["gpu"] * 2, [True]) if named else (["dgx"] * 2, [])
    )


def test_an_overlay_that_serves_only_the_old_category_holds_the_move(site):
    site.add_twin()
    site.tree["configurationoverlay"]["submit"]["categories"] = "gpu"
    assert "the role slurmsubmit of submit" in site.run().pending[0]


@pytest.mark.parametrize("is_clone", [False, True])
def test_what_cmsh_does_not_show_holds_the_move_unless_we_made_the_clone(site, monkeypatch, is_clone):
    monkeypatch.setitem(standin.LABELS, "fsmounts", "Mounts")
    if not is_clone:
        site.add_twin()
    pending = site.run().pending
    assert ["perhaps its mounts" in line for line in pending] == ([] if is_clone else [True])


@pytest.mark.parametrize(
    ("answer", "role", "categories", "reason"),
    [
        ("gpu[02-03]\n", None, ["dgx", "gpu"], "assigning gpu02, where jobs run"),
        (FAILURE, None, ["gpu", "gpu"], "squeue does not answer"),
        ("", "pbsproclient", ["gpu", "dgx"], "assigning gpu01, whose role pbsproclient"),
    ],
)
def test_a_node_with_work_is_never_moved(site, answer, role, categories, reason):
    site.node.answer("^squeue .*%N", answer)
    site.tree["device"]["gpu01"]["roles"] = {role: {}} if role else {}
    assert (reason in site.run(allow_loss=True, repartition=True).pending[0], site.categories()) == (True, categories)
    site.run(drained_by_site=True)
    assert site.categories() == (["dgx"] * 2 if role else categories)


def test_a_submode_that_shows_nothing_is_not_an_empty_one(site, monkeypatch):
    site.add_twin()
    monkeypatch.setattr(site.cmsh, "show_each", lambda _: [])
    assert "perhaps its filesystemmounts" in site.run().pending[0]


def test_a_silent_slurm_holds_only_its_clients(site):
    site.node.answer("^squeue", FAILURE)
    site.tree["configurationoverlay"]["slurm-client-gpu"] |= {"categories": "", "nodes": "gpu02"}
    assert list(moves._by_work(site.saved(), DEFAULTS, ["gpu01", "gpu02"], drained_by_site=False)) == ["gpu02"]


@pytest.mark.parametrize(("version", "busy"), [((10, 0), {"gpu01", "gpu02"}), ((8, 2), {"gpu01"})])
def test_each_instance_of_slurm_is_asked(site, version, busy):
    site.tree["wlm"] |= {"second": {"type": "Slurm"}, "pbs": {"type": "PBSPro"}}
    site.node.answer("^squeue", "gpu01", "gpu02", FAILURE)
    site.cmsh.version = version
    assert cluster.busy_nodes(site.saved(), DEFAULTS) == busy


def test_the_driver_of_an_image_that_is_too_old_is_not_compared(site):
    site.node.answer("^ssh", RUNNING)
    assert update._running_the_image(["gpu01"], "6.1", "") == ["gpu01"]


def test_a_node_with_an_image_of_its_own_is_named_and_not_updated(site):
    site.tree["device"]["gpu02"]["softwareimage"] = "next-image"
    site.node.answer("^ssh", RUNNING)
    assert "dgx-image to gpu02, which have their own" in site.run(imageupdate="write").pending[0]
    assert site.events[-1] == "imageupdate gpu01, to its end"


@pytest.mark.parametrize(
    ("said", "image", "is_updated"),
    [
        (RUNNING, "dgx-image", True),
        ("btime 9999999999\nkernel 6.1\n", "dgx-image", True),
        (FAILURE, "dgx-image", False),
        (RUNNING.replace("6.1", "5.15"), "dgx-image", False),
        (RUNNING.replace("595.71.05", "580.1.1"), "dgx-image", False),
        (RUNNING.replace("9999999999", "5"), "dgx-image", True),
        (RUNNING.replace("9999999999", "5"), "next-image", False),
    ],
)
def test_only_a_node_that_runs_the_image_is_updated(site, said, image, is_updated):
    site.add_twin()["softwareimage"] = "dgx-image"
    site.tree["device"]["gpu01"]["category"] = "dgx"
    site.node.answer("^ssh", said)
    run = site.run(imageupdate="write", image=image, nodes=["gpu01"])
    assert ("imageupdate gpu01, to its end" in site.events, bool(run.pending)) == (is_updated, not is_updated)


def test_cmshs_ranges_and_a_phrase_that_is_a_command():
    assert cmsh_text.node_names("node008..node010,login1") == ["node008", "node009", "node010", "login1"]
    with pytest.raises(GpufleetError, match="could take for a command"):
        cmsh_text.phrase('quiet"; remove default', "bright_kernel_parameters")
