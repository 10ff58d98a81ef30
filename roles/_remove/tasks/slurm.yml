---
- name: Take out of Slurm's files what its jobs can spare
  block:
    - name: Ask the cluster's hosts
      gpufleet.core._step:
        name: remove.look_at_slurm
      register: __slurm_gpu_hosts

    - name: Plan the files, and drain the nodes that leave Slurm with them
      gpufleet.core._step:
        name: remove.plan_slurm
      delegate_to: "{{ __slurm_gpu_controller }}"
      register: __slurm_gpu_planned

    - name: Carry out the plan
      ansible.builtin.include_tasks: ../../slurm_gpu/tasks/change.yml
      when: __slurm_gpu_planned.plan.has_work | default(false)

    - name: Stop the slurmd of those nodes
      gpufleet.core._step:
        name: remove.leave_slurm
      register: __remove_slurm
  rescue:
    - name: Keep the failure, until every node is unlocked
      ansible.builtin.set_fact:
        __remove_slurm_failure: "{{ ansible_failed_result.msg }}"
