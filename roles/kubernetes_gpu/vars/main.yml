---
__kubernetes_gpu_control: >-
  {{ kubernetes_gpu_control_host or groups.kubernetes_controllers | default([]) | first | default(ansible_play_hosts_all[0]) }}
