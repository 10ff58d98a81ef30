---
# `make docs` writes this from KubernetesSettings.
kubernetes_gpu_control_host: ''
kubernetes_gpu_kubeconfig: ''
kubernetes_gpu_node_name: ''
kubernetes_gpu_plugin_image: nvcr.io/nvidia/k8s-device-plugin:v0.20.0
kubernetes_gpu_time_slices: 1
kubernetes_gpu_mig_strategy: none
kubernetes_gpu_isolate: true
kubernetes_gpu_swap_off: true
kubernetes_gpu_timeout: 300
