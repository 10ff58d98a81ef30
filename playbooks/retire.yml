---
# No host is asked here. The controller carries the tasks, or any other host if --limit leaves it out.
- name: Choose the host that carries the tasks
  hosts: "{{ 'all:!gpufleet_images' if 'gpufleet_images' in groups else 'all' }}"
  gather_facts: false
  tasks:
    - name: Choose it
      ansible.builtin.add_host:
        name: "{{ (groups.slurm_controllers | default([]))[:1] | select('in', ansible_play_batch) | first | default(ansible_play_batch[0]) }}"
        groups: gpufleet_retire_carrier
      changed_when: false

- name: Take nodes out of Slurm
  hosts: "{{ 'gpufleet_retire_carrier' if 'gpufleet_retire_carrier' in groups else '!all' }}"
  become: true
  gather_facts: false
  vars:
    __slurm_gpu_controller: "{{ groups.slurm_controllers | default([]) | first | default(inventory_hostname) }}"
  tasks:
    - name: Retire them
      ansible.builtin.import_role:
        name: gpufleet.core._remove
        tasks_from: retire
