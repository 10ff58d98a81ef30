import io
import json
import subprocess
import sys

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._cabling import saved_files
from ansible_collections.gpufleet.core.plugins.module_utils._cli.main import main
from ansible_collections.gpufleet.core.plugins.plugin_utils import _tool_archive

from tests import fabrics

PLAIN = "SwitchName=leaf1 Nodes=gpu[1-2]\nSwitchName=leaf2 Nodes=gpu[3-4]\nSwitchName=spine1 Switches=leaf[1-2]\n"


@pytest.fixture
def topology(tmp_path, capsys):
    def run(content, *options):
        text = content.text() if isinstance(content, fabrics.Fabric) else content
        (tmp_path / "fabric.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return main(["topology", str(tmp_path / "fabric.txt"), *options]), *capsys.readouterr()

    return run


def test_the_node_tool_reads_its_standard_input(tmp_path):
    (tmp_path / "tool").write_bytes(_tool_archive.build())
    argv = [sys.executable, "-IS", tmp_path / "tool", "topology", "-"]
    done = subprocess.run(argv, input=fabrics.plain().text(), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, PLAIN, "")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.expandtabs(),
        lambda text: text.replace("\n", "  \n    "),
        lambda text: text.replace(" mlx5_0", ".example.org HCA-1"),
    ],
)
def test_as_people_save_it(topology, saved):
    assert topology(saved(fabrics.plain().text())) == (0, PLAIN, "")


def test_one_short_name_in_two_domains_stays_long(topology):
    assert "Nodes=a.east,a.west,b\n" in topology(fabrics.plain(["a.east", "a.west", "b.east"], per_leaf=3))[1]


def test_miscabling_goes_to_stderr_and_leaves_the_tree(topology):
    fabric = fabrics.rail_optimised()
    sound = topology(fabric)[1]
    fabric.unplug("gpu7", 0)
    status, out, err = topology(fabric)
    assert (status, out, err.split()[:3]) == (0, sound, ["WARNING", "gpu7", "mlx5_0"])
    fabric.move("gpu2", 3, "su2-leaf3")
    status, out, err = topology(fabric)
    assert (status, out) == (1, sound)
    assert err.startswith("ERROR gpu2 mlx5_3 port 1 goes to port 7 of su2-leaf3, but on its neighbours")
    found = json.loads(topology(fabric, "--json")[1])
    assert (found["format"], found["status"], found["topology_conf"]) == (1, "error", sound)
    assert [(one["kind"], one["host"]) for one in found["faults"]] == [("wrong_leaf", "gpu2"), ("cable_down", "gpu7")]


def test_ports_without_a_name_are_listed_and_harm_no_terminal(topology):
    fabric = fabrics.plain()
    fabric.plug("other", 0, "leaf2", description="\x1b[2J MT4129")
    status, out, err = topology(fabric)
    assert (status, out, "\x1b" in err) == (0, PLAIN, False)
    assert f'0x{fabric.guid("other", 0):016x} ("\ufffd[2J MT4129") on port 4 of leaf2' in err
    fabric.describe_as_the_vendor()
    status, out, err = topology(fabric)
    assert (status, out, "5 ports have no host name" in err) == (3, "", True)


def test_a_node_name_map_names_the_hosts(topology):
    fabric = fabrics.plain()
    lines = fabric.text().splitlines(keepends=True)
    text = "".join(
        f'{line.partition("#")[0]}# "{fabrics.VENDORS_ADAPTER}"\n' if line[:2] == "Ca" else line for line in lines
    )
    assert topology(text) == (0, PLAIN, "")


def test_only_slurms_nodes_and_by_its_names(topology):
    status, out, err = topology(fabrics.plain(), "--nodes", "GPU1,gpu2.example.org,gpu9")
    assert (status, out) == (1, "SwitchName=leaf1 Nodes=GPU1,gpu2.example.org\n")
    assert "No port is described as gpu9." in err
    assert [topology(fabrics.plain(), "--nodes", wrong)[0] for wrong in ("", "gpu[1", "other")] == [3] * 3


def test_an_earlier_file_keeps_its_names_and_the_place_of_a_node_that_is_off(topology, tmp_path):
    earlier = PLAIN.replace("leaf", "rack")
    (tmp_path / "topology.conf").write_text(earlier)
    options, fabric = ("--earlier", str(tmp_path / "topology.conf")), fabrics.plain()
    fabric.unplug("gpu4", 0)
    assert topology(fabric, *options, "--nodes", "gpu[1-4]") == (0, earlier, "")
    assert topology(fabric, *options)[1] == earlier.replace("gpu[3-4]", "gpu3")
    for text, words in (("", "has no SwitchName"), ("SwitchName=s[1-2] Nodes=a", "topology.conf, line 1: ")):
        (tmp_path / "topology.conf").write_text(text)
        assert words in topology(fabric, *options)[2]


def test_each_subnet_may_have_its_file(topology, tmp_path):
    fabric = fabrics.rail_optimised(rails=2, separate_rails=True)
    (tmp_path / "second").write_text(fabric.text(("gpu1", 1)))
    assert topology(fabric.text(("gpu1", 0)), str(tmp_path / "second")) == topology(fabric)


def test_islands_and_hosts_of_one_name_are_remarked(topology):
    assert "No cable joins leaf[1-2]" in topology(fabrics.plain(spines=0))[2]
    assert "same description on gpu1" in topology(fabrics.plain().text().replace("gpu2", "gpu1"))[2]


def test_a_discovery_with_errors_is_marked_in_the_output(topology):
    error = "query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,5 Attr 0x11:0) bad status 110; Connection timed out\n"
    status, out, err = topology(error + fabrics.plain().text())
    assert (status, out.partition("\n")[2]) == (1, PLAIN)
    assert out.startswith("# ibnetdiscover did not reach all")
    assert "no answer to 1 query" in err


def test_what_cannot_be_read_prints_no_tree(topology, tmp_path, monkeypatch, capsys):
    text = fabrics.plain().text()
    status, out, err = topology("".join(text.splitlines(keepends=True)[:30]))
    assert (status, out, "fabric.txt, line 30: the output is cut short" in err) == (3, "", True)
    assert "save it as UTF-8" in topology(text.encode("utf-16"))[2]
    assert "No such file" in topology(text, str(tmp_path / "absent"))[2]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"")))
    assert (main(["topology", "-"]), "The standard input: there is no" in capsys.readouterr().err) == (3, True)
    monkeypatch.setattr(saved_files, "MOST_BYTES", 100)
    assert "it has over" in topology(text)[2]
