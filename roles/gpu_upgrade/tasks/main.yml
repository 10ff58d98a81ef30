---
- name: Have the fleet for this run alone  # noqa: run-once[task]
  gpufleet.core._step:
    name: rollout.enter
  run_once: true

- name: Preview
  gpufleet.core._step:
    name: upgrade.preview
  register: __gpu_upgrade

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __gpu_upgrade }}"

- name: Look for pods in the way
  gpufleet.core._step:
    name: upgrade.preview_pods
  delegate_to: "{{ __gpu_upgrade.kubectl_host | default(inventory_hostname, true) }}"
  register: __gpu_upgrade_pods
  when: __gpu_upgrade.kubectl_host != ''

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __gpu_upgrade_pods }}"

- name: Agree on versions, and count the nodes that are out of service  # noqa: run-once[task]
  gpufleet.core._step:
    name: rollout.agree
  run_once: true

- name: Download, before any node is drained
  gpufleet.core._step:
    name: upgrade.fetch
  when: __gpu_upgrade.is_due

- name: Give the node the Slurm feature of its driver
  gpufleet.core._step:
    name: upgrade.label
  when: gpu_upgrade_slurm_feature | bool
