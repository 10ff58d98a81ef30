import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._cabling import fault_rules, layout_rules
from ansible_collections.gpufleet.core.plugins.module_utils._cli import topology

from tests import fabrics


@pytest.fixture(params=["by GUID", "by description"])
def faults(request):
    def find(fabric):
        if request.param == "by GUID":
            return fault_rules.faults(fabrics.laid_out(fabric))
        return by_description(fabric)

    return find


def by_description(fabric):
    return fault_rules.faults(layout_rules.lay_out_by_description(fabric.parsed()))


def gist(found):
    return [(one.kind, one.host, one.device, one.found, one.expected) for one in found]


@pytest.mark.parametrize(
    "fabric",
    [fabrics.plain(), fabrics.plain(rails=8), fabrics.rail_optimised(hosts=9), fabrics.full_size(130)],
)
def test_a_sound_fabric_has_none(faults, fabric):
    assert faults(fabric) == []


def test_a_fault_names_the_host_the_rail_both_ports_and_the_right_leaf():
    fabric = fabrics.rail_optimised()
    fabric.move("gpu2", 3, "su2-leaf3")
    (fault,) = fault_rules.faults(fabrics.laid_out(fabric))
    assert fault.summary == (
        "gpu2 rail 3 (mlx5_3 port 1) goes to port 7 of su2-leaf3, but on its neighbours that port goes to su1-leaf3."
    )
    assert (fault.rail, fault.port, int(fault.guid, 16)) == (3, 1, fabric.guid("gpu2", 3))
    assert fault.switches == (("su2-leaf3", "0xfc6a1c0300a00b00", 7),)


@pytest.mark.parametrize("per_leaf", [2, 3, 8])
@pytest.mark.parametrize("target", ["su1-leaf0", "su2-leaf3", "su2-leaf5", "spine1"])
def test_one_wrong_cable_is_the_only_fault(faults, per_leaf, target):
    fabric = fabrics.rail_optimised(hosts=2 * per_leaf, per_leaf=per_leaf)
    fabric.move("gpu1", 3, target)
    assert gist(faults(fabric)) == [("wrong_leaf", "gpu1", "mlx5_3", target, "su1-leaf3")]


@pytest.mark.parametrize(("rails", "per_leaf"), [(8, 2), (8, 4), (2, 2), (2, 4)])
def test_a_wrong_cable_where_all_rails_share_a_leaf(faults, rails, per_leaf):
    fabric = fabrics.plain(hosts=2 * per_leaf, rails=rails, per_leaf=per_leaf)
    fabric.move("gpu1", 1, "leaf2")
    assert gist(faults(fabric)) == [("wrong_leaf", "gpu1", "mlx5_1", "leaf2", "leaf1")]


@pytest.mark.parametrize("other", [("gpu2", 4), ("gpu6", 3), ("gpu3", 4)])
def test_two_swapped_cables_name_each_other(faults, other):
    fabric = fabrics.rail_optimised()
    fabric.swap(("gpu2", 3), other)
    first, second = faults(fabric)
    assert [(one.host, one.device) for one in (first, second)] == [("gpu2", "mlx5_3"), (other[0], f"mlx5_{other[1]}")]
    assert first.fix.startswith(f"Swap it with the cable of {other[0]} ")
    assert str(first.switches[0]) in second.fix


def test_a_rack_that_is_wrong_in_the_same_way_is_named(faults):
    fabric = fabrics.rail_optimised(hosts=16, per_leaf=16)
    for number in range(1, 5):
        fabric.swap((f"gpu{number}", 0), (f"gpu{number}", 1))
    found = faults(fabric)
    assert [one.host for one in found] == [f"gpu{number}" for number in range(1, 5) for _cable in range(2)]
    assert all(f"cable of {one.host} " in one.fix for one in found)


def test_without_a_majority_nobody_is_blamed_alone(faults):
    fabric = fabrics.rail_optimised(hosts=2)
    fabric.swap(("gpu2", 0), ("gpu2", 1))
    found = faults(fabric)
    assert [(one.kind, one.host) for one in found] == [
        ("disputed_leaf", host) for host in ("gpu1",) * 2 + ("gpu2",) * 2
    ]
    assert "but on gpu2 it goes to su1-leaf1" in found[0].summary


@pytest.mark.parametrize("rails", [2, 8])
def test_a_cable_that_is_down_is_a_warning(faults, rails):
    fabric = fabrics.rail_optimised(rails=rails)
    fabric.unplug("gpu6", 1)
    assert gist(found := faults(fabric)) == [("cable_down", "gpu6", "mlx5_1", "", "su2-leaf1")]
    assert found[0].severity == "warning"


def test_a_rail_that_nobody_has_cabled_is_no_fault(faults):
    fabric = fabrics.rail_optimised()
    for leaf in ("su1-leaf7", "su2-leaf7"):
        fabric.power_off(leaf)
    assert faults(fabric) == []


@pytest.mark.parametrize("hosts", [1, 2, 8])
@pytest.mark.parametrize(("rate", "kind"), [("2xNDR", "narrow_link"), ("4xHDR", "slow_link"), ("1xSDR", "narrow_link")])
def test_a_narrow_or_slow_cable(faults, hosts, rate, kind):
    fabric = fabrics.rail_optimised(hosts=hosts)
    fabric.slow("gpu1", 2, rate)
    assert gist(faults(fabric)) == [(kind, "gpu1", "mlx5_2", rate, "4xNDR")]


def test_a_slow_node_and_a_slow_leaf_are_named(faults):
    fabric = fabrics.rail_optimised()
    slow = {("gpu1", rail) for rail in range(8)} | {(f"gpu{number}", 3) for number in range(5, 9)}
    for host, rail in slow:
        fabric.slow(host, rail, "4xHDR")
    assert {(one.host, int(one.device[-1])) for one in faults(fabric)} == slow


