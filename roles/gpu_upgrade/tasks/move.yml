---
- name: "Install the packages that are {{ __gpu_upgrade_side }}"
  gpufleet.core._upgrade:
    step: install
    side: "{{ __gpu_upgrade_side }}"
    hold: "{{ nvidia_driver_hold | default(true) }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __gpu_upgrade_installed

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800
  when: __gpu_upgrade_installed.reboot

- name: Load the driver, restore the GPUs' settings, and pass the doctor
  gpufleet.core._upgrade:
    step: bring_up
    side: "{{ __gpu_upgrade_side }}"
    timeout: "{{ gpu_upgrade_timeout }}"
    gpus: "{{ gpufleet_expected_gpus }}"
    ignore: "{{ __doctor_ignore }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
  register: __gpu_upgrade_brought_up
