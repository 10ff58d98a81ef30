---
__service_control: >-  # noqa: var-naming[no-role-prefix]
  {{ kubernetes_gpu_control_host | default('', true)
     or groups.kubernetes_controllers | default([]) | first | default(groups.kubernetes_nodes | default(['']) | first) }}
