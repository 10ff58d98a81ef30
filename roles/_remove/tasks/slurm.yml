---
- name: Work out Slurm's files
  ansible.builtin.import_tasks: plan_slurm.yml
  vars:
    __remove_is_drained: true

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __remove_slurm }}"
  run_once: true

- name: Restore them
  gpufleet.core._remove:
    step: restore_slurm
    texts: "{{ __remove_slurm.texts }}"
    earlier: "{{ __remove_slurm.earlier }}"
  register: __remove_restored
  when: __remove_restores_slurm | bool

- name: Restart Slurm's controller
  gpufleet.core._remove:
    step: restart_slurm
  register: __remove_restarted
  when: __remove_restores_slurm | bool and 'slurm_controllers' in group_names

# A rejection is a result and no failure, since every host has to go back.
- name: Gather what has gone wrong  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __remove_rejections: >-
      {{ ([__remove_slurm] + ansible_play_batch | map('extract', hostvars, '__remove_restored') | list
          + ansible_play_batch | map('extract', hostvars, '__remove_restarted') | list)
         | selectattr('rejection', 'defined') | map(attribute='rejection') | list }}
    __remove_is_whole: "{{ __remove_members | difference(ansible_play_batch) == [] }}"
  run_once: true

- name: Go back
  when: __remove_rejections != [] and inventory_hostname in __remove_members
  block:
    - name: Put the files back as they were
      gpufleet.core._remove:
        step: put_slurm_back
      when: __remove_restores_slurm | bool

    - name: Leave the node as it was
      ansible.builtin.include_tasks: give_up.yml
      vars:
        __remove_failure: "Slurm has its files as they were. {{ __remove_rejections[:3] | join(' ') }}"
  always:
    - name: Unlock it, also where that has failed
      gpufleet.core._remove:
        step: unlock

- name: Restart its nodes
  gpufleet.core._remove:
    step: restart_slurm
  when: __remove_restores_slurm | bool and 'slurm_controllers' not in group_names
