"""What the summary and a role's own report say of the hosts outside the play."""

from types import SimpleNamespace

from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import slurm_cluster
from ansible_collections.gpufleet.core.plugins.plugin_utils._summary.account import Kind


def test_a_dead_host_is_told_what_to_do_if_it_is_retired():
    told, results = [], {"gone": {"unreached": "timed out"}}
    slurm_cluster._tell_of_each(SimpleNamespace(tell=lambda *entry: told.append(entry)), results, is_check=True)
    (in_summary,) = [text for kind, text, host in told if (kind, host) == (Kind.PENDING, "gone")]
    (in_report,) = slurm_cluster._summed_up(results, is_check=True)["pending"]
    for line in (in_summary, in_report):
        assert "once it is back, before it takes jobs. If the host is retired, take it out of slurm_nodes" in line


def test_a_pending_line_of_another_host_names_that_host():
    results = {"b": {"python": "python3", "pending": ["restarting slurmd."]}}
    assert slurm_cluster._summed_up(results, is_check=False)["pending"] == ["b: restarting slurmd."]
