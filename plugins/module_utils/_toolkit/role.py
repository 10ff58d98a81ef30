"""The nvidia_container_toolkit role's work on a node or in an image."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from .._base import data, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import needs_rules, repository_rules
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system import engine_programs, facts
from .._system.platform import Platform
from . import cdi, device_links, toml_config
from . import toolkit_rules as rules
from .settings import ToolkitSettings

_BRIGHTS = "cm-nvidia-container-toolkit"


class Outcome(NamedTuple):
    version: str | None = None
    installs: bool = False
    facts: dict[str, Any] | None = None


def _install(packages: Packages, repository: repository_rules.Repository, settings: ToolkitSettings) -> str:
    asked = packages.platform.pinned_packages.get(rules.PACKAGES[0]) or settings.version
    version = rules.kept_version(packages.installed, asked)
    complete = version and all(packages.installed.get(name) == version for name in rules.PACKAGES)
    if settings.add_repos:
        packages.tend(repository, needed=not complete)
    if not version or not complete:
        offered = {name: [offer.version for offer in packages.offers(name)] for name in rules.PACKAGES}
        try:
            version = rules.choose_version(offered, version or asked)
        except GpufleetError as error:
            raise GpufleetError(f"{error}{packages.update_notes()}") from error
        if any(packages.installed.get(name) != version for name in rules.PACKAGES):
            if earlier := rules.kept_version(packages.installed, ""):
                rules.check_upgrade(toml_config.load(rules.CONFIG_PATH), earlier, version)
            requests = [f"{name}={version}" for name in rules.PACKAGES]
            if not packages.may_install(requests):
                return rules.kept_version(packages.installed, "") or version
            packages.install(requests)
    return version


def ensure(run: Run, here: Platform, settings: ToolkitSettings) -> Outcome:
    site = repository_rules.Overrides(settings.repo_url, settings.key_url, settings.key_fingerprint)
    repository = repository_rules.toolkit(here.system, here.architecture, site)
    if here.lists_needs:
        suffix = "" if settings.version in ("", "latest") else f"={settings.version}"
        names = [name + suffix for name in rules.PACKAGES]
        run.needs.append(needs_rules.of_role(here.system, here.architecture, [repository], names))
        return Outcome()
    if sign := engine_programs.operators_toolkit():
        run.warnings.append(
            f"The GPU Operator manages the toolkit and the engine on this node, as {sign} shows, so both were left "
            "alone. If it has been uninstalled, delete that file."
        )
        return Outcome()
    # The package's own script fails on a config.toml that it cannot parse, and leaves dpkg half done.
    toml_config.load(rules.CONFIG_PATH)
    with session(run, here) as packages:
        earlier = packages.installed.get(rules.PACKAGES[0])
        if not earlier and _BRIGHTS in packages.installed:
            run.warnings.append(f"Bright's {_BRIGHTS} is installed, so no second toolkit was, and it was left alone.")
            return Outcome()
        version = _install(packages, repository, settings)
    installs = earlier != version
    if versions.parse(version) < versions.parse(rules.MINIMUM_SAFE):
        run.warnings.append(
            f"NVIDIA Container Toolkit {version} has known container escapes, fixed in {rules.MINIMUM_SAFE}. "
            "Set nvidia_container_toolkit_version to latest to upgrade it."
        )

    no_cgroups = settings.no_cgroups
    if no_cgroups is None and not engine_programs.rootless_docker_users():
        no_cgroups = False
    config = {} if no_cgroups is None else {"nvidia-container-cli": {"no-cgroups": no_cgroups}}
    config = data.merged(config, settings.settings)
    if run.check_mode and installs and config and not os.path.exists(rules.CONFIG_PATH):
        run.act(f"edit {rules.CONFIG_PATH}")  # which the package brings
    else:
        toml_config.edit(run, rules.CONFIG_PATH, config)
    gathered = facts.gather()  # the driver may have come since the play's start
    if gathered["problem"]:
        run.pending.append(f"the driver's state is {gathered['state']}: {gathered['problem']}. See dmesg.")
    device_links.ensure(run, versions.parse(version), gathered)
    if settings.cdi:
        cdi.ensure(run, versions.parse(version), gathered, start=not here.is_image)
    return Outcome(version, installs, gathered)
