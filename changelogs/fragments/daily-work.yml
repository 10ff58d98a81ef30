---
minor_changes:
  - Every playbook ends with one summary of the fleet. Each host's own list of changes is shown with -v.
  - gpufleet_summary_file saves the summary as JSON, and gpufleet_fail_on makes pending work or a change fail the run.
  - In one run, nodes of one branch get one driver version, and all nodes one toolkit.
  - lock.yml writes the fleet's versions for later nodes and images. A pinned toolkit is held like the driver.
  - gpufleet_prune undoes what the roles wrote for a variable that is gone. Without it, the summary names such leftovers.
  - upgrade.yml goes to the pinned versions unless told otherwise. It takes free nodes first, and passes busy ones over.
  - gpu_upgrade_wait and gpu_upgrade_max_unavailable let cron finish a rollout around long jobs.
  - After a node has failed its upgrade, later runs stop until one is given gpu_upgrade_clear_failure.
  - gpu_upgrade_slurm_feature gives each Slurm node a feature for its driver.
  - upgrade.yml moves Canonical's signed modules, with their kernel, also where the archive has dropped the old version.
  - Nodes are drained under PBS, LSF and Grid Engine, and by the site's own commands (gpufleet_scheduler_*).
  - retire.yml takes live or dead nodes out of Slurm while the others' jobs run.
  - remove.yml works under running jobs, and drains only the nodes that need it, one at a time.
bugfixes:
  - site.yml reports a node that is behind its pin as pending, and no longer advises removing the driver.
  - remove.yml deletes the health check's metrics file.
  - A doctor's error is excused in site.yml only by the pending reboot or restart that cures it.
  - A missing container engine, or containerd's disabled CRI, is pending only where something asks for it.
