import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._bright import cmsh_text, disk_setup_rules, request_rules
from ansible_collections.gpufleet.core.plugins.module_utils._bright.settings import BrightSettings
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import bright

from tests.lab.bright import STOCK_DISKS

RAID = """<diskSetup>
<device><blockdev>/dev/sda</blockdev><partition id="a"><size>1G</size><type>linux raid</type></partition>
<partition id="r"><size>max</size><type>linux</type><filesystem>xfs</filesystem><mountPoint>/</mountPoint></partition>
</device>
<device><blockdev>/dev/sdc</blockdev><partition id="b"><size>1G</size><type>linux raid</type></partition></device>
<raid id="s"><member>a</member><member>b</member><level>1</level><swap/></raid></diskSetup>"""


@pytest.mark.parametrize("name", ["a;b", "!ls", 'a"b', "a'b", "a\nb", "a\n", "a b", "-n", "a(b)", "n1..n9", "", "é"])
def test_a_name_that_cmsh_could_misread(name):
    with pytest.raises(GpufleetError, match="bright_x"):
        cmsh_text.word(name, "bright_x")
    if name:
        with pytest.raises(GpufleetError, match="bright_nodes"):
            request_rules.node_names(BrightSettings(nodes=[name]))


def test_a_row_that_may_be_cut_is_refused():
    assert cmsh_text.rows("name (key)|b\n----|--\na  |   \r\n", ["name", "b"]) == [{"name": "a", "b": ""}]
    with pytest.raises(GpufleetError, match="where the whole fields"):
        cmsh_text.rows(f"{'a' * 200}|b", ["name", "b"])


def test_a_status_is_free_text_and_a_message_is_no_row():
    line = f"{'a':200}|[ DOWN ] (Error: b|c)"
    assert (cmsh_text.failures(line), cmsh_text.rows(line, ["n", "s"])) == ([], [{"n": "a", "s": line[201:]}])
    assert cmsh_text.rows("No clusters found", ["name"]) == []


def test_a_warning_or_an_exclude_list_is_no_failure():
    assert cmsh_text.failures("Warning: error: a\n- /error:\nwlmCluster   Error: none\n") == [
        "wlmCluster   Error: none"
    ]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("12G", "2.5T", "<partition> a1 has the <size> '2.5T'"),
        ("12G", "max", "<device> /dev/sda has two partitions"),
        ("xfs", "ntfs", "<partition> a2 has the <filesystem>"),
        ("<size>12G</size>", "", "<partition> a1 holds type"),
        ('"a2"', '"a1"', "the id a1 is there twice"),
        (">/<", ">/a<", "no <mountPoint> is /"),
        (">linux<", ">linux lvm<", "a2 is of the type linux lvm"),
        ("</device>", "", "mismatched tag: line 11"),
        ("/dev/sda", "/dev/sdb", "is there twice"),
    ],
)
def test_a_wrong_disk_setup_names_its_element(old, new, complaint):
    with pytest.raises(GpufleetError, match=complaint):
        disk_setup_rules.for_kubernetes(STOCK_DISKS.replace(old, new), "/dev/sdb")


@pytest.mark.parametrize(
    "text", [STOCK_DISKS, STOCK_DISKS.replace("\n", "\r\n").replace("note", "Zo\udceb"), RAID], ids=range(3)
)
def test_the_layout_for_kubernetes_is_stable(text):
    once = disk_setup_rules.for_kubernetes(text, "/dev/sdb")
    assert ("swap" in once, "raid" in once, once.count("/dev/sdb")) == (False, False, 1)
    assert disk_setup_rules.is_same(once, disk_setup_rules.for_kubernetes(once, "/dev/sdb"))
    with pytest.raises(GpufleetError, match="in use"):
        disk_setup_rules.for_kubernetes(text, "/dev/sda")


def test_a_full_network():
    network = {"name": "a", "baseaddress": "10.0.0.0", "netmaskbits": "30", "gateway": "10.0.0.1"}
    network |= {"dynamicrangestart": "", "dynamicrangeend": ""}
    with pytest.raises(GpufleetError, match="1 free addresses for 2"):
        bright.free_addresses(request_rules.NewNodes(["a", "b"], network, [""]))
