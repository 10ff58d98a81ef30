---
minor_changes:
  - upgrade.yml - ``gpu_upgrade_cancel`` calls an upgrade off. A new kernel is booted once, and becomes the default only when
    the doctor passes.
  - An upgrade or a removal locks its node, and ``site.yml`` skips such a node. ``gpufleet_break_lock`` takes it over from a
    run that has died on another controller.
  - The doctor has the findings ``slurm.down`` and ``slurm.left_drained``.
bugfixes:
  - Containers of Podman, of rootless engines and of a containerd with another state folder count as work. The driver role does
    not reboot under jobs or containers; ``gpufleet_allow_container_stop`` lets it pass those without GPUs.
  - A node of PBS, LSF, Grid Engine or HTCondor, or with a kubelet that the run cannot cordon, is not disturbed until
    ``gpufleet_drained_by_site`` is set.
  - The next kernel is read from GRUB. A node with several kernels and another boot loader is rebooted only once
    ``gpufleet_next_kernel`` names it.
  - An error from CRI, systemd, Docker or NVML no longer counts as idle, and a node is resumed only once its slurmd answers.
  - Half-installed packages, a borrowed ``live-restore``, an upgrade whose downloads are gone, and a Slurm node that dropped out
    of a change are all finished by the next run.
  - The temporary ``policy-rc.d`` no longer keeps other programs' packages from starting their services.
  - remove.yml - it is rehearsed before the drain, puts Slurm's files back if the controller rejects the result, restores the
    site's value after a rejected run, uses the Python that was found, and never deletes the target of a link.
  - The doctor no longer blames the driver for another module's rejected signature.
