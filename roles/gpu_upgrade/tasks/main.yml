---
- name: Work out the upgrade
  gpufleet.core._step:
    name: upgrade.preview
  register: __gpu_upgrade

- name: Look for pods in the way
  gpufleet.core._step:
    name: drain.wait_for_pods
    for_reboot: "{{ __gpu_upgrade.reboots }}"
  delegate_to: "{{ __gpu_upgrade.kubectl_host | default(inventory_hostname, true) }}"
  check_mode: true
  register: __gpu_upgrade_pods
  when: __gpu_upgrade.is_due and __gpu_upgrade.kubectl_host != ''

- name: Preview
  ansible.builtin.debug:
    msg: "{{ ([__gpu_upgrade.line] + __gpu_upgrade_pods.work | default([])) | join(' And ') }}"
  changed_when: __gpu_upgrade.is_due
  when: __gpu_upgrade is not skipped

- name: Download, before any node is drained
  gpufleet.core._step:
    name: upgrade.fetch
  when: __gpu_upgrade.is_due

- name: Queue the node, ahead of the others if an earlier run left it half done
  ansible.builtin.group_by:
    key: "{{ 'gpufleet_upgrade_begun' if __gpu_upgrade.has_begun else 'gpufleet_upgrade_due' }}"
  changed_when: false
  when: __gpu_upgrade.is_due and not ansible_check_mode

- name: Keep the batch's size where the next play's header finds it
  ansible.builtin.set_fact:
    __gpu_upgrade_batch: "{{ [gpu_upgrade_batch | int, 1] | max }}"
