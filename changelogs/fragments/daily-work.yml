---
minor_changes:
  - Every playbook ends with one summary of the fleet. Each host's own list of changes is shown with -v.
  - gpufleet_summary_file saves the summary as JSON, and gpufleet_fail_on makes pending work or a change fail the run.
bugfixes:
  - A doctor's error is excused in site.yml only by the pending reboot or restart that cures it.
  - A missing container engine, or containerd's disabled CRI, is pending only where something asks for it.
