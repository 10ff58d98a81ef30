"""Does the nvidia_container_toolkit role's work on a node or in an image."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from .._base import data, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import needs_rules
from .._packages.package_session import session
from .._packages.packages import Packages
from .._packages.repository_rules import Overrides, Repository
from .._system import engine_programs, facts
from .._system.fact_types import Facts
from .._system.platform import Platform
from .._system.situation import Goal
from . import cdi, device_links, toml_config, toolkit_rules
from .settings import ToolkitSettings
from .toolkit_rules import CONFIG_PATH, MINIMUM_SAFE, PACKAGES

_BRIGHTS = "cm-nvidia-container-toolkit"


class Outcome(NamedTuple):
    version: str | None = None
    installs: bool = False
    facts: Facts | None = None


def ensure(run: Run, platform: Platform, settings: ToolkitSettings) -> Outcome:
    if platform.lists_needs:
        repository = repository_of(platform, settings)
        suffix = "" if settings.version in ("", "latest") else f"={settings.version}"
        names = [name + suffix for name in PACKAGES]
        run.needs.append(needs_rules.of_role(platform.system, platform.architecture, [repository], names))
        return Outcome()
    if sign := engine_programs.operators_toolkit():
        run.warnings.append(
            f"The GPU Operator manages the toolkit and the engine on this node, as {sign} shows, so both were left "
            "alone. If it has been uninstalled, delete that file."
        )
        return Outcome()
    # The package's own script fails on a config.toml that it cannot parse, and leaves dpkg half done.
    toml_config.load(CONFIG_PATH)
    with session(run, platform) as packages:
        earlier = packages.installed.get(PACKAGES[0])
        if is_brights(packages):
            run.warnings.append(
                f"Bright's {_BRIGHTS} is installed. It was left alone, and no second toolkit was installed."
            )
            return Outcome()
        if goal := platform.situation.toolkit_goal:
            version = _install_and_hold(packages, settings, goal)
        else:
            version = _install(packages, settings)
    installs = earlier != version
    if versions.parse(version) < versions.parse(MINIMUM_SAFE):
        run.warnings.append(
            f"NVIDIA Container Toolkit {version} has known container escapes, fixed in {MINIMUM_SAFE}. "
            "Set nvidia_container_toolkit_version to latest to upgrade it."
        )
    _configure(run, settings, installs=installs)
    gathered = facts.gather()  # the driver may have come since the play's start
    if gathered["problem"]:
        run.pending.append(
            f"setting up every GPU for containers, since the driver's state is {gathered['state']}: "
            f"{gathered['problem']}. See dmesg, and run again once the GPUs answer."
        )
    device_links.ensure(run, versions.parse(version), gathered)
    if settings.cdi:
        cdi.ensure(run, versions.parse(version), gathered, start=not platform.is_image)
    elif run.prunes is not None:
        from . import leftovers  # late, since the clouds' bootstrap does without

        leftovers.of_cdi(run)
    return Outcome(version, installs, gathered)


def repository_of(platform: Platform, settings: ToolkitSettings) -> Repository:
    site = Overrides(settings.repo_url, settings.key_url, settings.key_fingerprint)
    return toolkit_rules.repository(platform.system, platform.architecture, site)


def is_brights(packages: Packages) -> bool:
    return PACKAGES[0] not in packages.installed and _BRIGHTS in packages.installed


def _install_and_hold(packages: Packages, settings: ToolkitSettings, goal: Goal) -> str:
    from . import hold  # late, since the clouds' bootstrap has no room for it

    is_pinned = settings.version not in ("", "latest")
    have = toolkit_rules.kept_version(packages.installed, "")
    is_behind = have and not toolkit_rules.kept_version(packages.installed, settings.version)
    if is_behind and goal.lock and not packages.platform.is_image:
        move = f"moving the toolkit from {have} to {settings.version}"
        packages.run.pending.append(f"{move}, as {goal.lock} asks. Run upgrade.yml.")
        settings = replace(settings, version="")
    packages.look_past_hold(hold.TOOLKIT_FAMILY)
    version = _install(packages, replace(settings, version=goal.agreed or settings.version))
    hold.ensure(packages, version if is_pinned and settings.hold else None)
    return version


def _install(packages: Packages, settings: ToolkitSettings) -> str:
    """Bring the four packages to one version, and give it."""
    asked = packages.platform.pinned_packages.get(PACKAGES[0]) or settings.version
    kept = toolkit_rules.kept_version(packages.installed, asked)
    is_complete = kept is not None and all(packages.has(f"{name}={kept}") for name in PACKAGES)
    if settings.add_repos:
        packages.ensure_repository(repository_of(packages.platform, settings), needed=not is_complete)
    if kept and is_complete:
        return kept
    offered = {name: packages.offered_versions(name) for name in PACKAGES}
    try:
        version = toolkit_rules.choose_version(offered, kept or asked)
    except GpufleetError as error:
        raise GpufleetError(f"{error}{packages.update_notes()}") from error
    requests = [f"{name}={version}" for name in PACKAGES]
    if all(map(packages.has, requests)):
        return version
    if earlier := toolkit_rules.kept_version(packages.installed, ""):
        toolkit_rules.check_upgrade(toml_config.load(CONFIG_PATH), earlier, version)
    if not packages.may_install(requests):
        return earlier or version
    packages.run.digest.headlines.append(f"install toolkit {version}")
    packages.install(requests)
    return version


def _configure(run: Run, settings: ToolkitSettings, *, installs: bool) -> None:
    no_cgroups = settings.no_cgroups
    if no_cgroups is None and not engine_programs.rootless_docker_users():
        no_cgroups = False
    config = {} if no_cgroups is None else {"nvidia-container-cli": {"no-cgroups": no_cgroups}}
    config = data.merged(config, settings.settings)
    if run.check_mode and installs and config and not os.path.exists(CONFIG_PATH):
        run.act(f"edit {CONFIG_PATH}")  # which the package brings
    else:
        toml_config.edit(run, CONFIG_PATH, config, is_all=True)
