"""The variables gpufleet_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, automatic, option


@dataclass(frozen=True)
class SharedSettings(Settings):
    """The variables that every step is given."""

    ROLE = "_variables"
    PREFIX = "gpufleet_"

    package_lock_timeout: int = option(600, "Seconds to wait for apt's or dnf's lock.")
    allow_container_stop: bool = option(
        False, "Go ahead with a restart or an installation that stops containers, or takes their GPUs."
    )
    proxy: str = option("", "A proxy for packages and keys, for the run alone.")
    no_proxy: str = option("", "The hosts that are reached without it, with commas between.")
    add_epel: bool = option(True, "On the RHEL family, add EPEL where no repository offers a package.")
    epel_repo_url: str = option("", "A mirror of EPEL.")
    epel_key_url: str = option("", "The address of EPEL's signing key.")
    epel_key_fingerprint: str = option("", "For a mirror that signs with its own key.")
    image_gpu: str = option(
        "", "The GPU, system or PCI id that an image is for, such as V(h100), V(dgx-h100) or V(10de:2330)."
    )
    image_kernel: str = option(
        "",
        "The kernel that an image is for, if not its newest. One that it lacks is installed. V(latest) installs "
        "the newest on offer.",
    )
    image_all_kernels: bool = option(
        False, "Install the headers of an image's other kernels, so that those get the module too."
    )
    image_strip: bool = option(False, "Remove from an image what belongs to one machine, and the package cache.")
    image_manifest: str = option(
        "", "The manifest of a build to repeat, with its settings and versions, as a path on the Ansible controller."
    )
    image_secure_boot: bool = option(False, "The nodes that boot the image have Secure Boot on.")
    image_dgx: bool | None = automatic(
        "Run the role C(dgx_image) in an image. V(auto) does if the GPU's name starts with V(dgx)."
    )
    image_slurm: bool = option(False, "Add Slurm's node daemon to an image.")
    apptainer: bool = option(False, "Run the role C(apptainer) on C(slurm_nodes), and in images.")
    fabric: bool = option(False, "Run the role C(gpu_fabric).")
    enroot: bool = option(False, "Run the role C(enroot) on C(slurm_nodes), and in images.")
    pyxis: bool = option(False, "Run the role C(pyxis) on Slurm's hosts and in images, and C(enroot) with it.")
    health: bool = option(True, "Run the role C(gpu_health).")
    kubernetes: bool = option(True, "Run the role C(kubernetes_gpu) on C(kubernetes_nodes).")
    drain_timeout: int = option(3600, "Seconds for which an upgrade or a removal waits for a node's work to end.")
    drain_kill: bool = option(
        False, "At that limit, cancel the jobs, delete the pods and stop the containers that are in the way."
    )
    drained_by_site: bool = option(
        False,
        "You have drained the node in PBS, LSF, Grid Engine or HTCondor, or in a Kubernetes that the run does not "
        "reach. The run then leaves those alone, and does not use the commands of C(gpufleet_scheduler_drain).",
    )
    scheduler_drain: list[str] = option(
        [],
        "The site's command that lets no more jobs onto the node, in place of ours for PBS, LSF and Grid Engine. "
        "In its arguments C({node}) is the short host name, and C({reason}) says why.",
    )
    scheduler_busy: list[str] = option([], "The site's command that prints C(idle), or a line C(busy) for each job.")
    scheduler_resume: list[str] = option([], "The site's command that lets jobs onto the node again.")
    scheduler_kill: list[str] = option([], "The site's command that cancels its jobs, for C(gpufleet_drain_kill).")
    scheduler_timeout: int = option(60, "Seconds after which one of those commands counts as failed.")
    break_lock: bool = option(
        False,
        "Take over an upgrade, an acceptance, a removal or an image's build that another Ansible controller "
        "began, and that has died.",
    )
    next_kernel: str = option("", "The release of the kernel that the next boot starts, where GRUB cannot be asked.")
    remove_driver: bool = option(False, "Let the playbook C(remove) take off a driver that the role had installed.")
    prune: bool = option(False, "Undo what the roles wrote for a variable that has since been taken away.")
    expected_gpus: int = option(0, "The least number of GPUs that the doctor expects on the PCI bus.")
    expected_rails: int = option(0, "The least number of rails that the doctor expects to be up.")
    rails: list[str] = option(
        [],
        "The node's rails in their order, as RDMA devices such as V(mlx5_0), or ports such as V(mlx5_0:1). Empty "
        "pairs each GPU with the NIC on its PCIe switch.",
    )
    doctor_ignore: list[str] = option([], "The ids of findings, or the names of whole checks, that do not count.")
    doctor_severity: dict[str, Any] = option(
        {},
        "The site's own severities: V(error) or V(warning), by a finding's id, a check's name, or an Xid such as "
        "C(xid.63) or C(sxid.12028).",
    )
    doctor_bulletins: str = option("", "The path on the nodes of a newer table of security bulletins than ours.")
    doctor_container: str = option("", "A local image in which the doctor also runs C(nvidia-smi).")
    doctor_cuda: bool = option(False, "Have the doctor initialise CUDA too.")
    doctor_timeout: float = option(20, "Seconds after which one of the doctor's probes counts as hung.")
    image_root: str | None = option(None, "An image's root directory, as an absolute path.")
    image_tarball: str | None = option(None, "Unpacked into that root, where it is missing or empty.")
    async_timeout: int = option(
        0,
        "Run each node's step detached from SSH for up to so many seconds, so that it outlives a lost connection. "
        "0 keeps it attached.",
    )

    @property
    def wants_enroot(self) -> bool:
        return self.enroot or self.pyxis

    @property
    def has_scheduler_commands(self) -> bool:
        return any((self.scheduler_drain, self.scheduler_busy, self.scheduler_resume, self.scheduler_kill))


@dataclass(frozen=True)
class ReportSettings(Settings):
    """The variables that only doctor.yml and needs.yml read, on the controller."""

    PREFIX = "gpufleet_"

    doctor_select: str = option("", "For doctor.yml, a JMESPath condition that chooses the nodes of the report.")
    doctor_directory: str = option("gpufleet-report", "Where on the Ansible controller doctor.yml writes its reports.")
    doctor_become: bool = option(True, "Whether doctor.yml asks as root.")
    doctor_fail: bool = option(True, "Whether doctor.yml fails if a selected node has an error or gave no report.")
    doctor_cabling: bool | None = automatic(
        "Whether doctor.yml reads the InfiniBand fabric and names miscabling. auto says yes where "
        "slurm_gpu_topology is V(discover)."
    )
    doctor_cabling_timeout: int = option(
        300, "The most seconds that ibnetdiscover may take for a subnet in doctor.yml."
    )
    needs_file: str | None = option(None, "A file on the Ansible controller in which needs.yml saves its list.")


@dataclass(frozen=True)
class SummarySettings(Settings):
    """The variables of the summary with which each playbook ends. Those of the play's first host count."""

    PREFIX = "gpufleet_"

    summary_file: str = option(
        "", "A file on the Ansible controller in which the summary is saved as JSON, in check mode too."
    )
    fail_on: str = option(
        "error",
        "V(pending) also fails the run if work is pending, and V(change) if anything is changed, would be, or is "
        "pending.",
        choices=("error", "pending", "change"),
    )


