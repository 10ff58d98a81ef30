---
- name: Turn nodes into GPU container hosts
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  become: true
  gather_facts: false
  pre_tasks:
    # The role checks this too, but only after the driver is installed.
    - name: Check Docker's networks before any change
      ansible.builtin.import_role:
        name: gpufleet.core.gpu_runtime
        tasks_from: networks
  roles:
    - gpufleet.core.nvidia_driver
    - gpufleet.core.nvidia_container_toolkit
    - gpufleet.core.gpu_runtime
    - role: gpufleet.core.gpu_config
      when: __gpu_config_is_due
    - role: gpufleet.core.gpu_health
      when: gpufleet_health | bool and nvidia_driver_package_state != 'absent'
