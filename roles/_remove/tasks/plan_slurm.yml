---
- name: Work out Slurm's files  # noqa: run-once[task]
  gpufleet.core._step:
    name: remove.plan_slurm
    is_drained: "{{ __remove_is_drained }}"
  delegate_to: "{{ groups.slurm_controllers | default([]) | first | default(inventory_hostname) }}"
  run_once: true
  register: __remove_slurm
