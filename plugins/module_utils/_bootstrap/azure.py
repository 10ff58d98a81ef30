"""What Azure's agent says of the driver extension."""

from __future__ import annotations

import glob
import re

from .._base import files

_HANDLERS = "/var/lib/waagent/Microsoft.HpcCompute.NvidiaGpuDriverLinux-*"


def extension_has_arrived() -> bool:
    return bool(glob.glob(_HANDLERS))


def extension_has_ended() -> bool:
    """Say whether it has ended, well or not: the doctor judges the driver."""
    newest = max(glob.glob(f"{_HANDLERS}/status/*.status"), key=files.changed_at, default="")
    outcome = re.search(r'"status"\s*:\s*"(\w+)"', files.peek(newest))
    return bool(outcome and outcome[1].lower() != "transitioning")
