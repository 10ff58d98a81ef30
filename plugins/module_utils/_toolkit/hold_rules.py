"""The toolkit's packages, as a family that can be held. Its version is one such as 1.20.2, with no revision."""

from __future__ import annotations

from .._base import versions
from .._packages.family_rules import Family, Installed
from .toolkit_rules import PACKAGES

_PIN_HEADING = "# Written by gpufleet. The inventory pins the toolkit, so it stays whatever upgrades are run.\n"


def _of_version(installed: Installed, version: str) -> list[str]:
    return sorted(name for name in PACKAGES if versions.find(installed.get(name, "")) == version)


TOOLKIT_FAMILY = Family(
    name=PACKAGES[0],
    title="NVIDIA Container Toolkit",
    noun="Toolkit",
    pin_heading=_PIN_HEADING,
    globs=PACKAGES,
    members=_of_version,
    is_core=PACKAGES.__contains__,
    leader=lambda installed: None,  # only NVIDIA builds all four
    companions=lambda installed: [],
    companions_warning="",
)
