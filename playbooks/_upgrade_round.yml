---
# One round of upgrade.yml, which __gpu_upgrade_round names.
- name: "Plan the round: {{ __gpu_upgrade_round | default('') }}"
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  gather_facts: false
  tasks:
    - name: Put the nodes into waves  # noqa: run-once[task]
      gpufleet.core._step:
        name: rollout.plan
        round_name: "{{ __gpu_upgrade_round }}"
      run_once: true
      register: __gpu_upgrade_planned

    - name: Keep them where the next play's header finds them  # noqa: run-once[task]
      ansible.builtin.set_fact:
        __gpu_upgrade_waves: "{{ __gpu_upgrade_planned }}"
      delegate_to: localhost
      delegate_facts: true
      run_once: true

- name: "Give nodes their turn: {{ __gpu_upgrade_round | default('') }}"
  hosts: "{{ hostvars.localhost.__gpu_upgrade_waves.hosts | default([]) or '!all' }}"
  serial: "{{ hostvars.localhost.__gpu_upgrade_waves.sizes | default([]) or [1] }}"
  become: true
  gather_facts: false
  vars:
    __drain_purpose: upgrade
  tasks:
    # Not as a role, whose look at the host would end the playbook at a node that has died since its preview.
    - name: Upgrade the nodes of a wave
      ansible.builtin.import_tasks: ../roles/gpu_upgrade/tasks/wave.yml
