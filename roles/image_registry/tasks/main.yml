---
- name: Require a registry
  ansible.builtin.assert:
    that: image_registry_certificate != '' or __image_registry_host in groups.all
    fail_msg: Put the registry's host into the group image_registries, or set image_registry_host.
    quiet: true

- name: Serve
  ansible.builtin.import_tasks: serve.yml
  when: inventory_hostname == __image_registry_host

- name: Ask a registry that is outside the play  # noqa: run-once[task]
  gpufleet.core._registry:
    step: describe
  delegate_to: "{{ __image_registry_host or inventory_hostname }}"
  run_once: true
  register: __image_registry_described
  when: image_registry_certificate == '' and __image_registry_host not in ansible_play_batch

- name: Report  # noqa: run-once[task]
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __image_registry_described }}"
  run_once: true

- name: Trust the registry
  gpufleet.core._registry:
    step: trust
    address: "{{ image_registry_address or __image_registry_found.address }}"
    certificate: "{{ image_registry_certificate or __image_registry_found.certificate }}"
  vars:
    __image_registry_found: >-
      {{ __image_registry_described if __image_registry_described.address is defined
         else hostvars[__image_registry_host].__image_registry_served }}
  register: __image_registry_result
  when:
    - __platform.python | default('unknown') != ''
    - not __image_registry_described.is_unreachable | default(false)

- name: Report
  ansible.builtin.import_tasks: ../../_platform/tasks/report.yml
  vars:
    __platform_result: "{{ __image_registry_result }}"
