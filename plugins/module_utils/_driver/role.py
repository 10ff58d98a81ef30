"""Does the nvidia_driver role's work on a node or in an image: installs a driver, adopts one, or removes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from .._base import commands, versions
from .._base.config_file import remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import needs_rules
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system import boot_loader, engine_programs, kernel, systemd
from .._system.platform import Platform
from . import activation, boot, choice_rules, grace, package_rules, request_rules, secure_boot
from .choice_rules import Choice
from .installer import Installer, header_requests, install_packages, require_module
from .package_rules import DRIVER_FAMILY
from .settings import DriverSettings
from .survey import CHOICE_PATH, Survey, note_choice

_IMEX_NODES = "/etc/nvidia-imex/nodes_config.cfg"


class Outcome(NamedTuple):
    version: str | None
    adopted: bool = False
    reboot: bool = False
    next_kernel: str = ""
    can_hold: bool = False


def ensure(
    run: Run,
    platform: Platform,
    settings: DriverSettings,
    image_packages: Sequence[str],
    *,
    has_rebooted: bool,
    with_kernel: Callable[[Packages], None] | None = None,
    has_imex_nodes: bool = False,
) -> Outcome:
    """`with_kernel` is called once an image has its kernel, and before the driver is built for that."""
    with session(run, platform) as packages:
        if platform.is_image and not platform.lists_needs and settings.package_state != "absent":
            outcome = _in_image(packages, settings, image_packages, with_kernel, has_imex_nodes=has_imex_nodes)
            return outcome._replace(can_hold=_can_hold(packages))
        host = Survey(packages, settings, has_rebooted=has_rebooted, has_imex_nodes=has_imex_nodes)
        expected = platform.situation.progress.next_kernel
        if has_rebooted and expected != host.machine.kernel:
            run.warnings.append(
                f"The node has booted kernel {host.machine.kernel}, where {expected} was expected. "
                "Check its boot loader."
            )
        if path := boot_loader.held_kernel_file():
            run.pending.append(
                f"moving to a newer kernel, since an upgrade has gone back from one. {path} makes the node boot the "
                "last kernel that worked. To end that, run upgrade.yml with another kernel, or delete gpufleet's "
                "block in that file."
            )
        return _settle(host)._replace(next_kernel=host.machine.kernels[-1], can_hold=_can_hold(packages))


def _can_hold(packages: Packages) -> bool:
    return all(map(packages.has, packages.hold_needs))


def _in_image(
    packages: Packages,
    settings: DriverSettings,
    image_packages: Sequence[str],
    with_kernel: Callable[[Packages], None] | None,
    *,
    has_imex_nodes: bool,
) -> Outcome:
    """Change the kernel and the driver too, since nothing runs there. The old driver goes first: it may not compile."""
    from . import image_kernels  # late, since a node compiles what it imports

    if pinned := packages.platform.pins.get("driver"):
        modules = pinned.get("modules") or "auto"
        settings = replace(settings, package_version=pinned["version"], modules=modules, package_state="present")
    with session(Run(check_mode=True), packages.platform) as trial:  # so that a refusal leaves the image as it was
        if kernels := image_kernels.requests(trial, image_packages):
            packages.platform = packages.platform._replace(coming_kernels=image_kernels.releases(trial, kernels))
    successor, version = _make_way(Survey(packages, settings))
    if kernels:
        packages.install(kernels, brings_kernel=True)
    if with_kernel:
        with_kernel(packages)
    image = Survey(packages, settings, has_imex_nodes=has_imex_nodes)
    if successor and image.run.check_mode:  # the package manager cannot work it out while the old one is there
        image.run.act(f"install driver {version}, with its {successor.modules} modules")
        return Outcome(version, next_kernel=image.machine.kernel)
    return _settle(image, successor)._replace(next_kernel=image.machine.kernel)


def _make_way(image: Survey) -> tuple[Choice | None, str | None]:
    """Remove an image's driver once the one that is asked for is known to be on offer, and give that one."""
    from .removal import remove_driver  # late, since a node compiles what it imports

    if not (choice := successor_in(image)):
        return None, None
    installer = Installer(image, choice)
    installer.open_sources(needed=True)
    version = installer.newest(image.request.version or image.goal.agreed or None)
    if not choice.prebuilt:
        check_signing(image, choice, enforced=image.machine.secure_boot)
        header_requests(image.run, image.packages, image.machine)  # refuses a kernel whose headers are not on offer
    remove_driver(image.run, image.packages, image.packaged)
    return choice, version


