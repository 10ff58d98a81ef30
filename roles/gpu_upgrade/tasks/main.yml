---
- name: Work out the upgrade
  gpufleet.core._upgrade:
    step: preview
    driver: "{{ gpu_upgrade_driver | string }}"
    toolkit: "{{ gpu_upgrade_toolkit | string }}"
    reboot: "{{ gpu_upgrade_reboot }}"
    cancel: "{{ gpu_upgrade_cancel }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __gpu_upgrade
  when: __platform.skip == ''

- name: Look for pods in the way
  ansible.builtin.include_role:
    name: gpufleet.core._service
    tasks_from: in_kubernetes
  vars:
    __service_step: wait_for_pods
    __service_purpose: upgrade
    __service_only_look: true
    __service_every: "{{ __gpu_upgrade.reboots }}"
  when: __gpu_upgrade.is_due | default(false) and 'kubernetes_nodes' in group_names

- name: Preview
  ansible.builtin.debug:
    msg: "{{ ([__gpu_upgrade.line] + __service_pods.work | default([])) | join(' And ') }}"
  changed_when: __gpu_upgrade.is_due
  when: __platform.skip == ''

- name: Download, before any node is drained
  gpufleet.core._upgrade:
    step: fetch
    driver: "{{ gpu_upgrade_driver | string }}"
    toolkit: "{{ gpu_upgrade_toolkit | string }}"
    reboot: "{{ gpu_upgrade_reboot }}"
    cancel: "{{ gpu_upgrade_cancel }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  when: __gpu_upgrade.is_due | default(false)

- name: Queue the node, ahead of the others if an earlier run left it half done
  ansible.builtin.group_by:
    key: "{{ 'gpufleet_upgrade_begun' if __gpu_upgrade.has_begun else 'gpufleet_upgrade_due' }}"
  changed_when: false
  when: __gpu_upgrade.is_due | default(false) and not ansible_check_mode

- name: Keep the batch's size where the next play's header finds it
  ansible.builtin.set_fact:
    __gpu_upgrade_batch: "{{ [gpu_upgrade_batch | int, 1] | max }}"
