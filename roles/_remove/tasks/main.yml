---
- name: Rehearse the removal, before any node is drained
  gpufleet.core._step:
    name: remove.survey
  register: __remove_survey

- name: Lock the node
  gpufleet.core._step:
    name: remove.lock

- name: Put the nodes in order  # noqa: run-once[task]
  gpufleet.core._step:
    name: remove.order
  run_once: true
  register: __remove_order

- name: Go on with this node
  ansible.builtin.group_by:
    key: gpufleet_remove
  changed_when: false
