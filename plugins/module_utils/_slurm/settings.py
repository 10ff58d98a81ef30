"""The variables slurm_gpu_*. The class in which one is declared says how far it reaches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from .._base.settings import Settings, option


class _Variables(Settings):
    ROLE: ClassVar[str] = "slurm_gpu"
    PREFIX: ClassVar[str] = "slurm_gpu_"


@dataclass(frozen=True)
class ClusterSettings(_Variables):
    """One value holds for the cluster, whichever hosts set it. Mappings are merged."""

    settings: dict[str, Any] = option(
        {},
        "For the cluster: settings for slurm.conf, merged as slurm_config merges them. Unsafe ones wait for an "
        "empty queue.",
    )
    cgroup_settings: dict[str, Any] = option({}, "As slurm_gpu_settings, for cgroup.conf.")
    configless: bool = option(False, "Whether to have nodes that are added fetch their files from Slurm's controller.")
    compute_modes: list[str] = option(
        ["default", "exclusive"],
        "The compute modes that a job may ask for. Empty adds no prolog, and takes ours out again.",
        choices=("default", "exclusive", "prohibited"),
    )
    spank: bool = option(False, "Whether to build the plugin for --gpu-mode and CUDA_SET_COMPUTE_MODE on each host.")
    epilog_check: bool = option(
        False, "Whether the epilog checks the GPUs after each job, and drains the node as gpu_health's timer would."
    )
    allow_unsafe_changes: bool = option(
        False, "Whether to make the changes that are unsafe under jobs, when the queue is empty."
    )
    topology: str = option(
        "keep",
        "For the cluster: where Slurm's topology comes from. discover takes the InfiniBand cabling, the NVLink "
        "domains and slurm_gpu_switch, and inventory only that variable. keep leaves it to the site.",
        choices=("keep", "discover", "inventory"),
    )
    topology_blocks: bool = option(
        True, "For the cluster: whether NVLink domains that are discovered become blocks, in place of the tree."
    )
    topology_with_dynamic_nodes: bool = option(
        False,
        "For the cluster: whether to turn a topology on although a dynamic node then gets no job until the next run.",
    )
    overwrite_topology: bool = option(
        False, "For the cluster: whether slurm_gpu_topology replaces, with a backup, a topology of the site's own."
    )


@dataclass(frozen=True)
class InheritedSettings(_Variables):
    """A host that does not set one of these has the controller's."""

    partition: str = option(
        "", "The partition that a new node joins. Empty means the default one, and gpu in a new cluster."
    )
    shards: int = option(0, "Shards for each GPU of a node, which let jobs share it.")
    mps: int = option(0, "MPS shares for each GPU of a node, usually 100.")
    overwrite_node_files: bool = option(
        False, "Whether to replace, with a backup, a host's files that differ from those on Slurm's controller."
    )
    resume_new_nodes: bool = option(
        True, "Whether a new node is resumed once it can run a job. False leaves it drained for the site's own tests."
    )
    require_acceptance: bool = option(False, "Whether a new node stays drained until it has passed accept.yml.")


@dataclass(frozen=True)
class HostSettings(InheritedSettings):
    """Each host has its own."""

    oversubscribe: str = option("", "The OverSubscribe of slurm_gpu_partition, such as YES:8. Empty leaves it.")
    config_path: str = option("", "slurm.conf. Empty takes the one that the host's daemon reads.")
    autodetect: str = option(
        "auto",
        "For each node: how Slurm finds its GPUs. off lists them in gres.conf. auto takes nvml where Slurm has "
        "that plugin.",
        choices=("auto", "nvml", "nvidia", "off"),
    )
    gpus: Any = option(
        "discover", "For each node or image: its GPUs, as slurm_gres takes them, in place of those that are discovered."
    )
    node_settings: dict[str, Any] = option({}, "For each node: keys for its record in slurm.conf.")
    address: str = option(
        "",
        "For each host that is new to slurm.conf: its address there. Empty takes ansible_host if its name does "
        "not resolve.",
    )
    like: str = option(
        "", "For each new node: a node in slurm.conf whose partitions, features, weight and switch it takes."
    )
    switch: str = option(
        "",
        "For each node that is on no switch: its leaf switch or block, or one for each topology with commas between. "
        "With slurm_gpu_topology, any node's leaf, which may follow the switches above it, as in spine1:rack2.",
    )
    rejoin: bool = option(False, "For each node that retire.yml has taken out: whether it is to be added again.")

    @property
    def declares_gpus(self) -> bool:
        return self.gpus not in (None, "discover")


@dataclass(frozen=True)
class SourceSettings(_Variables):
    """Where a host gets Slurm from."""

    packages: dict[str, Any] = option(
        {},
        "The site's own packages of Slurm, in place of the distribution's, as lists under the keys client, node, "
        "controller and headers. A package is a name, or name=version.",
    )
    repo_url: str = option("", "The site's repository of Slurm, a flat one for apt or one for dnf. Empty adds none.")
    key_url: str = option("", "The address of the signing key of slurm_gpu_repo_url.")
    key_fingerprint: str = option("", "The fingerprint that the key at slurm_gpu_key_url has to have.")


@dataclass(frozen=True)
class BootSettings(_Variables):
    """How the nodes that boot an image join their cluster."""

    config_server: str = option(
        "", "For an image: Slurm's controller, from which its nodes get Slurm's files, as V(head) or V(head:6817)."
    )
    munge_key_source: str = option("", "For an image, the file that its nodes take munge's key from at each boot.")
    munge_key_command: list[str] = option(
        [], "For an image: a command, as a list of words, that prints munge's key at each boot."
    )
    munge_key_in_image: str = option(
        "", "For an image: a file on the Ansible controller with munge's key, which is then kept in the image."
    )


@dataclass(frozen=True)
class SlurmSettings(BootSettings, SourceSettings, HostSettings, ClusterSettings):
    """Give Slurm the nodes' GPUs, in a new cluster or in the site's.

    Sets up a new cluster, or adds to the site's only what GPUs need. Changes that could end jobs wait for an empty
    queue.

    Variables for the cluster are read from all its hosts, whatever the limit, and two that contradict each other are
    refused.
    """