def successor_in(image: Survey) -> Choice | None:
    """Choose the driver that takes the place of an image's, if another is asked for."""
    own = image.own_choice
    built = filter(None, map(kernel.nvidia_module, kernel.installed()))
    modules = own.modules if own else next((module.modules for module in built), None)
    source = own.source if own else None
    if not image.packaged or not request_rules.is_another(image.request, image.packaged, modules, source):
        return None
    request = image.request._replace(branch=image.request.branch or versions.parse(image.packaged)[0])
    return choice_rules.choose(image.platform.system, image.machine, request)


def _settle(host: Survey, chosen: Choice | None = None) -> Outcome:
    """Decide whose driver the host is to have, and see to it."""
    lists_needs = host.platform.lists_needs
    version, modules = host.found_driver()
    if host.settings.package_state == "absent":
        return _list_needs(host) if lists_needs else _remove(host, version)
    if package := brights_package(host):
        return _leave_to_bright(host, package)
    if version:
        _leave_move_to_upgrade(host, version)
        _check_present(host, version, modules)
    if version and not host.own_choice:
        return _list_needs(host) if lists_needs else _adopt(host, version)
    if not (version or lists_needs) and is_operators(host):
        host.run.warnings.append(
            "The GPU Operator manages this node, so no driver was installed. To get one, set nvidia_driver_source."
        )
        return Outcome(None)
    installer = Installer(host, host.own_choice or chosen or choose(host))
    return _list_needs(host, installer) if lists_needs else _provide(host, installer)


def brights_package(host: Survey) -> str | None:
    return None if host.packaged or host.loaded else package_rules.bright_package(host.packages.installed)


def is_operators(host: Survey) -> bool:
    """Say whether the driver is left to the GPU Operator, whose own comes and goes with a pod."""
    return not host.packaged and host.request.source == "auto" and bool(engine_programs.operators_toolkit())


def _leave_to_bright(host: Survey, package: str) -> Outcome:
    version = versions.find(host.packages.installed[package])
    if version and request_rules.is_another(host.request, version, None, None):
        asked = f"in {host.goal.lock}" if host.goal.lock else "asked for"
        raise GpufleetError(
            f"Bright's {package} brings driver {version}, not the one {asked}. Remove that package first, or ask for "
            f"driver {version}."
        )
    host.run.warnings.append(f"Bright's {package} brings the driver, so no other was installed.")
    return _list_needs(host) if host.platform.lists_needs else Outcome(version, adopted=True)


def _leave_move_to_upgrade(host: Survey, version: str) -> None:
    """Keep a live node's driver that is off its pin, and say so. The role's own may yet move within its branch."""
    request, own = host.request, host.own_choice
    if host.platform.is_image or not request_rules.is_off_pin(request, version):
        return
    if (own and request.branch == own.branch) or not (host.packaged or host.goal.lock):
        return
    if host.packaged:
        choice_rules.check_fit(host.machine, request.branch or 0, request.modules)
        host.run.pending.append(f"{_move_to_pin(host, version)}. Run upgrade.yml.")
    elif not is_operators(host):
        host.run.pending.append(
            f"{_move_to_pin(host, version)}. No package owns the installed driver, so replace it with its own "
            "installer."
        )
    host.keep_version()


def _move_to_pin(host: Survey, version: str) -> str:
    pin, variable = request_rules.pin(host.settings, host.platform.system.family)
    goal = pin if "." in pin else f"branch {pin}"
    return f"moving the driver from {version} to {goal}, as {host.goal.lock or variable} asks"


def _check_present(host: Survey, version: str, modules: str | None) -> None:
    """Refuse a driver that is not the one asked for, or does not serve the GPUs."""
    request, own = host.request, host.own_choice
    branch = versions.parse(version)[0]
    if request.branch not in (None, branch) or request.modules not in ("auto", modules):
        choice_rules.check_fit(host.machine, request.branch or branch, request.modules)  # before removal is advised
    request_rules.check_kept(request, version, modules, own.source if own else None)
    try:
        if not host.loaded:
            choice_rules.check_fit(host.machine, branch, modules)
    except GpufleetError as error:
        remedy = "First remove the installed driver, with nvidia_driver_package_state: absent."
        raise GpufleetError(f"Driver {version} is installed, and does not suit the GPUs. {error} {remedy}") from error


