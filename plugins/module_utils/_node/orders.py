"""What the controller asks of a node in its one step."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._driver.settings import DriverSettings
from .._engines.settings import EngineSettings
from .._gpu_config.settings import GpuConfigSettings
from .._health.settings import HealthSettings
from .._slurm.cluster.member_rules import Member, Supplies
from .._toolkit.settings import ToolkitSettings

ROLES = ("nvidia_driver", "nvidia_container_toolkit", "gpu_runtime", "gpu_config", "gpu_health")


@dataclass(frozen=True)
class Orders:
    """A role is done if its settings are there."""

    driver: DriverSettings | None = None
    toolkit: ToolkitSettings | None = None
    engines: EngineSettings | None = None
    gpu_config: GpuConfigSettings | None = None  # with its queries answered and its file read
    health: HealthSettings | None = None
    gathers_facts: bool = False
    asks_doctor: bool = False
    image_packages: list[str] = field(default_factory=list)  # any kernels among them come before the driver
    doctor_ignores: list[str] = field(default_factory=list)
    has_rebooted: bool = False
    slurm_member: Member | None = None  # with these two, the host is described for Slurm's plan
    slurm_supplies: Supplies | None = None
