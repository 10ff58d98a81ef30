---
- name: Let no more work in
  ansible.builtin.import_tasks: drain.yml

- name: Wait for its pods to end
  ansible.builtin.import_tasks: in_kubernetes.yml
  vars:
    __service_step: wait_for_pods

- name: Wait for its jobs and containers to end
  gpufleet.core._service:
    step: wait
    purpose: "{{ __service_purpose }}"
    every: "{{ __service_every | default(false) | bool }}"
    kill: "{{ gpufleet_drain_kill | bool }}"
    seconds: "{{ gpufleet_drain_timeout }}"
    platform: "{{ __platform_settings }}"
  vars:
    ansible_python_interpreter: "{{ __platform.python }}"
