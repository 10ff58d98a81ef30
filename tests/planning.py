"""Planning a Slurm cluster's files without a cluster."""

from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import cluster_rules, node_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.draft_rules import Draft
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running

BUSY = Running(is_up=True, jobs=["1 (null)"])
PATH = "/s/slurm.conf"
OPTIONS = {"settings": {}, "cgroup_settings": {}, "oversubscribe": []}
OPTIONS |= {"configless": False, "compute_modes": ["exclusive"], "spank": False}


def host(minors, **more):
    gpus = [{"minor": minor, "type": "l4", "socket": place} for place, minor in enumerate(minors)]
    found = {"gpus": gpus, "problem": "", "numa_is_socket": True, "has_nvml": False}
    found |= {"sockets": 2, "cores_per_socket": 8, "threads_per_core": 2, "detected_names": ["nvidia_l4"]}
    own = {"gpus": None, "autodetect": "auto", "node_settings": {}, "address": "", "own_gres": None}
    own |= {"name": "a", "host_name": "a", "partition": "", "like": "", "switch": "", "shards": 0, "mps": 0}
    own |= {"is_regrouped": False, "has_job_modes": False}
    return {**own, "discovered": found, "memory_mib": 65536, "cgroup_v2": True, **more}


def planned(texts, nodes, version=(24, 11), running=BUSY, **options):
    draft = Draft(texts.get, PATH, version, running, allows_unsafe=False)
    nodes = {name: {**one, "name": name, "host_name": name} for name, one in nodes.items()}
    cluster_rules.plan(draft, {}, node_rules.with_models(draft.main, nodes), {**OPTIONS, **options})
    return draft
