"""The summary begins each line with its host, so a cable's fault does not name that host again."""

from ansible_collections.gpufleet.core.plugins.module_utils._cabling import fabric_rules
from ansible_collections.gpufleet.core.plugins.plugin_utils import _fleet_fabric, _fleet_files

from tests import fabrics
from tests.reports import node_report


def test_a_miscabled_host_is_named_once():
    fabric = fabrics.rail_optimised()
    fabric.move("gpu2", 3, "su2-leaf3")

    def read(host, arguments):
        return {"fabric": fabric_rules.packed(fabric.parsed((host, int(arguments["ports"][0][5]))))}

    cabling = _fleet_fabric.examine(fabric.host_ports(), read)
    found = _fleet_files.publish({"gpu2": {"report": node_report()}}, "", "", is_preview=False, cabling=cabling)
    (entry,) = [one for one in found["entries"] if one.text.startswith("cabling")]
    assert (entry.host, "gpu2" in entry.text) == ("gpu2", False)
    assert entry.text.startswith("cabling error: its rail 3 (mlx5_3 port 1) goes to port ")
    # This list has no column of hosts.
    assert any(line.startswith("cabling error: gpu2 rail 3 ") for line in found["summary"])
