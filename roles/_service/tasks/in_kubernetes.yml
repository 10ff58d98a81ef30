---
- name: "In Kubernetes: {{ __service_step }}"
  gpufleet.core._service:
    step: "{{ __service_step }}"
    purpose: "{{ __service_purpose }}"
    every: "{{ __service_every | default(false) | bool }}"
    kill: "{{ gpufleet_drain_kill | bool }}"
    seconds: "{{ gpufleet_drain_timeout }}"
    kubeconfig: "{{ kubernetes_gpu_kubeconfig | default('') }}"
    node_name: "{{ kubernetes_gpu_node_name | default('') }}"
    host_name: "{{ __platform.host_name }}"
  vars:
    ansible_python_interpreter: >-
      {{ hostvars[__service_control or inventory_hostname].__platform.python | default('', true)
         or hostvars[__service_control or inventory_hostname].ansible_python_interpreter | default('auto_silent') }}
  delegate_to: "{{ __service_control or inventory_hostname }}"
  check_mode: "{{ ansible_check_mode or __service_only_look | default(false) }}"
  register: __service_pods
  when: __platform_settings.in_kubernetes | bool
