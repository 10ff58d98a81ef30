---
- name: See whether each node is still as it was
  ansible.builtin.import_tasks: look.yml

- name: Admit as many as the limit allows  # noqa: run-once[task]
  gpufleet.core._step:
    name: rollout.admit
  run_once: true
  register: __gpu_upgrade_admitted

- name: Take a turn
  ansible.builtin.import_tasks: node.yml
  when: inventory_hostname in __gpu_upgrade_admitted.hosts

- name: Note how the wave has ended  # noqa: run-once[task]
  gpufleet.core._step:
    name: rollout.settle
  run_once: true
  register: __gpu_upgrade_settled

- name: End the round after its canary, or after a failure
  ansible.builtin.meta: end_play
  when: __gpu_upgrade_settled.is_over