@dataclass(frozen=True)
class LockSettings(Settings):
    """The variables of the fleet's locked versions, which are read on the controller."""

    PREFIX = "gpufleet_"

    lock_file: str = option(
        "",
        "The file that lock.yml writes, and that the roles then require. Empty means "
        "C(group_vars/all/gpufleet_lock.yml) beside the first inventory.",
    )
    lock: Any = option(None, "The versions that lock.yml has written. That file sets it.")


@dataclass(frozen=True)
class RetireSettings(Settings):
    """The variables that only retire.yml reads."""

    PREFIX = "gpufleet_"

    retire: list[str] = option([], "The nodes that retire.yml takes out, as names or host lists such as V(gpu[03-04]).")


@dataclass(frozen=True)
class RemoveSettings(Settings):
    """The variables that only remove.yml reads. Those of the play's first host count."""

    PREFIX = "gpufleet_"

    remove_max_unavailable: int = option(1, "How many nodes remove.yml drains at a time, of those that need it.")


@dataclass(frozen=True)
class AcceptSettings(Settings):
    """The variables of the acceptance tests."""

    PREFIX = "gpufleet_"

    accept_level: int = option(2, "The level of C(dcgmi diag) in the acceptance tests, from 1 to 4. 0 leaves it out.")
    accept_dcgm_timeout: int = option(
        0, "Seconds that DCGM's test may take. 0 allows 10 minutes, 30 minutes, 2 hours or 6 hours, by the level."
    )
    accept_dcgm_may_skip: list[str] = option([], "The main tests of DCGM that it may skip, such as V(memory).")
    accept_commands: list[dict[str, Any]] = option(
        [],
        "The site's own tests, each with a C(name), an C(argv) and a C(timeout) in seconds. They run as root, and pass "
        "with the exit status 0.",
    )
    accept_resume_drained: bool = option(
        False, "Let accept.yml also resume a node that passes, which someone else had taken out of service in Slurm."
    )
    accept_max_age: int = option(86400, "Seconds for which a pass counts, where a later run acts on it.")
    accept_reconnect: int = option(900, "Seconds for which a run tries to reach again a node that is being tested.")
    accept_pairs: list[str] = option([], "The tests between two nodes: V(rails), V(nccl) or both.")
    accept_partners: list[str] = option([], "Hosts or groups of the play that are only lent as partners in those.")
    accept_fabric: str = option("", "Any name. A node is paired only with those that have the same.")
    accept_median_percent: int = option(85, "How much of the median a pair has to reach. 0 leaves only the floors.")
    accept_rail_floor: int = option(0, "The Gb/s that each rail has to reach.")
    accept_nccl_floor: int = option(0, "The bus bandwidth, in GB/s, that the all-reduce has to reach.")
    accept_pair_timeout: int = option(300, "Seconds for one measurement, and for a partner to turn up.")
    accept_address: str = option("", "The IPv4 address at which partners reach this node. Empty finds it.")
    accept_port: int = option(18520, "The first of the two TCP ports on which a node waits for its partner.")
    accept_gid_index: int = option(-1, "The GID index of RoCE rails. -1 finds it.")
    accept_gpu_memory: bool | None = automatic("Whether C(ib_write_bw) uses the GPUs' memory.")
    accept_rail_options: list[str] = option([], "More arguments for C(ib_write_bw).")
    accept_mpirun: str = option("mpirun", "Open MPI's C(mpirun).")
    accept_nccl_program: str = option(
        "all_reduce_perf", "The all-reduce program of nccl-tests, built with the same MPI as mpirun."
    )
    accept_nccl_environment: dict[str, Any] = option(
        {}, "More environment variables for mpirun and the all-reduce, such as C(LD_LIBRARY_PATH)."
    )
    accept_nccl_user: str = option("nobody", "The account that runs mpirun and the all-reduce.")


@dataclass(frozen=True)
class AllSharedSettings(
    AcceptSettings, RemoveSettings, RetireSettings, LockSettings, SummarySettings, ReportSettings, SharedSettings
):
    """The variables that all roles and playbooks share.

    Set them in the inventory. This role only describes them, so there is no need to run it.
    """
