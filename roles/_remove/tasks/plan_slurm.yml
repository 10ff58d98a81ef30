---
- name: Work out Slurm's files  # noqa: run-once[task]
  gpufleet.core._remove:
    step: plan_slurm
    outside: "{{ __remove_members | difference(ansible_play_batch) }}"
    is_drained: "{{ __remove_is_drained }}"
  vars:
    ansible_python_interpreter: >-
      {{ hostvars[__remove_controller].__platform.python
         | default(hostvars[__remove_controller].ansible_python_interpreter | default('auto_silent'), true) }}
  delegate_to: "{{ __remove_controller or inventory_hostname }}"
  run_once: true
  register: __remove_slurm
  when: __remove_controller != '' and __remove_members | intersect(ansible_play_batch) != []
