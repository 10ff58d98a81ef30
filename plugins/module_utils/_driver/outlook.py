"""Finds out, on a scratch copy of the package manager's state, which driver a host has and could have."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import versions
from .._base.errors import GpufleetError
from .._packages.agreement_rules import Standing
from .._packages.packages import Packages
from . import choice_rules, image_kernels, package_rules, request_rules, role
from .choice_rules import Choice
from .installer import Installer
from .settings import DriverSettings
from .survey import Survey


def standing(trial: Packages, settings: DriverSettings, image_packages: Sequence[str]) -> Standing:
    """Refuse what the role would, and a version of the lock that the host lacks and cannot get."""
    if trial.platform.is_image and (kernels := image_kernels.requests(trial, image_packages)):
        trial.platform = trial.platform._replace(coming_kernels=image_kernels.releases(trial, kernels))
    host = Survey(trial, settings)
    try:
        return _of(host)
    except GpufleetError as error:
        if not host.goal.lock:
            raise
        pin = host.request.version or f"branch {host.request.branch}"
        raise GpufleetError(f"{host.goal.lock} asks for driver {pin}. {error}") from error


def _of(host: Survey) -> Standing:
    request, own = host.request, host.own_choice
    version, _modules = host.found_driver()
    if role.brights_package(host) or role.is_operators(host):
        return Standing()
    if not version:
        return _of_newcomer(host, role.choose(host))
    if host.platform.is_image and (successor := role.successor_in(host)):
        return _of_newcomer(host, successor)
    keeps = Standing(version[:3], version)
    if request_rules.is_off_pin(request, version):
        if host.goal.lock and host.packaged:
            _require_offer(host, version)
    elif own and host.settings.package_state == "latest" and not request.version:
        return keeps._replace(offered=_on_offer(host, own), seeks_newest=True)
    return keeps


def _of_newcomer(host: Survey, choice: Choice) -> Standing:
    if not choice.prebuilt:
        role.check_signing(host, choice, enforced=host.machine.secure_boot and not host.on_disk)
    branch, asked = str(choice.branch), host.request.version
    if not asked:
        return Standing(branch, "", _on_offer(host, choice), seeks_newest=host.settings.package_state == "latest")
    if host.goal.lock:
        _on_offer(host, choice)
    return Standing(branch, asked)


def _on_offer(host: Survey, choice: Choice) -> tuple[str, ...]:
    """List the versions that suit the request, or none where the repository comes by a package that is not there."""
    installer = Installer(host, choice)
    return tuple(installer.on_offer(host.request.version)) if installer.open_sources(needed=True) else ()


def _require_offer(host: Survey, version: str) -> None:
    """Refuse a pin that neither the host's own repositories offer, nor the one that the role would add."""
    request, own, packages = host.request, host.own_choice, host.packages
    if own and own.branch == request.branch:
        _on_offer(host, own)
        return
    choice_rules.check_fit(host.machine, request.branch or 0, request.modules)
    module = package_rules.module_package({**packages.installed, **packages.unfinished}) or ""
    # Names may have the branch in them, and from some branch on no longer do.
    names = {module.replace(f"-{version[:3]}", suffix) for suffix in (f"-{request.branch}", "")}
    offered = {versions.find(offer.version) or "" for name in names for offer in packages.offers(name)}
    if all(request_rules.is_off_pin(request, one) for one in offered if one):
        _on_offer(host, choice_rules.choose(host.platform.system, host.machine, request))
