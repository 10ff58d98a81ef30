---
- name: Check the request, and unpack the image
  gpufleet.core._step:
    name: bright.prepare
  register: __bright

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __bright }}"

- name: Serve a registry
  ansible.builtin.include_role:
    name: gpufleet.core.image_registry
  vars:
    image_registry_host: "{{ inventory_hostname }}"
  when: bright_registry == 'own'

- name: Build the image
  vars:
    ansible_connection: gpufleet.core.chroot
    ansible_become: false
    gpufleet_image_root: "{{ __bright.image.root }}"
    gpufleet_image_kernel: "{{ __bright.image.kernel }}"
    gpufleet_image_launcher: "{{ __bright.launcher }}"
    gpufleet_image_launcher_python: "{{ __bright.python }}"
    gpu_runtime_default: "{{ __bright.default_runtime }}"
  when: not __bright.image.is_too_old
  block:
    - name: Find or install its Python
      ansible.builtin.include_role:
        name: gpufleet.core._platform

    - name: Add Bright's packages to it
      gpufleet.core._step:
        name: bright.add_packages
        packages: "{{ __bright.packages }}"
      register: __bright_packages

    - name: Run the roles in it, as image.yml does
      ansible.builtin.include_role:
        name: gpufleet.core._image

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __bright_packages }}"

- name: Configure Bright, and last of all assign the nodes
  gpufleet.core._step:
    name: bright.configure
    unpacked: "{{ __bright.image }}"
    addresses: "{{ __bright.addresses }}"
  register: __bright_result

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __bright_result }}"
