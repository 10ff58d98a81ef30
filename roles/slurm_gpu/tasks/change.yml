---
- name: See that each host can take the planned files
  gpufleet.core._step:
    name: slurm_cluster.check
  any_errors_fatal: true
  register: __slurm_gpu_checked

# Slurm needs the same files everywhere, whatever --limit says.
- name: See that the hosts outside the play can  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.check_outside
  run_once: true
  register: __slurm_gpu_outside

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_outside }}"
  run_once: true

- name: Write the files on Slurm's controller  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.commit
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_done

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"
  run_once: true

- name: Read the key on Slurm's controller  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.read_key
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  no_log: true
  register: __slurm_gpu_key

- name: Write each host's files and key
  ansible.builtin.import_tasks: on_members.yml
  vars:
    __slurm_gpu_work: write

- name: Have Slurm's controller take the files  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.on_controller
    work: apply
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_applied

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_applied }}"
  run_once: true

- name: Have the other daemons take them
  ansible.builtin.import_tasks: on_members.yml
  vars:
    __slurm_gpu_work: reload
  when: __slurm_gpu_planned.plan.activation is truthy and __slurm_gpu_applied.rejection is not defined

# A rejection is a result and no failure: after a failure of a run_once task, Ansible rescues only one host.
- name: Gather what the daemons have rejected  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.gather_rejections
  run_once: true
  register: __slurm_gpu_gathered

- name: Put the earlier files back
  ansible.builtin.include_tasks: go_back.yml
  when: __slurm_gpu_gathered.rejections != []

- name: Drain the new nodes  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.on_controller
    work: hold
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_done
  when: __slurm_gpu_planned.plan.nodes.values() | selectattr('is_joining') | list != []

- name: Start the nodes' daemons
  gpufleet.core._step:
    name: slurm_cluster.start
  register: __slurm_gpu_done

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"

- name: See that the nodes come into service  # noqa: run-once[task]
  gpufleet.core._step:
    name: slurm_cluster.verify
  delegate_to: "{{ __slurm_gpu_controller }}"
  run_once: true
  register: __slurm_gpu_done

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __slurm_gpu_done }}"
  run_once: true
