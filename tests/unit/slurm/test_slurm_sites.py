"""The tables behind tests/sites, which has one real cluster for each mechanism."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._node import dispatch
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import (
    flags_text,
    name_rules,
    release_rules,
    variable_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import (
    drift_rules,
    live_rules,
    shown_value_rules,
    spread_rules,
    state,
    topology_rules,
)
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.plan_rules import Activation
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import config_edit, gres_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.settings import HostSettings
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.variable_rules import Oversubscribe

from tests.planning import PATH, host, planned

CASES = Path(__file__).parents[2] / "cases"
GRES, TOPOLOGY = "/s/gres.conf", "/s/topology.conf"


def document(text):
    return Document(PATH, lambda _: text)


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("-D -s -N gpu1", {"-D": "", "-s": "", "-N": "gpu1"}),
        ("-DNgpu1 -f/x/slurm.conf", {"-D": "", "-N": "gpu1", "-f": "/x/slurm.conf"}),
        ("--conf-server head -Z", {"--conf-server": "head", "-Z": ""}),
        ("--conf=-Nx --systemd", {"--conf": "-Nx", "--systemd": ""}),
        ("-F -v", {"-F": "", "-v": ""}),
        ("-FGPU", {"-F": "GPU"}),
    ],
)
def test_slurmds_flags(line, flags):
    assert flags_text.parse("slurmd", ["slurmd", *line.split()]) == flags


def machine(runs=False, is_controller=False, **slurmd):
    own = {"name": "g1", "host_name": "g1", "address": "10.0.0.1", "is_controller": is_controller}
    return host([], **own, runs_slurmd=runs, slurmd=name_rules.Slurmd(**{"aliases": ["g1"], **slurmd}))


class TestWhichNode:
    @pytest.mark.parametrize(
        ("text", "one", "name"),
        [
            ("NodeName=st-1", machine(runs=True, given_name="st-1"), "st-1"),
            ("NodeName=gpu01", machine(runs=True, found_name="gpu01"), "gpu01"),
            ("", machine(runs=True, given_name="g1", is_dynamic=True), "g1"),
            ("NodeName=f[1-2] State=FUTURE", machine(runs=True, is_mapped=True), "f2"),
            ("NodeName=gpu01", machine(aliases=["g1", "gpu01"]), "gpu01"),
            ("NodeName=n[1-2] NodeHostname=g[0-1]", machine(), "n2"),
            ("NodeName=localhost", machine(is_controller=True), "localhost"),
            ("NodeName=localhost", machine(), "g1"),
            ("NodeName=old NodeAddr=10.0.0.1 Port=7001", machine(), "g1"),
            ("NodeName=other", machine(given_name="st-9"), "st-9"),
        ],
    )
    def test_the_name(self, text, one, name):
        loaded = {"f2": {"NodeHostName": "g1", "State": "IDLE+DYNAMIC_FUTURE"}}
        assert list(name_rules.nodes_by_name(document(text), loaded, [one])) == [name]

    @pytest.mark.parametrize(
        ("text", "hosts", "cause"),
        [
            ("NodeName=x", [machine(runs=True)], "can no longer find its node"),
            ("NodeName=x", [machine(runs=True, given_name="y")], "as the node y, which .* on Slurm's controller"),
            ("NodeName=st-1 NodeAddr=10.0.0.1", [machine()], "line 1: the node st-1 has the address of g1"),
            ("NodeName=g1 NodeHostname=h", [machine()], "has another NodeHostname"),
            ("", [machine(), replace(machine(), name="twin")], "g1 and twin would both be"),
            ("", [replace(machine(), host_name="dyn")], "as a dynamic node"),
        ],
    )
    def test_what_is_refused(self, text, hosts, cause):
        with pytest.raises(GpufleetError, match=cause):
            name_rules.nodes_by_name(document(text), {"dyn": {"State": "DOWN+DYNAMIC_NORM"}}, hosts)


@pytest.mark.parametrize(
    ("controller", "oldest", "too_old"),
    [
        ("22.05.8", "20.11.9", "20.02.7"),
        ("23.11.4", "22.05.8", "21.08.5"),
        ("24.05.1", "23.02.0", "22.05.8"),
        ("24.11.5", "23.02.7", "22.05.8"),
        ("26.05.5", "24.11.5", "24.05.8"),
    ],
)
def test_the_releases_that_a_controller_serves(controller, oldest, too_old):
    for version in (controller, oldest):
        release_rules.check(controller, version, is_installed=False)
    assert release_rules.serves_all(controller, [controller, oldest])
    assert not release_rules.serves_all(None, [oldest])
    for version in (too_old, "27.05.0"):
        assert not release_rules.serves_all(controller, [controller, version])
        with pytest.raises(GpufleetError, match=f"would get Slurm {version}, .* releases {oldest[:5]} to"):
            release_rules.check(controller, version, is_installed=False)


class TestNewNodes:
    def test_nothing_that_describes_other_machines_is_inherited(self):
        text = (CASES / "C06/site.conf").read_text().replace("Boards=1", "Boards=1 TmpDisk=9 Features=x CpuSpecList=1")
        values = planned({PATH: text.replace("Boards=1", "Weight=3", 1)}, {"a": host([])}).main.nodes["a"].values
        assert values.keys() == {"sockets", "corespersocket", "threadspercore", "cpus", "realmemory", "weight"}
        assert (gres_rules.geometry(values), values["weight"]) == ((2, 8), "3")

    def test_sockets_per_board_beats_sockets(self):
        assert gres_rules.geometry({"sockets": "2", "socketsperboard": "4", "corespersocket": "8"}) == (4, 8)

    def test_partitions_and_shares_differ_by_node(self):
        text = "NodeName=x\nPartitionName=p Nodes=x Default=YES\n"
        main = planned({PATH: text}, {"a": host([0], shards=4), "b": host([0], mps=100, partition="q")}).main
        assert [main.nodes[name].values["gres"] for name in "ab"] == ["gpu:l4:1,shard:4", "gpu:l4:1,mps:100"]
        assert {name: one.values["nodes"] for name, one in main.partitions.items()} == {"p": "x,a", "q": "b"}
        assert main.get("GresTypes") == "gpu,shard,mps"

    def test_like_follows_node_sets(self):
        text = (
            "NodeName=x Features=ib,gpumode_default Weight=4\nNodeName=y\n"
            "NodeSet=fast Feature=ib\nNodeSet=rack Nodes=x\n"
            "PartitionName=f Nodes=fast\nPartitionName=r Nodes=rack\nPartitionName=d Nodes=y Default=YES\n"
        )
        main = planned({PATH: text}, {"a": host([], like="x")}).main
        assert {name: one.values["nodes"] for name, one in main.partitions.items()} == {
            "f": "fast",
            "r": "rack,a",
            "d": "y",
        }
        assert (main.nodes["a"].values["features"], main.nodes["a"].values["weight"]) == ("ib", "4")
        with pytest.raises(GpufleetError, match="slurm_gpu_like of a is z, which"):
            planned({PATH: text}, {"a": host([], like="z")})

    @pytest.mark.parametrize(
        ("before", "asked", "after"),
        [
            ("SwitchName=s1 Nodes=n1\r\n", {"switch": "s1"}, "SwitchName=s1 Nodes=n[1-2]\r\n"),
            ("blockname=b1\tnodes=n1\nBlockSizes=1\n", {"like": "n1"}, "blockname=b1\tnodes=n[1-2]\nBlockSizes=1\n"),
            ("BlockName=b1\n", {"switch": "b1"}, "BlockName=b1 Nodes=n2\n"),
            ("SwitchName=s1 Nodes=n1\n", {}, None),
        ],
    )
    def test_its_place_in_topology_conf(self, before, asked, after):
        nodes = {"n2": host([], **asked)}
        draft = planned({PATH: "TopologyPlugin=topology/block\nNodeName=n1\n", TOPOLOGY: before}, nodes)
        topology_rules.plan(draft, nodes, None)
        assert (draft.texts[TOPOLOGY], list(draft.unplaced)) == (after or before, [] if after else ["n2"])

    @pytest.mark.parametrize(
        ("asked", "places"),
        [({"switch": "s1"}, "t:s1"), ({"switch": "s1,b1"}, "t:s1,b:b1"), ({"like": "n1"}, "t:s1,b:b1"), ({}, None)],
    )
    def test_its_places_in_topology_yaml(self, asked, places):
        nodes = {"n2": host([], **asked)}
        draft = planned({PATH: "NodeName=n1\nPartitionName=p Nodes=ALL\n"}, nodes)
        topology_rules.plan(draft, nodes, {"": {"s1": "n1"}, "t": {"s1": "n1"}, "b": {"b1": "n1"}, "flat": {}})
        assert (draft.main.nodes["n2"].values.get("topology"), "n2" in draft.unplaced) == (places, not places)

    def test_like_takes_a_host_name_and_may_outlive_its_model(self):
        text = "NodeName=gx NodeHostname=x Weight=4\nNodeName=old\n"
        main = planned({PATH: text}, {"a": host([], like="x"), "old": host([], like="retired")}).main
        assert (main.nodes["a"].values["weight"], main.nodes["old"].values) == ("4", {})

    def test_the_names_in_topology_yaml(self):
        text = '# topology: no\n- topology: one\n  flat: true\n- {"topology": "t-2"}\r\n- topology: &a >-\n    three\n'
        assert topology_rules.names_in(text) == ["one", "t-2", "three"]


@pytest.mark.parametrize(
    ("have", "records", "is_right"),
    [
        ("gpu:h100:1", "Name=gpu File=/dev/nvidia0", False),
        ("gpu:h100:1", "Name=gpu Type=l4 File=/dev/nvidia0", False),
        ("gpu:h100:1", "AutoDetect=nvml", False),
        ("gpu:l4:1", "AutoDetect=nvml", True),
        ("gpu:1", "Name=gpu Type=own File=/dev/nvidia0", True),
        ("gpu:own:no_consume:1", "Name=gpu Type=own File=/dev/nvidia0", True),
    ],
)
def test_a_gpu_type_has_to_agree(have, records, is_right):
    draft = planned({PATH: f"GresTypes=gpu\nNodeName=a Gres={have}\n", GRES: records}, {"a": host([0])})
    assert any("correcting the GPUs of a" in line for line in draft.pending) != is_right


class TestHooks:
    @pytest.mark.parametrize("version", [(23, 11), (24, 11)])
    @pytest.mark.parametrize("own", ["", "Prolog=/p\nEpilog=/e  # ours\n"])
    def test_no_modes_takes_them_out_again(self, version, own):
        text = f"{own}GresTypes=gpu\nPrologFlags=Alloc\nNodeName=a Gres=gpu:1\n"
        texts = planned({PATH: text, GRES: "Name=gpu File=/dev/nvidia0\n"}, {"a": host([0])}, version).texts
        assert texts[PATH].count("/gpufleet/") == 2
        assert planned(texts, {"a": host([0])}, version, compute_modes=[]).texts[PATH] == text

    def test_what_a_job_may_need_stays(self):
        texts = planned({PATH: "NodeName=a\n"}, {"a": host([0])}).texts
        running = Running(is_up=True, jobs=["1 gpumode_exclusive"], nodes={"a": {"State": "MIXED"}})
        text = planned(texts, {}, running=running, compute_modes=[]).texts[PATH]
        assert ("/prolog" in text, "/epilog" in text, "gpumode_exclusive" in text) == (False, True, True)


class TestLiveValues:
    def kept(self, loaded, on_disk, **running):
        return live_rules.kept(Running(**running), loaded and document(loaded), document(on_disk), document(on_disk))

    @pytest.mark.parametrize(
        ("loaded", "on_disk", "live", "kept"),
        [
            ("Weight=1", "Weight=1", "7", "7"),
            ("Weight=1", "Weight=3", "1", None),
            ("Weight=1", "Weight=3", "7", None),
            ("Weight=3", "", "3", None),
            (None, "", "7", "7"),
            (None, "Weight=3", "7", None),
        ],
    )
    def test_a_weight(self, loaded, on_disk, live, kept):
        found, displaced = self.kept(
            loaded and f"NodeName=a {loaded}", f"NodeName=a {on_disk}", nodes={"a": {"Weight": live}}
        )
        assert found["nodes"].get("a", {}).get("Weight") == kept
        assert displaced == (["NodeName=a Weight=7"] if live == "7" and not kept else [])

    @pytest.mark.parametrize(
        ("loaded", "on_disk", "live", "kept"),
        [
            ("x,y", "x,y", "x", "x"),
            ("x", "x,new", "x,y", "x,new,y"),
            ("x,y", "x", "x,y", None),
            (None, "x", "y", "x,y"),
        ],
    )
    def test_features(self, loaded, on_disk, live, kept):
        node = {"Weight": "1", "AvailableFeatures": live, "ActiveFeatures": live}
        found, _ = self.kept(
            loaded and f"NodeName=a Features={loaded}", f"NodeName=a Features={on_disk}", nodes={"a": node}
        )
        assert found["nodes"].get("a", {}).get("AvailableFeatures") == kept

    @pytest.mark.parametrize(
        ("loaded", "on_disk", "live", "kept"),
        [("a", "a", "(null)", ""), ("a", "b", "a", None), ("a", "b", "c", "b,c"), (None, "b", "c", "b,c")],
    )
    def test_nodes_that_stay_awake(self, loaded, on_disk, live, kept):
        texts = [text and f"SuspendExcNodes={text}" for text in (loaded, on_disk)]
        assert self.kept(*texts, settings={"suspendexcnodes": live})[0]["settings"].get("SuspendExcNodes") == kept

    @pytest.mark.parametrize(
        ("loaded", "on_disk", "is_named"),
        [
            (None, "MaxTime=120", True),
            (None, "MaxTime=240", False),
            (None, "", False),
            ("MaxTime=120", "MaxTime=120", False),
            ("MaxTime=240", "MaxTime=120", False),
            ("MaxTime=60", "MaxTime=120", True),
            ("", "MaxTime=120", False),
        ],
    )
    def test_a_partitions_running_value_that_gives_way_is_named(self, loaded, on_disk, is_named):
        live = {"p": {"MaxTime": "04:00:00", "Nodes": "a", "GraceTime": "5"}}
        texts = [text is not None and f"PartitionName=p Nodes=ALL {text}" for text in (loaded, on_disk)]
        assert self.kept(*texts, partitions=live)[1] == (["PartitionName=p MaxTime=04:00:00"] if is_named else [])

    @pytest.mark.parametrize(
        ("on_disk", "key", "as_written", "by_scontrol"),
        [
            ("PartitionName=p DefMemPerGPU=1000", "JobDefaults", "DefMemPerGPU=1000", "DefMemPerGPU=8000"),
            ("PartitionName=p DefCpuPerGPU=2", "JobDefaults", "DefCpuPerGPU=2", "DefCpuPerGPU=2,DefMemPerGPU=9"),
            ("PartitionName=p Priority=10", "PriorityTier", "10", "50"),
            ("PartitionName=p PriorityTier=5", "PriorityJobFactor", "1", "50"),
            ("PartitionName=p DefMemPerCPU=1000", "DefMemPerNode", "UNLIMITED", "8000"),
            ("PartitionName=p OverSubscribe=NO", "ExclusiveUser", "NO", "YES"),
            ("PartitionName=p DenyAccounts=a", "AllowAccounts", "ALL", "b"),
            ("PartitionName=p MaxNodes=1k", "MaxNodes", "1024", "1000"),
            ("PreemptMode=requeue,gang\nPartitionName=p", "PreemptMode", "REQUEUE", "OFF"),
            ("OverTimeLimit=5\nPartitionName=p", "OverTimeLimit", "NONE", "9"),
        ],
    )
    def test_so_is_one_that_the_file_sets_through_another_key(self, on_disk, key, as_written, by_scontrol):
        named = [self.kept(None, on_disk, partitions={"p": {key: value}})[1] for value in (as_written, by_scontrol)]
        assert named == [[], [f"PartitionName=p {key}={by_scontrol}"]]

    @pytest.mark.parametrize(
        ("key", "shown", "same", "other"),
        [
            ("MaxTime", "01:30:00", ["90", "89:01", "1:30:00", "0-1:30", "0-01:30:00"], ["1:30", "1-30", "INFINITE"]),
            ("DefaultTime", "2-00:00:00", ["2-0", "48:00:00", "2880"], ["2", "2:00:00"]),
            ("MaxTime", "UNLIMITED", ["INFINITE", "infinite", "-1"], ["0"]),
            ("Default", "YES", ["yes", "True"], ["NO"]),
            ("AllowGroups", "a,b", ["b,a"], ["a", "ALL"]),
            ("OverSubscribe", "FORCE:4", ["FORCE", "force:4"], ["FORCE:2", "YES"]),
            ("MaxMemPerNode", "UNLIMITED", ["0"], ["1000"]),
        ],
    )
    def test_a_value_is_compared_by_its_meaning(self, key, shown, same, other):
        assert [text for text in same + other if shown_value_rules.agree(key, shown, text)] == same

    @pytest.mark.parametrize(
        ("loaded", "on_disk", "kept"),
        [
            ("MaxTime=60", "MaxTime=60", ["MaxTime", "DefMemPerNode"]),
            ("MaxTime=60", "MaxTime=90", ["DefMemPerNode"]),
            ("MaxTime=60", "DefMemPerCPU=9", []),
            (None, "MaxTime=90", ["DefMemPerNode"]),
        ],
    )
    def test_a_partition(self, loaded, on_disk, kept):
        live = {"p": {"MaxTime": "01:00:00", "DefMemPerNode": "UNLIMITED", "TotalCPUs": "2"}}
        found, _ = self.kept(loaded and f"PartitionName=p {loaded}", f"PartitionName=p {on_disk}", partitions=live)
        assert list(found["partitions"]["p"]) == kept

    def test_a_newer_state_or_node_list_in_the_file_is_meant(self):
        earlier, main = (
            document(f"NodeName=a,b\nPartitionName=p {own}\n") for own in ("Nodes=a,b", "Nodes=a State=DOWN")
        )
        assert (
            drift_rules.of_partitions(main, {"p": {"State": "UP", "Nodes": "a,b"}}, earlier, is_restart=False) is None
        )

    @pytest.mark.parametrize("nodes", ["a,b", "ALL"])
    def test_a_node_that_scontrol_took_out_of_a_partition_is_not_put_back(self, nodes):
        main = document(f"NodeName=a,b\nPartitionName=p Nodes={nodes}\n")
        loss = drift_rules.of_partitions(main, {"p": {"State": "UP", "Nodes": "a"}}, main, is_restart=False)
        assert loss == "the partition p lacks b"

    def test_no_password_is_stored(self):
        text = "AccountingStoragePass=secret\nNodeName=a\nsuspendexcnodes = a\n"
        assert live_rules.baseline(document(text)) == "NodeName=a\nsuspendexcnodes=a\n"


class TestVariables:
    def test_they_are_gathered_from_all_hosts(self):
        stated = {"a": {"settings": {"KillWait": 31}, "oversubscribe": "True"}, "b": {"spank": True, "mps": 100}}
        stated["head"] = {"settings": {"killwait": "31", "MinJobAge": 5}, "shards": 2, "partition": "p"}
        agreement = variable_rules.agree(stated, "head", list(stated), "ab")
        cluster = agreement.cluster
        assert (cluster.settings, cluster.spank) == ({"KillWait": 31, "MinJobAge": 5}, True)
        assert cluster.oversubscribe == [Oversubscribe("p", "YES", "a")]
        assert [agreement.settings_of(name).shards for name in "ab"] == [2, 0]

    def test_oversubscribe_for_all_hosts_leaves_a_partition_without_such_nodes_alone(self):
        stated = {"head": {"oversubscribe": "YES"}, "a": {"oversubscribe": "YES", "partition": "q"}}
        cluster = variable_rules.agree(stated, "head", list(stated), ["a"]).cluster
        assert [one.partition for one in cluster.oversubscribe] == ["q"]

    def test_a_host_keeps_its_own_settings_beside_the_controllers(self):
        agreement = variable_rules.agree({"head": {"shards": 2, "config_path": "/c"}, "a": {}}, "head", ["head"], [])
        assert agreement.completed("a", HostSettings(switch="s1")) == HostSettings(switch="s1", shards=2)
        assert agreement.cluster.config_path == "/c"

    def test_a_contradiction_names_both_hosts(self):
        with pytest.raises(GpufleetError, match="slurm_gpu_spank is True for a and False for b"):
            variable_rules.agree({"a": {"spank": True}, "b": {"spank": False}}, "a", "ab", "ab")
        asked = [Oversubscribe("", "NO", "a"), Oversubscribe("p", "YES:2", "b")]
        with pytest.raises(GpufleetError, match="partition p is NO for a and YES:2 for b"):
            planned({PATH: "PartitionName=p Default=YES\n"}, {}, oversubscribe=asked)


@pytest.mark.parametrize(
    ("name", "copy", "outcome"),
    [
        ("slurm.conf", "old", "written"),
        ("slurm.conf", "edited", "foreign"),
        ("topology.conf", "edited", "written"),
        ("mpi.conf", None, "written"),
        ("mpi.conf", "old", "written"),
        ("mpi.conf", "edited", "own"),
        ("plugstack.conf", None, "own"),
    ],
)
def test_which_files_a_host_gets(name, copy, outcome):
    have = {
        "slurm.conf": spread_rules.Digest("new", "new"),
        **({name: spread_rules.Digest(copy, copy)} if copy else {}),
    }
    how = {"companions": spread_rules.COMPANIONS, "following": spread_rules.TOPOLOGY_FILES, "keeps_copies": True}
    for overwrites, expected in ((False, outcome), (True, "written")):
        share = spread_rules.share(
            have, {name: spread_rules.Digest("new", "new")}, ["old", "new"], overwrites=overwrites, **how
        )
        assert {kind: names for kind, names in vars(share).items() if names} == {expected: [name]}


class TestFiles:
    def edit(self, path, **options):
        config_edit.edit(Run(), config_edit.Request(str(path), **options))

    @pytest.mark.parametrize(
        ("head", "tool"),
        [
            ("# Automatically generated by pcluster\n", "AWS ParallelCluster"),
            (
                "\r\n# Warning:\r\n# This file is managed by a script. Manual modifications will be overwritten.\r\n",
                "slurm-gcp",
            ),
        ],
    )
    def test_a_generated_include_is_not_edited(self, case, head, tool):
        folder = case("C09", "etc")
        part = folder / "pcluster/train_partition.conf"
        part.write_text(text := head + part.read_text().partition("\n")[2], newline="")
        for nodes in ({"train-st-2": {"Gres": "gpu:4"}}, {"new": {}}):
            with pytest.raises(GpufleetError, match=rf"train_partition.conf, line \d: {tool} writes this file"):
                self.edit(folder / "slurm.conf", nodes=nodes)
        self.edit(folder / "slurm.conf", settings={"KillWait": 31})
        assert (part.read_bytes().decode(), "KillWait=31" in (folder / "slurm.conf").read_text()) == (text, True)

    def test_a_power_action_is_a_record(self, case):
        path = case("C12", "etc") / "slurm.conf"
        before = path.read_text()
        self.edit(path, settings={"GresTypes": "gpu"})
        assert path.read_text() == before.replace("ClusterName=c\n", "ClusterName=c\nGresTypes=gpu\n")

    def test_a_byte_that_is_not_utf_8_travels_through_ansible(self, tmp_path):
        (path := tmp_path / "slurm.conf").write_bytes(b"# caf\xe9\nbad\xe9\n")
        path.rename(tmp_path / "caf\udce9.conf")
        arguments = {"request": {"path": f"{tmp_path}/caf\U0010fee9.conf"}}
        request = json.dumps({"shared": {}, "situation": {}, "arguments": arguments}, ensure_ascii=False)
        said = dispatch.answer("_slurm.conf.config_edit.edit", request, check_mode=False, with_diff=False, logs=False)
        assert "caf\U0010fee9.conf, line 2" in said["msg"].encode().decode()

    def test_a_state_file_with_only_the_required_fields_opens(self, tmp_path, monkeypatch):
        stored = {"format": 1, "digests": ["d"], "unapplied": "restart", "in_service": ["a"]}
        (path := tmp_path / "slurm.json").write_text(json.dumps(stored))
        monkeypatch.setattr(state, "_PATH", str(path))
        assert state.load() == state.State(digests=["d"], unapplied="restart", in_service=["a"])


@pytest.mark.parametrize(("activation", "stored"), list(zip(Activation, ["", "reconfigure", "restart"])))
def test_an_activation_is_stored_by_its_word(activation, stored):
    written = state.State()
    written.owe(activation)
    assert (written.unapplied, state.State(unapplied=stored).owed_activation) == (stored, activation)
