---
- name: Look at Slurm and its plugins
  gpufleet.core._step:
    name: pyxis.look
  register: __pyxis_looked

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __pyxis_looked }}"

- name: Find Slurm's controller, and any Pyxis of the site's  # noqa: run-once[task]
  gpufleet.core._step:
    name: pyxis.agree
  run_once: true
  register: __pyxis_agreed

- name: Build Pyxis
  gpufleet.core._step:
    name: pyxis.build
  register: __pyxis_built
  when: __pyxis_looked.has_work | default(false) or __pyxis_looked.awaits_slurm | default(false)

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __pyxis_built }}"

# The controller comes first, since the others may share its file, or be sent it.
- name: List Pyxis on Slurm's controller
  gpufleet.core._step:
    name: pyxis.enlist
  throttle: 1
  register: __pyxis_first
  when: __pyxis_built.is_built | default(false) and __pyxis_looked.is_controller

- name: List Pyxis on the other hosts
  gpufleet.core._step:
    name: pyxis.enlist
  register: __pyxis_listed
  when: __pyxis_built.is_built | default(false) and not __pyxis_looked.is_controller

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __pyxis_first if __pyxis_looked.is_controller | default(false) else __pyxis_listed }}"
