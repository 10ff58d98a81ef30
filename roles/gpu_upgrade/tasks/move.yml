---
- name: "Install the packages that are {{ __gpu_upgrade_side }}"
  gpufleet.core._step:
    name: upgrade.install
    side: "{{ __gpu_upgrade_side }}"
  register: __gpu_upgrade_installed

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800
  when: __gpu_upgrade_installed.reboot

- name: Load the driver, restore the GPUs' settings, and pass the doctor
  gpufleet.core._step:
    name: upgrade.bring_up
    side: "{{ __gpu_upgrade_side }}"
  register: __gpu_upgrade_brought_up
