---
- name: Find the hosts that answer
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  gather_facts: false
  vars:
    __gpufleet_playbook: upgrade
  tasks:
    - name: Connect
      gpufleet.core._step:
        name: upgrade.connect
      become: false
      register: __gpu_upgrade_connected

- name: Preview the upgrade, and download its packages
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  vars:
    __gpufleet_takes_lock: true
  pre_tasks:
    - name: Leave a dead host to a later run
      ansible.builtin.meta: end_host
      when: __gpu_upgrade_connected.is_unreachable
  roles:
    - gpufleet.core.gpu_upgrade

- name: Upgrade a canary
  ansible.builtin.import_playbook: _upgrade_round.yml
  vars:
    __gpu_upgrade_round: canary

- name: Upgrade the nodes that are free
  ansible.builtin.import_playbook: _upgrade_round.yml
  vars:
    __gpu_upgrade_round: free

- name: Wait for the busy nodes, or leave some of them draining
  ansible.builtin.import_playbook: _upgrade_round.yml
  vars:
    __gpu_upgrade_round: busy

- name: End the rollout
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  tasks:
    - name: Give the fleet up, and count  # noqa: run-once[task]
      gpufleet.core._step:
        name: rollout.close
      run_once: true
      register: __gpu_upgrade_closed

    - name: Sum up, also where all hosts have failed
      block:
        - name: Fail the nodes whose turn has failed
          gpufleet.core._step:
            name: upgrade.verdict
      always:
        - name: Sum up  # noqa: run-once[task]
          gpufleet.core._step:
            name: summary.close
          run_once: true

    - name: Fail a run that is stopped, or has not finished  # noqa: run-once[task]
      gpufleet.core._step:
        name: summary.fail
        msg: "{{ __gpu_upgrade_closed.refusal }}"
      run_once: true
      when: __gpu_upgrade_closed.refusal != ''
