"""The nvidia_container_toolkit role's work on a node or in an image."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._base import data, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import needs_rules, repository_rules
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system import engine_programs, facts, platform
from . import cdi, device_links, toml_config
from . import toolkit_rules as rules

_BRIGHTS = "cm-nvidia-container-toolkit"


def _install(packages: Packages, repository: repository_rules.Repository, options: Mapping[str, Any]) -> str:
    asked = packages.platform.pinned_packages.get(rules.PACKAGES[0]) or options["version"]
    version = rules.kept_version(packages.installed, asked)
    complete = version and all(packages.installed.get(name) == version for name in rules.PACKAGES)
    if options["add_repos"]:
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


def ensure(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    here = platform.enter(options["platform"])
    repository = repository_rules.toolkit(here.system, here.architecture, repository_rules.overrides(options))
    if here.lists_needs:
        suffix = "" if options["version"] in ("", "latest") else f"={options['version']}"
        names = [name + suffix for name in rules.PACKAGES]
        return {"needs": needs_rules.of_role(here.system, here.architecture, [repository], names)}
    if sign := engine_programs.operators_toolkit():
        run.warnings.append(
            f"The GPU Operator manages the toolkit and the engine on this node, as {sign} shows, so both were left "
            "alone. If it has been uninstalled, delete that file."
        )
        return {"version": None, "installs": False}
    # The package's own script fails on a config.toml that it cannot parse, and leaves dpkg half done.
    toml_config.load(rules.CONFIG_PATH)
    with session(run, here) as packages:
        earlier = packages.installed.get(rules.PACKAGES[0])
        if not earlier and _BRIGHTS in packages.installed:
            run.warnings.append(f"Bright's {_BRIGHTS} is installed, so no second toolkit was, and it was left alone.")
            return {"version": None, "installs": False}
        version = _install(packages, repository, options)
    installs = earlier != version
    if versions.parse(version) < versions.parse(rules.MINIMUM_SAFE):
        run.warnings.append(
            f"NVIDIA Container Toolkit {version} has known container escapes, fixed in {rules.MINIMUM_SAFE}. "
            "Set nvidia_container_toolkit_version to latest to upgrade it."
        )

    no_cgroups = options["no_cgroups"]
    if no_cgroups is None and not engine_programs.rootless_docker_users():
        no_cgroups = False
    settings = {} if no_cgroups is None else {"nvidia-container-cli": {"no-cgroups": no_cgroups}}
    settings = data.merged(settings, options["settings"])
    if run.check_mode and installs and settings and not os.path.exists(rules.CONFIG_PATH):
        run.act(f"edit {rules.CONFIG_PATH}")  # which the package brings
    else:
        toml_config.edit(run, rules.CONFIG_PATH, settings)
    gathered = facts.gather()  # the driver may have come since the play's start
    if gathered["problem"]:
        run.pending.append(f"the driver's state is {gathered['state']}: {gathered['problem']}. See dmesg.")
    device_links.ensure(run, versions.parse(version), gathered)
    if options["cdi"]:
        cdi.ensure(run, versions.parse(version), gathered, start=not here.is_image)
    return {"version": version, "installs": installs, "ansible_facts": {"gpufleet": gathered}}