def choose(host: Survey) -> Choice:
    request, packages = host.request, host.packages
    if host.platform.system.has_streams and (stream := packages.enabled_stream(DRIVER_FAMILY)):
        request = request_rules.with_stream(request, stream)
    # Other software may have brought Canonical's libraries, which work only with Canonical's module.
    library = package_rules.left_by_libraries(packages.installed)
    if library and request.source != "nvidia" and packages.came_from_distribution(library):
        branch = versions.parse(packages.installed[library])[0]
        if request.branch not in (None, branch):
            raise GpufleetError(
                f"This host has Canonical's libraries of branch {branch}, which do not work with {request.branch}. "
                f"Leave nvidia_driver_branch unset, or first remove {library} and what needs it."
            )
        request = request._replace(source="distribution", branch=branch)
    return choice_rules.choose(host.platform.system, host.machine, request)


def _provide(host: Survey, installer: Installer) -> Outcome:
    """Install the role's own driver, complete it, or move it within its branch."""
    run, packages, settings = host.run, host.packages, host.settings
    version = host.packaged
    seeks_newest = settings.package_state == "latest" and host.goal.agreed != version
    may_move = seeks_newest or host.request.version not in (None, version)
    is_incomplete = bool(installer.missing or packages.unfinished or host.lacks_a_module())
    needed = is_incomplete or may_move
    if needed and not installer.choice.prebuilt:
        check_signing(host, installer.choice, enforced=host.machine.secure_boot and not host.on_disk)
    if not installer.open_sources(needed=needed):
        return Outcome(version)
    if not version or may_move:
        version = _version_to_have(host, installer)
    requests = installer.requests(version, host.packaged or _libraries_version(packages)) if needed else []
    installs = bool(requests) and (is_incomplete or version != host.packaged)
    if installs and not packages.may_install(requests):
        return Outcome(host.packaged)

    note_choice(run, installer.choice)
    if settings.signing_key:
        secure_boot.use_key(run, settings.signing_key, settings.signing_certificate)
    boot.block_rivals(run)
    option_files = boot.write_module_options(run, settings)
    _serve_grace(host, version, is_own=True)
    if installs:
        run.digest.headlines.append(f"install driver {version}")
        with packages.leaving_initramfs():
            install_packages(packages, requests)
    packages.hold(DRIVER_FAMILY, version if settings.hold else None)
    require_module(run, packages, host.machine, version, just_installed=installs)
    if installs and version != host.packaged:
        _rebuild_dependents(host)
    driver = activation.Driver(version, installer.choice, installs=installs)
    return Outcome(version, reboot=activation.bring_up(host, driver, _own_services(host), option_files))


def _rebuild_dependents(host: Survey) -> None:
    from . import dependents  # late, since a node compiles what it imports

    with nullcontext() if host.run.check_mode else host.packages.keeping_no_secrets():
        failures = dependents.rebuild(host.run, host.machine.kernels)
    for (module, release), said in failures.items():
        host.run.pending.append(f"rebuilding {module}. {dependents.not_built(module, release, said)}")


def _own_services(host: Survey) -> list[str]:
    services = [boot.PERSISTENCE] if host.settings.persistence_mode_on else []
    if host.machine.fabric:
        services.append(boot.FABRIC_MANAGER)
    if host.imex and (host.has_imex_nodes or os.path.exists(_IMEX_NODES)):
        services.append(boot.IMEX)
    elif host.imex:
        host.run.pending.append(
            f"starting IMEX, which needs {_IMEX_NODES} to list the nodes of the NVLink domain. Write that file, or "
            "set gpufleet_fabric and gpu_fabric_imex_group to have it written."
        )
    return services


def check_signing(host: Survey, choice: Choice, *, enforced: bool) -> None:
    key, certificate = host.settings.signing_key, host.settings.signing_certificate
    secure_boot.check(host.platform, choice.source, key, certificate, enforced=enforced)


def _serve_grace(host: Survey, version: str, *, is_own: bool) -> None:
    if host.machine.has_grace:
        needed = grace.needs(imex=host.imex, is_image=host.platform.is_image)
        grace.ensure(host.run, needed, version, host.settings.module_params, is_own=is_own)


