"""The variables gpu_upgrade_*."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.settings import Settings, option


@dataclass(frozen=True)
class UpgradeSettings(Settings):
    """Preview an upgrade of the driver and the toolkit, and download its packages.

    playbooks/upgrade.yml runs it, and then moves the nodes.
    """

    ROLE = "gpu_upgrade"
    PREFIX = "gpu_upgrade_"

    driver: str = option("latest", "latest of the node's branch, a branch, a version, or keep.")
    toolkit: str = option("keep", "latest, a version, or keep.")
    reboot: bool = option(
        False, "Reboot, in place of reloading the module. A node whose next boot starts another kernel is then due too."
    )
    cancel: bool = option(False, "Call off the upgrades that earlier runs have begun, and begin none.")
    batch: int = option(1, "How many nodes are out of service at once, after the canary.")
    timeout: int = option(600, "Seconds for which a node may fail the doctor before it goes back.")
