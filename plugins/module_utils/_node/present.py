"""The versions that a node has, for lock.yml."""

from __future__ import annotations

from .._base.run import Run
from .._driver.settings import DriverSettings
from .._driver.survey import Survey
from .._packages.package_session import session
from .._system import engine_programs
from .._system.platform import Platform
from .._toolkit import toolkit_rules


def versions(platform: Platform) -> dict[str, dict[str, str]]:
    """Give those that are installed, whatever is loaded. What the GPU Operator brings is not the lock's matter."""
    is_operators = bool(engine_programs.operators_toolkit())
    with session(Run(check_mode=True), platform) as packages:
        host = Survey(packages, DriverSettings())
        driver = host.packaged if is_operators else host.found_driver()[0]
        toolkit = None if is_operators else toolkit_rules.kept_version(packages.installed, "")
    # Without the package's revision, which differs between apt and dnf.
    found = {"driver": driver, "toolkit": toolkit and toolkit.rsplit("-", 1)[0]}
    return {"versions": {part: version for part, version in found.items() if version}}
