---
# `make docs` writes this from AllSharedSettings.
argument_specs:
  main:
    short_description: The variables that all roles and playbooks share
    description:
      - Set them in the inventory. This role only describes them, so there is no need to run it.
    author: The gpufleet project
    options:
      gpufleet_package_lock_timeout:
        description: Seconds to wait for apt's or dnf's lock.
        type: int
        default: 600
      gpufleet_allow_container_stop:
        description: Go ahead with a restart or an installation that stops containers, or takes their GPUs.
        type: bool
        default: false
      gpufleet_proxy:
        description: A proxy for packages and keys, for the run alone.
        type: str
        default: ''
      gpufleet_no_proxy:
        description: The hosts that are reached without it, with commas between.
        type: str
        default: ''
      gpufleet_add_epel:
        description: On the RHEL family, add EPEL where no repository offers a package.
        type: bool
        default: true
      gpufleet_epel_repo_url:
        description: A mirror of EPEL.
        type: str
        default: ''
      gpufleet_epel_key_url:
        description: The address of EPEL's signing key.
        type: str
        default: ''
      gpufleet_epel_key_fingerprint:
        description: For a mirror that signs with its own key.
        type: str
        default: ''
      gpufleet_image_gpu:
        description: The GPU, system or PCI id that an image is for, such as V(h100), V(dgx-h100) or V(10de:2330).
        type: str
        default: ''
      gpufleet_image_kernel:
        description: The kernel that an image is for, if not its newest. One that it lacks is installed. V(latest)
          installs the newest on offer.
        type: str
        default: ''
      gpufleet_image_all_kernels:
        description: Install the headers of an image's other kernels, so that those get the module too.
        type: bool
        default: false
      gpufleet_image_strip:
        description: Remove from an image what belongs to one machine, and the package cache.
        type: bool
        default: false
      gpufleet_image_manifest:
        description: The manifest of a build to repeat, with its settings and versions, as a path on the Ansible
          controller.
        type: str
        default: ''
      gpufleet_image_secure_boot:
        description: The nodes that boot the image have Secure Boot on.
        type: bool
        default: false
      gpufleet_image_dgx:
        description: Run the role C(dgx_image) in an image. V(auto) does if the GPU's name starts with V(dgx).
        type: raw
        default: auto
      gpufleet_image_slurm:
        description: Add Slurm's node daemon to an image.
        type: bool
        default: false
      gpufleet_apptainer:
        description: Run the role C(apptainer) on C(slurm_nodes), and in images.
        type: bool
        default: false
      gpufleet_fabric:
        description: Run the role C(gpu_fabric).
        type: bool
        default: false
      gpufleet_enroot:
        description: Run the role C(enroot) on C(slurm_nodes), and in images.
        type: bool
        default: false
      gpufleet_pyxis:
        description: Run the role C(pyxis) on Slurm's hosts and in images, and C(enroot) with it.
        type: bool
        default: false
      gpufleet_health:
        description: Run the role C(gpu_health).
        type: bool
        default: true
      gpufleet_kubernetes:
        description: Run the role C(kubernetes_gpu) on C(kubernetes_nodes).
        type: bool
        default: true
      gpufleet_drain_timeout:
        description: Seconds for which an upgrade or a removal waits for a node's work to end.
        type: int
        default: 3600
      gpufleet_drain_kill:
        description: At that limit, cancel the jobs, delete the pods and stop the containers that are in the way.
        type: bool
        default: false
      gpufleet_drained_by_site:
        description: You have drained the node in PBS, LSF, Grid Engine or HTCondor, or in a Kubernetes that the
          run does not reach. The run then leaves those alone, and does not use the commands of C(gpufleet_scheduler_drain).
        type: bool
        default: false
      gpufleet_scheduler_drain:
        description: The site's command that lets no more jobs onto the node, in place of ours for PBS, LSF and
          Grid Engine. In its arguments C({node}) is the short host name, and C({reason}) says why.
        type: list
        elements: str
        default: []
      gpufleet_scheduler_busy:
        description: The site's command that prints C(idle), or a line C(busy) for each job.
        type: list
        elements: str
        default: []
      gpufleet_scheduler_resume:
        description: The site's command that lets jobs onto the node again.
        type: list
        elements: str
        default: []
      gpufleet_scheduler_kill:
        description: The site's command that cancels its jobs, for C(gpufleet_drain_kill).
        type: list
        elements: str
        default: []
      gpufleet_scheduler_timeout:
        description: Seconds after which one of those commands counts as failed.
        type: int
        default: 60
      gpufleet_break_lock:
        description: Take over an upgrade, an acceptance, a removal or an image's build that another Ansible controller
          began, and that has died.
        type: bool
        default: false
      gpufleet_next_kernel:
        description: The release of the kernel that the next boot starts, where GRUB cannot be asked.
        type: str
        default: ''
      gpufleet_remove_driver:
        description: Let the playbook C(remove) take off a driver that the role had installed.
        type: bool
        default: false
      gpufleet_prune:
        description: Undo what the roles wrote for a variable that has since been taken away.
        type: bool
        default: false
      gpufleet_expected_gpus:
        description: The least number of GPUs that the doctor expects on the PCI bus.
        type: int
        default: 0
      gpufleet_expected_rails:
        description: The least number of rails that the doctor expects to be up.
        type: int
        default: 0
      gpufleet_rails:
        description: The node's rails in their order, as RDMA devices such as V(mlx5_0), or ports such as V(mlx5_0:1).
          Empty pairs each GPU with the NIC on its PCIe switch.
        type: list
        elements: str
        default: []
      gpufleet_doctor_ignore:
        description: The ids of findings, or the names of whole checks, that do not count.
        type: list
        elements: str
        default: []
      gpufleet_doctor_severity:
        description: 'The site''s own severities: V(error) or V(warning), by a finding''s id, a check''s name, or
          an Xid such as C(xid.63) or C(sxid.12028).'
        type: dict
        default: {}
      gpufleet_doctor_bulletins:
        description: The path on the nodes of a newer table of security bulletins than ours.
        type: str
        default: ''
      gpufleet_doctor_container:
        description: A local image in which the doctor also runs C(nvidia-smi).
        type: str
        default: ''
      gpufleet_doctor_cuda:
        description: Have the doctor initialise CUDA too.
        type: bool
        default: false
      gpufleet_doctor_timeout:
        description: Seconds after which one of the doctor's probes counts as hung.
        type: float
        default: 20
      gpufleet_image_root:
        description: An image's root directory, as an absolute path.
        type: str
      gpufleet_image_tarball:
        description: Unpacked into that root, where it is missing or empty.
        type: str
      gpufleet_async_timeout:
        description: Run each node's step detached from SSH for up to so many seconds, so that it outlives a lost
          connection. 0 keeps it attached.
        type: int
        default: 0
      gpufleet_doctor_select:
        description: For doctor.yml, a JMESPath condition that chooses the nodes of the report.
        type: str
        default: ''
      gpufleet_doctor_directory:
        description: Where on the Ansible controller doctor.yml writes its reports.
        type: str
        default: gpufleet-report
      gpufleet_doctor_become:
        description: Whether doctor.yml asks as root.
        type: bool
        default: true
      gpufleet_doctor_fail:
        description: Whether doctor.yml fails if a selected node has an error or gave no report.
        type: bool
        default: true
      gpufleet_doctor_cabling:
        description: Whether doctor.yml reads the InfiniBand fabric and names miscabling. auto says yes where slurm_gpu_topology
          is V(discover).
        type: raw
        default: auto
      gpufleet_doctor_cabling_timeout:
        description: The most seconds that ibnetdiscover may take for a subnet in doctor.yml.
        type: int
        default: 300
      gpufleet_needs_file:
        description: A file on the Ansible controller in which needs.yml saves its list.
        type: str
      gpufleet_summary_file:
        description: A file on the Ansible controller in which the summary is saved as JSON, in check mode too.
        type: str
        default: ''
      gpufleet_fail_on:
        description: V(pending) also fails the run if work is pending, and V(change) if anything is changed, would
          be, or is pending.
        type: str
        default: error
        choices:
          - error
          - pending
          - change
      gpufleet_lock_file:
        description: The file that lock.yml writes, and that the roles then require. Empty means C(group_vars/all/gpufleet_lock.yml)
          beside the first inventory.
        type: str
        default: ''
      gpufleet_lock:
        description: The versions that lock.yml has written. That file sets it.
        type: raw
      gpufleet_retire:
        description: The nodes that retire.yml takes out, as names or host lists such as V(gpu[03-04]).
        type: list
        elements: str
        default: []
      gpufleet_remove_max_unavailable:
        description: How many nodes remove.yml drains at a time, of those that need it.
        type: int
        default: 1
      gpufleet_accept_level:
        description: The level of C(dcgmi diag) in the acceptance tests, from 1 to 4. 0 leaves it out.
        type: int
        default: 2
      gpufleet_accept_dcgm_timeout:
        description: Seconds that DCGM's test may take. 0 allows 10 minutes, 30 minutes, 2 hours or 6 hours, by
          the level.
        type: int
        default: 0
      gpufleet_accept_dcgm_may_skip:
        description: The main tests of DCGM that it may skip, such as V(memory).
        type: list
        elements: str
        default: []
      gpufleet_accept_commands:
        description: The site's own tests, each with a C(name), an C(argv) and a C(timeout) in seconds. They run
          as root, and pass with the exit status 0.
        type: list
        elements: dict
        default: []
      gpufleet_accept_resume_drained:
        description: Let accept.yml also resume a node that passes, which someone else had taken out of service
          in Slurm.
        type: bool
        default: false
      gpufleet_accept_max_age:
        description: Seconds for which a pass counts, where a later run acts on it.
        type: int
        default: 86400
      gpufleet_accept_reconnect:
        description: Seconds for which a run tries to reach again a node that is being tested.
        type: int
        default: 900
      gpufleet_accept_pairs:
        description: 'The tests between two nodes: V(rails), V(nccl) or both.'
        type: list
        elements: str
        default: []
      gpufleet_accept_partners:
        description: Hosts or groups of the play that are only lent as partners in those.
        type: list
        elements: str
        default: []
      gpufleet_accept_fabric:
        description: Any name. A node is paired only with those that have the same.
        type: str
        default: ''
      gpufleet_accept_median_percent:
        description: How much of the median a pair has to reach. 0 leaves only the floors.
        type: int
        default: 85
      gpufleet_accept_rail_floor:
        description: The Gb/s that each rail has to reach.
        type: int
        default: 0
      gpufleet_accept_nccl_floor:
        description: The bus bandwidth, in GB/s, that the all-reduce has to reach.
        type: int
        default: 0
      gpufleet_accept_pair_timeout:
        description: Seconds for one measurement, and for a partner to turn up.
        type: int
        default: 300
      gpufleet_accept_address:
        description: The IPv4 address at which partners reach this node. Empty finds it.
        type: str
        default: ''
      gpufleet_accept_port:
        description: The first of the two TCP ports on which a node waits for its partner.
        type: int
        default: 18520
      gpufleet_accept_gid_index:
        description: The GID index of RoCE rails. -1 finds it.
        type: int
        default: -1
      gpufleet_accept_gpu_memory:
        description: Whether C(ib_write_bw) uses the GPUs' memory.
        type: raw
        default: auto
      gpufleet_accept_rail_options:
        description: More arguments for C(ib_write_bw).
        type: list
        elements: str
        default: []
      gpufleet_accept_mpirun:
        description: Open MPI's C(mpirun).
        type: str
        default: mpirun
      gpufleet_accept_nccl_program:
        description: The all-reduce program of nccl-tests, built with the same MPI as mpirun.
        type: str
        default: all_reduce_perf
      gpufleet_accept_nccl_environment:
        description: More environment variables for mpirun and the all-reduce, such as C(LD_LIBRARY_PATH).
        type: dict
        default: {}
      gpufleet_accept_nccl_user:
        description: The account that runs mpirun and the all-reduce.
        type: str
        default: nobody
