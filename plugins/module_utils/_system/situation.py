"""What a step is told that the user does not set: the host's place in the inventory, and what this run has done."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

_MAKE_GPUS_USABLE = frozenset({"nvidia_driver", "nvidia_container_toolkit", "gpu_runtime"})


@dataclass(frozen=True)
class Progress:
    """What the earlier roles of this run have done on a host, or in check mode would have."""

    driver_version: str = ""
    next_kernel: str = ""
    can_hold: bool = False  # the package manager has what a hold needs
    installs_toolkit: bool = False
    installs_node_tool: bool = False
    changed: frozenset[str] = frozenset()  # by the roles' names
    pending: frozenset[str] = frozenset()
    cures: frozenset[str] = frozenset()  # the reboot and the restarts among what is pending

    @property
    def changes_gpu_software(self) -> bool:
        return bool(self.changed & _MAKE_GPUS_USABLE)

    @property
    def gpu_software_is_pending(self) -> bool:
        return bool(self.pending & _MAKE_GPUS_USABLE)


@dataclass(frozen=True)
class Goal:
    """What the controller adds to a role's settings about its version."""

    lock: str = ""  # the lock file's name, where the version in the settings is the lock's
    agreed: str = ""  # the run's choice, where they have none


@dataclass(frozen=True)
class Situation:
    in_slurm: bool = False  # the host is in the group slurm_nodes
    slurm_follows: bool = False  # this run can tell Slurm's controller of a change of the GPUs
    in_kubernetes: bool = False  # the host is in the group kubernetes_nodes
    manages_kubernetes: bool = False  # and gpufleet_kubernetes is true
    is_local: bool = False  # Ansible itself runs here
    lists_needs: bool = False  # the run is needs.yml
    image_pins: dict[str, Any] = field(default_factory=dict)  # from the manifest of a build that is being repeated
    driver_goal: Goal = Goal()
    toolkit_goal: Goal | None = None  # None in the clouds' bootstrap, which holds nothing
    progress: Progress = Progress()
