"""What a variable that is taken away leaves in Slurm's files."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import entry_rules
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import leftovers
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.variable_rules import Cluster, Oversubscribe

from tests.planning import BUSY, PATH, host, planned

IDLE = Running(is_up=True)
SITE = """\
ClusterName=site
SlurmctldHost=head
KillWait=40  # the site's
SchedulerParameters=defer
SelectType=select/cons_tres
TaskPlugin=task/cgroup
NodeName=a CPUs=32 RealMemory=60000 Features=ib
PartitionName=work Nodes=ALL Default=YES
"""


class Site:
    def __init__(self):
        self.texts = {PATH: SITE, "/s/cgroup.conf": "ConstrainDevices=yes\n"}
        self.entries = {}

    def run(self, prunes=False, running=IDLE, own=None, **variables):
        nodes = {"a": host([0, 1], **own or {}), "b": host([0], name="b")}
        draft = planned(self.texts, nodes, running=running, **variables)
        run = Run(prunes=prunes, noted=list(self.entries.values()))
        leftovers.plan(run, draft, nodes, replace(Cluster(compute_modes=["exclusive"]), **variables))
        self.needs_idle = draft.needs_idle
        for path, text in draft.texts.items():
            if text != self.texts.get(path):
                entry = {"kind": "file", "name": path, "written": text}
                entry |= {"earlier": self.texts[path]} if path in self.texts else {}
                self.entries[path] = entry_rules.updated(self.entries[path], entry) if path in self.entries else entry
                self.entries[path].pop("replaced", None)
                self.texts[path] = text
        return run

    def edit(self, old, new):
        assert old in self.texts[PATH]
        self.texts[PATH] = self.texts[PATH].replace(old, new)

    def meant(self):
        return {path: text for path, text in self.texts.items() if text}


@pytest.fixture
def site():
    site = Site()
    assert site.run().digest.leftovers == site.run().digest.leftovers == []
    return site


@pytest.mark.parametrize(
    ("variables", "left", "is_unsafe"),
    [
        ({"settings": {"KillWait": 31, "MaxArraySize": 9}}, ["KillWait in", "MaxArraySize in"], False),
        ({"settings": {"SchedulerParameters": "bf_continue"}}, ["SchedulerParameters in"], False),
        ({"settings": {"PrologFlags": "Contain"}}, ["PrologFlags in"], False),
        ({"settings": {"TaskPlugin": "task/affinity"}}, ["TaskPlugin in"], True),
        ({"cgroup_settings": {"ConstrainRAMSpace": "yes"}}, ["ConstrainRAMSpace in"], True),
        ({"oversubscribe": [Oversubscribe("", "YES:8", "a")]}, ["OverSubscribe of"], False),
        ({"unlimited_memlock": True}, ["PropagateResourceLimitsExcept in"], False),
        ({"spank": True}, ["the SPANK"], False),
        ({"own": {"node_settings": {"Weight": 5, "Features": "fast"}}}, ["Features fast", "Weight of"], False),
        ({"own": {"node_settings": {"RealMemory": 50000}}}, ["RealMemory of"], True),
        ({"own": {"shards": 4}}, ["Gres shard"], True),
    ],
)
def test_the_files_are_as_if_the_variable_had_never_been_set(site, variables, left, is_unsafe):
    before = site.meant()
    site.run(**variables)
    asked = site.meant()
    assert asked != before
    assert site.run(**variables).digest.leftovers == site.run(True, **variables).pending == []
    assert sorted(" ".join(one.split()[:2]) for one in site.run().digest.leftovers) == left
    assert site.meant() == asked
    if is_unsafe:
        assert "once the queue is empty" in site.run(True, BUSY).pending[0]
        assert site.meant() == asked
    assert site.run(True, IDLE if is_unsafe else BUSY).pending == []
    assert site.needs_idle is is_unsafe
    site.texts[PATH] = site.texts[PATH].replace("gpu,shard", "gpu")  # GresTypes is the whole cluster's
    assert site.meant() == before
    assert site.run().digest.leftovers == []


def test_one_item_of_a_list(site):
    site.run(settings={"SchedulerParameters": "bf_continue,bf_window=9"})
    site.run(True, settings={"SchedulerParameters": "bf_window=9"})
    assert "SchedulerParameters=defer,bf_window=9\n" in site.texts[PATH]


def test_a_setting_that_we_took_out_comes_back(site):
    site.run(settings={"KillWait": None})
    assert site.run(settings={"KillWait": None}).digest.leftovers == []
    site.run(True)
    assert "KillWait=40" in site.texts[PATH]


def test_the_sites_own_edits_are_no_leftovers(site):
    site.run(settings={"KillWait": 31, "MaxArraySize": 9})
    site.edit("KillWait=31", "KillWait=50")
    site.edit("ClusterName=site\n", "ClusterName=site\nMaxJobCount=7\n")
    assert site.run().digest.leftovers == [f"MaxArraySize in {PATH}"]
    site.run(True)
    assert [word in site.texts[PATH] for word in ("KillWait=50", "MaxJobCount=7", "MaxArraySize")] == [
        True,
        True,
        False,
    ]
    assert site.run(True).digest.notices[0].endswith("its leftovers are not known. Remove them by hand.")


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"configless": True}, "nodes may get their files"),
        ({"settings": {"StateSaveLocation": "/a"}}, "depend on this setting"),
    ],
)
def test_what_the_daemons_depend_on_is_left(site, variables, reason):
    site.run(**variables)
    asked = site.meant()
    assert reason in site.run(True).pending[0]
    assert site.meant() == asked


def test_a_feature_stays_for_the_jobs_that_ask_for_it(site):
    site.run(own={"node_settings": {"Features": "fast"}})
    assert "jobs ask for these features" in site.run(True, Running(is_up=True, jobs=["1 fast"])).pending[0]
    assert "fast" in site.texts[PATH]


def test_an_earlier_text_whose_include_is_gone(site):
    site.entries[PATH]["earlier"] += "Include gone.conf\n"
    assert site.run().pending == []
    assert "gone.conf does not exist" in site.run(True).pending[0]
