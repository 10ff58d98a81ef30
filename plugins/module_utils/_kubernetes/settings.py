"""The variables kubernetes_gpu_*."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.settings import Settings, option


@dataclass(frozen=True)
class KubernetesSettings(Settings):
    """Let an existing Kubernetes cluster schedule GPUs.

    Sets up the nodes' runtime, deploys the device plugin, and waits until the GPUs are allocatable.
    """

    ROLE = "kubernetes_gpu"
    PREFIX = "kubernetes_gpu_"

    control_host: str = option(
        "",
        "The inventory's name for a host with kubectl and an administrator's kubeconfig. Empty means the first of "
        "kubernetes_controllers, or else the play's first host.",
    )
    kubeconfig: str = option(
        "", "The kubeconfig's path on the control host. Empty finds kubeadm's, k3s's, RKE2's or root's."
    )
    node_name: str = option("", "This node's name in the cluster. Empty finds it by the host's name.")
    plugin_image: str = option("nvcr.io/nvidia/k8s-device-plugin:v0.20.0", "NVIDIA's device plugin.")
    time_slices: int = option(1, "How many pods may share a whole GPU. They are not kept apart in memory or in faults.")
    mig_strategy: str = option("none", "How MIG instances are offered.", choices=("none", "single", "mixed"))
    isolate: bool = option(
        True, "Keep GPUs from pods that ask for none, whatever their image's NVIDIA_VISIBLE_DEVICES says."
    )
    swap_off: bool = option(True, "Turn swap off, unless the kubelet is set to allow it.")
    timeout: int = option(300, "Seconds to wait until the GPUs are allocatable.")
