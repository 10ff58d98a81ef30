"""All that the rollout asks of one node, each time in one call. Nothing is changed."""

from __future__ import annotations

from typing import Any

from .._base.errors import GpufleetError
from .._drain.api import drain
from .._system.platform import Platform
from . import features, ledger, plan, state
from .settings import UpgradeSettings


def preview(platform: Platform, settings: UpgradeSettings, origin: dict[str, str], *, replans: bool) -> dict[str, Any]:
    """Give the plan's preview, with the node's work and standing. Those matter little where nothing is due."""
    found = plan.preview(platform, settings, origin, replans=replans)
    is_draining = state.is_draining()
    result = {**found._asdict(), "is_draining": is_draining, "ledger": ledger.load()}
    is_concerned = found.is_due or is_draining
    try:
        # The whole queue is asked for only by nodes whose turn is near, or that would be quadratic.
        is_near = is_concerned and (is_draining or found.has_begun or not found.work)
        result |= look(platform, every=found.reboots, asks_queue=is_near and not found.has_moved)
    except GpufleetError:
        if is_concerned:
            raise
    return result


def look(platform: Platform, *, every: bool, asks_queue: bool) -> dict[str, Any]:
    feature = features.present()
    return {
        "outlook": drain.outlook(platform.settings, platform.situation, every=every),
        "has_feature": bool(feature),
        "wanted_by": features.wanted_by() if feature and asks_queue else [],
    }
