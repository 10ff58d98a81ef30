"""A site that takes variables of Slurm's away again."""

import pytest

from tests.sites.handmade import PARTITION, TWO_NODES

ROLE = "tests/sites/role.yml"
ASKED = {
    "slurm_gpu_settings": {"KillWait": 31, "SchedulerParameters": "bf_continue"},
    "slurm_gpu_oversubscribe": "YES:8",
    "slurm_gpu_node_settings": {"Weight": 7, "Features": "fast"},
    "slurm_gpu_shards": 2,
}


@pytest.mark.slow
def test_what_is_safe_is_pruned_under_jobs_and_the_rest_after_them(site):
    site.head.sh("rm -f /var/lib/gpufleet/record.json")  # which has the files of the sites before this one
    site.build(TWO_NODES + PARTITION)
    site.variables = {"slurm_gpu_compute_modes": []}
    own = site.read("head")

    def run(*arguments, **variables):
        return site.run(*arguments, playbook=ROLE, **variables).ok()

    def live():
        wait = site.head.sh("scontrol show config | grep ^KillWait").split()[2]
        return wait, *(site.shown("a", field).strip() for field in ("weight", "features", "oversubscribe", "gres"))

    before = live()
    run(**ASKED)
    site.fill()
    played = run()
    assert (played.changed, sum("Left over" in line for line in played.listed("summary"))) == (False, 6)

    (pending,) = site.converge(playbook=ROLE, gpufleet_prune=True).listed("pending")
    assert pending.startswith("pruning Gres shard of a,b: that change is unsafe while Slurm has jobs")
    assert live()[:-1] == before[:-1]
    site.finish()

    assert run(gpufleet_prune=True).listed("pending") == []
    assert live() == before
    assert site.read("a") == site.read("head") == own.replace("GresTypes=gpu", "GresTypes=gpu,shard")
    assert site.head.sh("sinfo -h -o %T") == "idle"
