"""The variables gpu_runtime_*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.settings import Settings, automatic, option


@dataclass(frozen=True)
class EngineSettings(Settings):
    """Give the container engines access to the GPUs.

    Merges the nvidia runtime and CDI into each engine's configuration. A restart that would stop containers is left
    pending.
    """

    ROLE = "gpu_runtime"
    PREFIX = "gpu_runtime_"

    install_docker: bool = option(
        False, "Whether to install Docker where there is none. The RHEL family gets docker-ce, and others their own."
    )
    default: bool | None = automatic(
        "Whether nvidia is the default runtime: true, false or auto. auto makes it so, unless the site has chosen "
        "another or the host is in slurm_nodes."
    )
    cdi: bool | None = automatic(
        "Whether CDI is on in the engine: true, false or auto. auto turns it on, unless the site has turned it off."
    )
    docker_shm_size: str = option("", "Docker's default size of /dev/shm, such as 1G. Empty leaves it.")
    docker_ulimits: dict[str, Any] = option(
        {}, "Default ulimits by name, each both soft and hard. For training, memlock -1 and stack 67108864 are usual."
    )
    docker_cgroup_driver: str = option(
        "", "Docker's cgroup driver. Empty leaves it.", choices=("", "cgroupfs", "systemd")
    )
    docker_settings: dict[str, Any] = option(
        {}, "Further settings for daemon.json, merged as docker_daemon_config merges them."
    )
    site_networks: list[str] = option(
        [],
        "Networks of the site that the node's routes do not show. A bip or address pool in "
        "gpu_runtime_docker_settings that overlaps one, or a route, is refused.",
    )
    state: str = option(
        "present", "absent takes the nvidia runtime out of the engines again.", choices=("present", "absent")
    )
    engines: list[str] = option(
        [],
        "The engines to configure where they are installed. Empty means all, except a containerd that stands "
        "beside another engine and serves no kubelet.",
        choices=("docker", "docker_snap", "containerd", "crio", "podman", "k3s", "rke2"),
    )
    enable_cri: bool = option(False, "Whether to turn containerd's CRI plugin on where it is disabled.")
    rootless_users: list[str] = option([], "The users whose rootless Docker to configure.")
    docker_add_repos: bool = option(
        True, "Whether to add Docker's repository on the RHEL family, where Docker is to be installed."
    )
    docker_repo_url: str = option("", "A mirror of https://download.docker.com/linux/rhel.")
    docker_key_url: str = option(
        "",
        "The signing key's address, if it is not where the vendor's layout has it. A file:// address names a file "
        "on the node.",
    )
    docker_key_fingerprint: str = option("", "The signing key's fingerprint, for a mirror that signs with its own key.")
