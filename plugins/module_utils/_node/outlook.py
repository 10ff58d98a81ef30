"""What a node has and could have of the driver and the toolkit, found before any change."""

from __future__ import annotations

from .._base.run import Run
from .._driver import outlook as driver
from .._packages.agreement_rules import Standing
from .._packages.package_session import session
from .._system.platform import Platform
from .._toolkit import outlook as toolkit
from .orders import Orders


def standings(platform: Platform, orders: Orders) -> dict[str, Standing]:
    """Give each part's standing, with `offered` only where the host is to agree with others on it."""
    found = {}
    with session(Run(check_mode=True), platform) as trial:
        if orders.driver and orders.driver.package_state != "absent" and (orders.agrees or orders.driver_goal.lock):
            found["driver"] = driver.standing(trial, orders.driver, orders.image_packages)
        if (settings := orders.toolkit or orders.toolkit_to_come) and (orders.agrees or orders.toolkit_goal.lock):
            found["toolkit"] = toolkit.standing(trial, settings, orders.toolkit_goal.lock)
    if not orders.agrees:
        return {}
    return {part: one._replace(offered=()) if one.choices == {one.have} else one for part, one in found.items()}
