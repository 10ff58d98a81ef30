"""The real ibnetdiscover on a fabric that ibsim simulates, read by the node tool and by doctor.yml."""

import base64
import json
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.core.plugins.plugin_utils import _tool_archive

from tests import fabrics
from tests.lab import ibsim, rdma, slurm
from tests.lab.client import running
from tests.playing import play

READER, OTHERS = "gpu2", ("gpu1", "gpu3")
NODES = {READER: "hgx-h100+cluster", **dict.fromkeys(OTHERS, "hgx-h100")}
SLURM_CONF = """\
ClusterName=lab
SlurmctldHost=gpu2(127.0.0.1)
SlurmUser=root
StateSaveLocation=/tmp
TopologyPlugin=topology/tree
NodeName=gpu[1-8] NodeAddr=127.0.1.[1-8]
PartitionName=all Nodes=ALL
"""


def fabric(**shape):
    return fabrics.rail_optimised(hosts=8, rails=8, per_leaf=4, **shape)


@pytest.fixture(scope="module")
def lab():
    with running("cabling", **NODES) as lab:
        for name in NODES:
            rdma.add_rails(lab[name], [fabric().guid(name, rail) for rail in range(8)])
        tool = base64.b64encode(b"#!/usr/bin/python3\n" + _tool_archive.build()).decode()
        lab[READER].sh("base64 -d >/usr/local/bin/gpufleet; chmod +x /usr/local/bin/gpufleet", tool)
        yield lab


def examine(lab, folder, *arguments, **variables):
    variables |= {"gpufleet_doctor_directory": str(folder), "gpufleet_doctor_fail": False}
    played = play(lab.inventory, "playbooks/doctor.yml", *arguments, variables=variables)
    played.ok()
    return played, json.loads((folder / "doctor.json").read_text())


@pytest.mark.parametrize("options", ["", "-g -f -m"])
def test_planted_faults_are_named_in_real_output(lab, options):
    made = fabric()
    made.move("gpu3", 5, "su2-leaf5")
    made.slow("gpu6", 1, "2xNDR")
    made.slow_trunk("su1-leaf2", "spine2", "4xHDR")
    ibsim.start(lab[READER], made)
    done = lab[READER].attempt(f"ibnetdiscover -C mlx5_0 {options} 2>&1 | gpufleet topology - --json")
    found = json.loads(done.stdout)
    assert [(one["kind"], one["host"], one["found"], one["expected"]) for one in found["faults"]] == [
        ("wrong_leaf", "gpu3", "su2-leaf5", "su1-leaf5"),
        ("narrow_link", "gpu6", "2xHDR", "4xHDR"),
        ("slow_link", None, "4xEDR", "4xHDR"),
    ]
    assert (done.returncode, found["problems"]) == (1, [])
    assert found["topology_conf"].startswith("SwitchName=su1-group Nodes=gpu[1-4]\n")


def test_a_switch_that_does_not_answer_is_noticed_and_a_name_map_is_followed(lab):
    made = fabrics.plain(hosts=6)
    ibsim.start(lab[READER], made, silent=["leaf3"])
    lab[READER].write("/tmp/names", f'0x{made.adapters["gpu1", 0].guid:x} "mapped"\n')
    lab[READER].sh("ibnetdiscover -C mlx5_0 --node-name-map /tmp/names >/tmp/saved 2>&1")
    done = lab[READER].attempt("gpufleet topology /tmp/saved")
    assert (done.returncode, "no answer to 1 query" in done.stderr) == (1, True)
    assert "SwitchName=leaf1 Nodes=gpu2,mapped\n" in done.stdout


@pytest.mark.parametrize("per_leaf", [1, 4])
def test_slurm_takes_the_tree_of_switches_that_have_the_vendors_description(lab, per_leaf):
    node = lab[READER]
    made = fabrics.plain(hosts=8, per_leaf=per_leaf, spines=2, leaves_per_pod=4)
    for switch in made.switches.values():
        switch.description = fabrics.VENDORS_SWITCH
    ibsim.start(node, made)
    node.install("slurmctld", "slurm-client")
    node.write("/etc/slurm/slurm.conf", SLURM_CONF)
    node.sh("ibnetdiscover -C mlx5_0 >/tmp/saved; gpufleet topology /tmp/saved >/etc/slurm/topology.conf")
    node.sh("systemctl start munge; systemd-run --collect -u controller slurmctld -D -c")
    try:
        slurm.wait_for(node, "scontrol ping", 30)
        shown = [
            dict(word.split("=") for word in line.split()) for line in node.sh("scontrol show topology").splitlines()
        ]
    finally:
        node.attempt("systemctl stop controller")
    written = [line.split()[0].partition("=")[2] for line in node.read("/etc/slurm/topology.conf").splitlines()]
    assert [one["SwitchName"] for one in shown] == written
    assert (shown[-1]["Level"], shown[-1]["Nodes"]) == ("2" if per_leaf == 1 else "1", "gpu[1-8]")


def test_the_fleets_report_finds_hosts_by_guid_on_rails_that_are_subnets(lab, tmp_path):
    made = fabric(separate_rails=True)
    made.describe_as_the_vendor()
    made.swap(("gpu3", 4), ("gpu3", 5))
    ibsim.start(lab[READER], made)
    ibsim.calls(lab[READER])
    played, report = examine(lab, tmp_path, slurm_gpu_topology="discover")
    assert (report["fabric"]["readers"], report["fabric"]["problems"]) == ([READER], [])
    assert ibsim.calls(lab[READER]) == [f"-C mlx5_{rail} -P 1" for rail in range(8)]
    assert [(one["host"], one["rail"]) for one in report["fabric"]["faults"]] == [("gpu3", 4), ("gpu3", 5)]
    said = "gpu3 cabling error: its rail 4 (mlx5_4 port 1) goes to port 3 of switch-"
    assert said in " ".join(played.output.split())
    assert ElementTree.parse(tmp_path / "doctor.xml").find(".//*[@name='cabling: gpu3']/failure") is not None
    assert "<svg" in (tmp_path / "doctor.html").read_text()


def test_a_fabric_that_does_not_answer_costs_the_time_limit_and_is_not_read_unasked(lab, tmp_path):
    ibsim.start(lab[READER], fabric())
    ibsim.stop(lab[READER])
    ibsim.calls(lab[READER])
    assert "fabric" not in examine(lab, tmp_path, "--limit", READER)[1]
    assert ibsim.calls(lab[READER]) == []
    asked = {"gpufleet_doctor_cabling": True, "gpufleet_doctor_cabling_timeout": 2}
    played, report = examine(lab, tmp_path, "--limit", READER, **asked)
    assert "did not end within 2 s" in report["fabric"]["problems"][0]
    assert "Fabric: not read" in played.output
