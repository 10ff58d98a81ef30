---
- name: Plan the cluster's files  # noqa: run-once[task]
  gpufleet.core._slurm:
    step: plan
    cluster: "{{ __slurm_gpu_cluster }}"
    hosts: >-
      {{ ansible_play_batch | map('extract', hostvars, '__slurm_gpu_result')
         | selectattr('host', 'defined') | map(attribute='host') | list }}
    inventory: "{{ __slurm_gpu_members }}"
  vars:
    ansible_python_interpreter: "{{ __slurm_gpu_controllers_python }}"
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_planned

- name: Say what is pending  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ __slurm_gpu_planned.pending | map('regex_replace', '^', 'PENDING: ') | list }}"
  run_once: true
  when: __slurm_gpu_planned.pending != []

- name: Carry out the plan
  ansible.builtin.include_tasks: change.yml
  when: __slurm_gpu_plan.has_work

- name: Put a new node into service, if it can run a job
  ansible.builtin.include_tasks: admit.yml
  when: __slurm_gpu_plan.nodes[inventory_hostname].is_joining | default(false)
