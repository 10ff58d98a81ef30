"""Reads what the kernel's log says about NVIDIA's module, since it was last loaded."""

from __future__ import annotations

import re
from typing import Any

_LOADING = "Nvlink Core is being initialized"  # the module's first words
_ADDRESS = r"([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})"
_XID = re.compile(rf"NVRM: Xid \(PCI:{_ADDRESS}[.0-9]*\): (\d{{1,4}})\b.*")
# The second form runs over three lines.
_LOST = re.compile(
    rf"NVRM: (?:GPU |Xid \(PCI:){_ADDRESS}.*(?:fallen off the bus|RmInitAdapter failed).*"
    rf"|NVRM: The NVIDIA GPU {_ADDRESS}.*(?:\n.*){{0,2}}fallen off the bus.*"
)
_REJECTED = re.compile(
    r"Loading of (?:unsigned module|module with).* is rejected|unsigned module loading is restricted"
)


def parse(text: str) -> dict[str, Any]:
    """Find the faults. GPUs are named by their address without the function, as Xid lines have it."""
    recent = text.rpartition(_LOADING)[2]
    xids: dict[str, dict[str, str]] = {}
    for match in _XID.finditer(recent):
        xids.setdefault(match[1], {})[match[2]] = match[0]
    return {
        "xids": xids,
        "lost": {match[1] or match[2]: " ".join(match[0].split()) for match in _LOST.finditer(recent)},
        "rejected": list(dict.fromkeys(_REJECTED.findall(recent))),  # of any module, since the kernel names none
    }
