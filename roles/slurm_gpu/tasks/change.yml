---
- name: Change the cluster
  module_defaults:
    gpufleet.core._slurm:
      cluster: "{{ __slurm_gpu_cluster }}"
      plan: "{{ __slurm_gpu_plan }}"
  block:
    - name: See that each host can take the planned files
      gpufleet.core._slurm:
        step: check
        host: "{{ __slurm_gpu_host }}"
      vars:
        ansible_python_interpreter: "{{ __any_host.python }}"
      any_errors_fatal: true
      register: __slurm_gpu_checked

    # Slurm needs the same files everywhere, whatever --limit says.
    - name: See that the hosts outside the play can  # noqa: run-once[task]
      gpufleet.core._slurm:
        step: check
        outside: >-
          {{ (__slurm_gpu_members if __slurm_gpu_plan.concerns_all else [__slurm_gpu_controller])
             | difference(ansible_play_batch) }}
        agreed: "{{ __slurm_gpu_agreed }}"
        controller: "{{ __slurm_gpu_controller }}"
      run_once: true
      register: __slurm_gpu_outside

    - name: Report  # noqa: run-once[task]
      ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __slurm_gpu_outside }}"
      run_once: true

    - name: Write the controller's files
      ansible.builtin.import_tasks: on_controller.yml
      vars:
        __slurm_gpu_step: commit
        __slurm_gpu_findings: >-
          {{ (ansible_play_batch | map('extract', hostvars, '__slurm_gpu_checked') | list
              + __slurm_gpu_outside.reached.values() | list) | selectattr('found', 'defined') | map(attribute='found') | list }}

    - name: Read the controller's key  # noqa: run-once[task]
      ansible.builtin.slurp:
        src: "{{ __slurm_gpu_plan.key.path }}"
      vars:
        ansible_python_interpreter: "{{ __slurm_gpu_controllers_python }}"
      delegate_to: "{{ __slurm_gpu_controller }}"
      run_once: true
      no_log: true
      register: __slurm_gpu_key
      when: __slurm_gpu_plan.hands_out_key and not ansible_check_mode

    - name: Write each host's files and key
      ansible.builtin.import_tasks: on_members.yml
      vars:
        __slurm_gpu_step: write

    - name: Have the controller take the files
      ansible.builtin.import_tasks: on_controller.yml
      vars:
        __slurm_gpu_step: apply

    - name: Note how that went
      ansible.builtin.set_fact:
        __slurm_gpu_applied: "{{ __slurm_gpu_done }}"

    - name: Have the other daemons take them
      ansible.builtin.import_tasks: on_members.yml
      vars:
        __slurm_gpu_step: reload
      when: __slurm_gpu_plan.activation != '' and __slurm_gpu_applied.rejection is not defined

    # A rejection is a result and no failure: after a failure of a run_once task, Ansible rescues only one host.
    - name: Gather what the daemons have rejected  # noqa: run-once[task]
      ansible.builtin.set_fact:
        __slurm_gpu_rejections: >-
          {{ ([__slurm_gpu_applied] + ansible_play_batch | map('extract', hostvars, '__slurm_gpu_done') | list)
             | selectattr('rejection', 'defined') | map(attribute='rejection') | list
             + __slurm_gpu_others.rejections | default([]) }}
      run_once: true

    - name: Put the earlier files back
      ansible.builtin.include_tasks: go_back.yml
      when: __slurm_gpu_rejections != []

    - name: Drain the new nodes
      ansible.builtin.import_tasks: on_controller.yml
      vars:
        __slurm_gpu_step: hold
      when: __slurm_gpu_plan.nodes.values() | selectattr('is_joining') | list != []

    - name: Start the nodes' daemons
      gpufleet.core._slurm:
        step: start
        host: "{{ __slurm_gpu_host }}"
        controller_is_up: "{{ __slurm_gpu_applied.is_up }}"
      vars:
        ansible_python_interpreter: "{{ __any_host.python }}"
      register: __slurm_gpu_started
      when: inventory_hostname in __slurm_gpu_plan.nodes and not __slurm_gpu_result.host.runs_slurmd

    - name: Report
      ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
      vars:
        __platform_result: "{{ __slurm_gpu_started }}"

    - name: See that the nodes come into service
      ansible.builtin.import_tasks: on_controller.yml
      vars:
        __slurm_gpu_step: verify
