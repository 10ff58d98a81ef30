"""IMEX's list of nodes, and when its daemon may be restarted."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._drain import drain
from ansible_collections.gpufleet.core.plugins.module_utils._fabric.for_jobs import imex, imex_rules, paths
from ansible_collections.gpufleet.core.plugins.module_utils._fabric.for_jobs.settings import JobSettings

from tests.editing import converged, write

NODES = ["10.0.0.2", "10.0.0.10"]
TEXT = "10.0.0.2\n10.0.0.10\n"


@pytest.fixture
def file(runs, node, monkeypatch):
    monkeypatch.setattr(paths, "IMEX_NODES", str(runs.root / "nodes_config.cfg"))
    monkeypatch.setattr(imex, "_CONFIG", str(runs.root / "config.cfg"))
    monkeypatch.setattr(imex, "_is_own", NODES[0].__eq__)
    return runs.root / "nodes_config.cfg"


@pytest.fixture
def role(platform):
    def make(nodes=NODES, is_image=False, **variables):
        return lambda run: imex.ensure(run, platform(is_image), JobSettings(imex_nodes=nodes, **variables))

    return make


def test_our_list_follows_the_inventory_until_the_site_edits_it(runs, file, role):
    runs.run(role(NODES[:1]))
    runs.run(role())
    assert file.read_text() == TEXT
    write(file, f"{TEXT}10.0.0.11\n")
    assert "is the site's own, and also has 10.0.0.11" in runs.run(role()).pending[0]
    assert file.read_text() == f"{TEXT}10.0.0.11\n"


def test_the_sites_list_is_replaced_only_on_request_and_comes_back_with_a_prune(runs, file, role):
    write(file, "10.0.0.10\n10.0.0.2\n")
    left = runs.run(role())
    assert (left.actions, "another order" in left.pending[0]) == ([], True)
    runs.run(role(imex_replace=True))
    assert file.read_text() == TEXT
    runs.pruned(imex.drop)
    assert file.read_text() == "10.0.0.10\n10.0.0.2\n"


def test_the_same_list_in_the_sites_spelling_is_left_as_it_is(runs, file, role):
    write(file, "# rack 1\r\n10.0.0.2 \r\n\r\n10.0.0.10")
    run = runs.run(role(imex_replace=True))
    assert (run.actions, run.pending) == ([], [])


def test_the_list_goes_where_the_daemon_reads_it(runs, file, role):
    write(runs.root / "config.cfg", f"# IMEX_NODE_CONFIG_FILE=/x\nIMEX_NODE_CONFIG_FILE={runs.root}/other.cfg\n")
    converged(runs.root, role())
    assert ((runs.root / "other.cfg").read_text(), file.exists()) == (TEXT, False)


@pytest.mark.parametrize(
    ("nodes", "answer", "fault"),
    [
        (["10.9.9.9"], "", "none of the list's addresses"),
        ([*NODES, "gpu3"], "", "finds no address for gpu3"),
        ([*NODES, "gpu3"], "127.0.1.1 STREAM gpu3\n", "gpu3 means 127.0.1.1"),
    ],
)
def test_a_list_that_the_node_cannot_use_is_not_written_but_an_image_takes_it(
    runs, node, file, role, nodes, answer, fault
):
    node.answer("^getent", answer)
    assert fault in runs.run(role(nodes)).pending[0]
    assert not file.exists()
    runs.run(role(nodes, is_image=True))
    assert file.read_text().split() == nodes


def test_a_name_or_a_bound_address_will_do(runs, node, file, role):
    node.answer("^getent ahosts gpu2", "10.0.0.2 STREAM gpu2\n")
    assert not runs.run(role(["gpu2"])).pending
    write(runs.root / "config.cfg", "BIND_INTERFACE_IP=10.0.0.2\n")
    assert not runs.run(role(["10.9.9.9"])).pending


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "localhost", "0.0.0.0", "a b", "10.0.0.256", "a\nb", NODES[0]])
def test_an_address_that_others_cannot_use_is_refused(address):
    with pytest.raises(GpufleetError, match="Set b's variable"):
        imex_rules.check([NODES[0], address], ["a's variable", "b's variable"])


@pytest.mark.parametrize(("is_asked", "work"), [(False, None), (True, "the node is in use by job 7"), (True, None)])
def test_only_an_idle_node_is_restarted_and_only_on_request(runs, node, file, role, monkeypatch, is_asked, work):
    monkeypatch.setattr(drain, "obstacle", lambda platform, every: work)
    node.unit("nvidia-imex.service", LoadState="loaded", ActiveState="active", ExecMainStartTimestampMonotonic=1)
    restarts = is_asked and not work
    preview = runs.run(role(imex_restart=is_asked), check_mode=True)
    assert not node.called("restart")
    for run in (preview, runs.run(role(imex_restart=is_asked)), runs.run(role(imex_restart=is_asked))):
        assert (bool(run.digest.interruptions), bool(run.pending)) == (restarts, not restarts)
    assert bool(node.called("^systemctl restart")) == restarts


def test_a_daemon_that_is_stopped_or_has_the_list_is_left_alone(runs, node, file, role):
    assert not runs.run(role()).pending
    node.unit("nvidia-imex.service", LoadState="loaded", ActiveState="active", ExecMainStartTimestampMonotonic=10**18)
    assert not runs.run(role()).pending
    assert runs.run(role(NODES[:1]), check_mode=True).pending


@pytest.mark.parametrize("state", [{"ActiveState": "active"}, {"UnitFileState": "enabled"}])
def test_a_prune_leaves_the_list_to_a_daemon_that_needs_it(runs, node, file, role, state):
    runs.run(role())
    node.unit("nvidia-imex.service", LoadState="loaded", **state)
    assert "needs that file" in runs.pruned(imex.drop).pending[0]
    assert file.read_text() == TEXT
