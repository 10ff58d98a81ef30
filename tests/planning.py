"""Planning a Slurm cluster's files without a cluster."""

from dataclasses import fields, replace

from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster import cluster_rules, node_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.draft_rules import Draft
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.cluster.host_rules import Host
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.name_rules import Slurmd
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.running_rules import Running
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.settings import HostSettings
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.variable_rules import Cluster

BUSY = Running(is_up=True, jobs=["1 (null)"])
PATH = "/s/slurm.conf"


def host(minors, **more):
    """Describe a node. `more` has fields of the description, and of its settings."""
    gpus = [{"minor": minor, "type": "l4", "socket": place} for place, minor in enumerate(minors)]
    found = {"gpus": gpus, "problem": "", "numa_is_socket": True, "has_nvml": False}
    found |= {"sockets": 2, "cores_per_socket": 8, "threads_per_core": 2, "detected_names": ["nvidia_l4"]}
    settings = {name: more.pop(name) for name in vars(HostSettings()) if name in more and name != "address"}
    stock = {field.name: False for field in fields(Host) if field.type == "bool"}
    stock |= {"name": "a", "host_name": "a", "address": "", "is_in_play": True, "is_node": True, "version": None}
    stock |= {"discovered": found, "memory_mib": 65536, "has_cgroup_v2": True, "settings": HostSettings(**settings)}
    stock |= {"copies": {}, "keys": {}, "own_gres": None, "slurmd": Slurmd()}
    return Host(**stock | more)


def planned(texts, nodes, version=(24, 11), running=BUSY, **options):
    draft = Draft(texts.get, PATH, version, running, allows_unsafe=False)
    nodes = {name: replace(one, name=name, host_name=name) for name, one in nodes.items()}
    cluster = Cluster(**{"compute_modes": ["exclusive"], **options})
    cluster_rules.plan(draft, None, node_rules.with_models(draft.main, nodes), cluster)
    return draft
