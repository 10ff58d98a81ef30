---
# `make docs` writes this from KubernetesSettings.
argument_specs:
  main:
    short_description: Let an existing Kubernetes cluster schedule GPUs
    description:
      - Sets up the nodes' runtime, deploys the device plugin, and waits until the GPUs are allocatable.
    author: The gpufleet project
    options:
      kubernetes_gpu_control_host:
        description: The inventory's name for a host with kubectl and an administrator's kubeconfig. Empty means
          the first of kubernetes_controllers, or else the play's first host.
        type: str
        default: ''
      kubernetes_gpu_kubeconfig:
        description: The kubeconfig's path on the control host. Empty finds kubeadm's, k3s's, RKE2's or root's.
        type: str
        default: ''
      kubernetes_gpu_node_name:
        description: This node's name in the cluster. Empty finds it by the host's name.
        type: str
        default: ''
      kubernetes_gpu_plugin_image:
        description: NVIDIA's device plugin.
        type: str
        default: nvcr.io/nvidia/k8s-device-plugin:v0.20.0
      kubernetes_gpu_time_slices:
        description: How many pods may share a whole GPU. They are not kept apart in memory or in faults.
        type: int
        default: 1
      kubernetes_gpu_mig_strategy:
        description: How MIG instances are offered.
        type: str
        default: none
        choices:
          - none
          - single
          - mixed
      kubernetes_gpu_isolate:
        description: Keep GPUs from pods that ask for none, whatever their image's NVIDIA_VISIBLE_DEVICES says.
        type: bool
        default: true
      kubernetes_gpu_swap_off:
        description: Turn swap off, unless the kubelet is set to allow it.
        type: bool
        default: true
      kubernetes_gpu_timeout:
        description: Seconds to wait until the GPUs are allocatable.
        type: int
        default: 300