def _libraries_version(packages: Packages) -> str | None:
    name = package_rules.left_by_libraries(packages.installed)
    return versions.find(packages.installed[name]) if name else None


def _version_to_have(host: Survey, installer: Installer) -> str:
    """Move only on an idle node that may reboot, since libraries that move under a loaded module break new jobs."""
    wanted = installer.newest(host.request.version or host.goal.agreed or None)
    if not host.packaged or wanted == host.packaged:
        return wanted
    if not host.request.version and versions.parse(wanted) < versions.parse(host.packaged):
        return host.packaged
    driver = activation.Driver(wanted, installer.choice)
    if host.loaded and (obstacle := activation.reboot_obstacle(host, driver, foresee=True)):
        if not host.request.version:
            host.run.pending.append(
                f"moving the driver from {host.packaged} to {wanted}. That needs a reboot, but {obstacle}. Run "
                "upgrade.yml."
            )
        else:
            why = "" if host.settings.skip_reboot else f" This run could not reboot the node: {obstacle}."
            host.run.pending.append(f"{_move_to_pin(host, host.packaged)}. Run upgrade.yml.{why}")
        return host.packaged
    return wanted


def _adopt(host: Survey, version: str) -> Outcome:
    """Hold a driver that came by other means, and have it come up."""
    run, packages, machine = host.run, host.packages, host.machine
    is_image = host.platform.is_image
    if host.settings.package_state == "latest":
        run.warnings.append(
            f"Driver {version} was installed by other means, and is not updated by nvidia_driver_package_state: "
            "latest. Update it with upgrade.yml, or with its own installer."
        )
    can_build = bool(commands.which("dkms") and (host.packaged or os.path.isdir(f"/usr/src/nvidia-{version}")))
    requests = header_requests(run, packages, machine) if can_build and host.lacks_a_module() else []
    holds = bool(host.packaged and host.settings.hold)
    for name in [name for name in packages.hold_needs if holds and name not in packages.installed]:
        if packages.offers(name):
            requests.append(name)
        else:
            run.pending.append(
                f"holding the driver, which needs {name}. No repository offers that package, so enable one that does."
            )
            holds = False
    installs = bool(requests) and packages.may_install(requests)
    if installs:
        install_packages(packages, requests)
    packages.hold(DRIVER_FAMILY, version if holds else None)
    if is_image or (can_build and not host.loaded):
        require_module(run, packages, machine, version, just_installed=installs)
    if machine.fabric:
        _report_fabric_manager(host, version)
    if is_image or boot.rival(machine):
        boot.block_rivals(run)
    option_files = boot.write_module_options(run, host.settings)
    if not is_image:
        _serve_grace(host, version, is_own=False)
    persists = host.settings.persistence_mode_on and systemd.Unit(boot.PERSISTENCE).state().exists
    driver = activation.Driver(version, None, installs=installs)
    reboot = activation.bring_up(host, driver, [boot.PERSISTENCE] if persists else [], option_files)
    return Outcome(version, adopted=True, reboot=reboot)


def _report_fabric_manager(host: Survey, version: str) -> None:
    state = systemd.Unit(boot.FABRIC_MANAGER).state()
    serves = state.active if host.loaded else state.enablement == "enabled"
    if not serves:
        remedy = f"See `systemctl status {boot.FABRIC_MANAGER}`" if state.exists else "Install it"
        host.run.pending.append(
            f"starting Fabric Manager {version}, which does not run. CUDA fails here without Fabric Manager. {remedy}."
        )


def _remove(host: Survey, version: str | None) -> Outcome:
    from .removal import remove_driver  # late, since a node compiles what it imports

    if not host.packaged and (host.on_disk or host.runfile_version()):
        raise GpufleetError(f"No package owns driver {version}. Remove it with nvidia-uninstall.")
    if not remove_driver(host.run, host.packages, host.packaged):
        return Outcome(host.packaged)
    remove_text(host.run, CHOICE_PATH)
    return Outcome(None)


def _list_needs(host: Survey, installer: Installer | None = None) -> Outcome:
    listed, sources = installer.needs(host.packaged or host.request.version) if installer else ([], [])
    listed += host.packages.hold_needs
    host.run.needs.append(needs_rules.of_role(host.platform.system, host.platform.architecture, sources, listed))
    return Outcome(host.packaged or (f"{installer.choice.branch}.0" if installer else None))