def test_a_slow_node_with_one_cable(faults):
    fabric = fabrics.plain(hosts=5)
    for host in ("gpu1", "gpu5"):
        fabric.slow(host, 0, "4xEDR")
    assert [one.host for one in faults(fabric)] == ["gpu1", "gpu5"]


@pytest.mark.parametrize("model", [fabrics.CONNECTX_6, fabrics.CONNECTX_7])
def test_older_storage_beside_newer_compute_is_no_fault(faults, model):
    fabric = fabrics.plain(hosts=16, per_leaf=8, spines=2)
    for number in range(4):
        fabric.plug(f"store{number}", 0, "storage", "4xHDR", model=model)
    fabric.plug("nfs", 0, "leaf1", "4xHDR", model=model)
    for spine in ("spine1", "spine2"):
        fabric.trunk("storage", spine, "4xHDR")
    assert faults(fabric) == []
    fabric.slow("store2", 0, "2xHDR")
    assert gist(faults(fabric)) == [("narrow_link", "store2", "mlx5_0", "2xHDR", "4xHDR")]


def test_an_older_unit_of_like_hosts_is_no_fault(faults):
    fabric = fabrics.rail_optimised(hosts=12)
    for rail in range(8):
        for number in range(1, 5):
            fabric.slow(f"gpu{number}", rail, "4xHDR")
        for spine in ("spine1", "spine2"):
            fabric.slow_trunk(f"su1-leaf{rail}", spine, "4xHDR")
    assert faults(fabric) == []


@pytest.mark.parametrize("spines", [1, 2, 4])
def test_a_slow_link_between_switches(faults, spines):
    fabric = fabrics.plain(hosts=6, spines=spines)
    fabric.slow_trunk("leaf2", "spine1", "2xNDR")
    (fault,) = faults(fabric)
    assert fault.summary.startswith("The link between port 3 of leaf2 and port 2 of spine1 is narrow: it runs at 2xNDR")


def test_storage_ports_that_fill_their_leaves_in_another_order_are_no_rails():
    fabric = fabrics.rail_optimised(hosts=24, per_leaf=8)
    for number in range(24):
        fabric.plug(f"gpu{number + 1}", 10, f"storage{number // 5}", "2xNDR")
    assert by_description(fabric) == []
    fabric.move("gpu9", 3, "su1-leaf3")
    assert [one.host for one in by_description(fabric)] == ["gpu9"]


def test_servers_that_name_their_adapters_differently_are_no_fault():
    fabric = fabrics.rail_optimised(hosts=6, per_leaf=6)
    for host in ("gpu1", "gpu2"):
        for rail, number in enumerate((0, 1, 4, 5, 6, 7, 8, 9)):
            fabric.adapters[host, rail].description = f"{host} mlx5_{number}"
    fabric.plug("login1", 0, "su1-leaf4")
    assert by_description(fabric) == []


def test_ports_that_are_described_alike_are_judged_by_their_leaves():
    fabric = fabrics.rail_optimised()
    for (host, _rail), adapter in fabric.adapters.items():
        adapter.description = host
    fabric.move("gpu2", 3, "su2-leaf3")
    assert gist(by_description(fabric)) == [("wrong_leaf", "gpu2", None, "su2-leaf3", "su1-leaf3")]


def test_a_slow_port_without_a_name_is_named_by_its_guid():
    fabric = fabrics.plain(hosts=3, per_leaf=3)
    fabric.describe_as_the_vendor()
    fabric.slow("gpu2", 0, "1xNDR")
    (fault,) = by_description(fabric)
    assert (fault.host, int(fault.guid, 16)) == (None, fabric.guid("gpu2", 0))


@pytest.mark.parametrize("servers", [1, 2])
def test_servers_on_two_leaves_are_no_fault(servers):
    fabric = fabrics.rail_optimised()
    for number in range(servers):
        fabric.plug(f"ufm{number}", 0, f"su1-leaf{number}")
        fabric.plug(f"ufm{number}", 1, f"su2-leaf{number}")
    assert topology.report(fabric.parsed())["faults"] == []


def test_a_server_on_two_leaves_does_not_rename_one():
    fabric = fabrics.plain(8, 4)
    fabric.plug("oss1", 0, "leaf1")
    fabric.plug("oss1", 1, "leaf2")
    found = topology.report(fabric.parsed())
    assert ([one["name"] for one in found["switches"] if one["nodes"]], found["faults"]) == (["leaf1", "leaf2"], [])


@pytest.mark.parametrize("count", [1, 4, 5, 7])
def test_each_cable_that_is_down_is_named_however_many(count):
    fabric = fabrics.rail_optimised()
    for rail in range(count):
        fabric.unplug("gpu2", rail)
    named = [(one["kind"], one["host"], one["device"]) for one in topology.report(fabric.parsed())["faults"]]
    assert named == [("cable_down", "gpu2", f"mlx5_{rail}") for rail in range(count)]


@pytest.mark.parametrize(
    ("summary", "host", "worded"),
    [
        ("gpu2 rail 3 goes to port 7 of gpu2 x.", "gpu2", "its rail 3 goes to port 7 of gpu2 x."),
        ("The link from gpu2 rail 3 to port 7 is slow.", "gpu2", "the link from its rail 3 to port 7 is slow."),
        ("gpu20 rail 3 is not on the fabric.", "gpu2", "gpu20 rail 3 is not on the fabric."),
        ("The link between port 1 of a and port 2 of b.", "", "The link between port 1 of a and port 2 of b."),
    ],
)
def test_a_line_under_its_host_does_not_name_it_again(summary, host, worded):
    assert fault_rules.without_host(summary, host) == worded
