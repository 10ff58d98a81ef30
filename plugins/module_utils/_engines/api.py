"""All that other features may import from this one."""

from . import role, runtime
from .cri import containerd, cri_client, crio, kubelet, rancher
from .docker import docker_daemon
from .docker.docker_installation import Docker
from .docker.merge_rules import field
from .request_rules import NAME, PROGRAM, RuntimeRequest

__all__ = [
    "NAME",
    "PROGRAM",
    "Docker",
    "RuntimeRequest",
    "containerd",
    "cri_client",
    "crio",
    "docker_daemon",
    "field",
    "kubelet",
    "rancher",
    "role",
    "runtime",
]
