"""The nvidia_driver role's work on a node or in an image."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .._base import commands, state_file, versions
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import dnf, dnf_packages, needs_rules, repository_rules
from .._packages.package_session import session
from .._packages.packages import Packages
from .._system import boot_loader, engine_programs, hardware, kernel, machine_rules, systemd, units
from .._system.platform import Platform
from . import choice_rules as rules
from . import (
    driver_boot,
    driver_install,
    driver_removal,
    grace,
    image_kernels,
    package_rules,
    request_rules,
    secure_boot,
)
from .choice_rules import Choice
from .settings import DriverSettings

# Tells a driver that the role installed, and so completes and updates, from one that it adopts.
CHOICE_PATH = f"{state_file.DIRECTORY}/driver.json"
_CHOICE_FIELDS = {"source": str, "branch": int, "modules": str, "prebuilt": bool}
_IMEX_NODES = "/etc/nvidia-imex/nodes_config.cfg"


class Outcome(NamedTuple):
    version: str | None
    adopted: bool = False
    reboot: bool = False
    next_kernel: str = ""


def ensure(
    run: Run, platform: Platform, settings: DriverSettings, image_packages: Sequence[str], *, has_rebooted: bool
) -> Outcome:
    with session(run, platform) as packages:
        if packages.platform.is_image and not packages.platform.lists_needs and settings.package_state != "absent":
            return _in_image(run, packages, settings, image_packages)
        own = _Driver(run, packages, settings, has_rebooted)
        expected = platform.situation.progress.next_kernel
        if has_rebooted and expected != own.machine.kernel:
            run.warnings.append(
                f"The node has booted kernel {own.machine.kernel}, where {expected} was expected. "
                "Check its boot loader."
            )
        if path := boot_loader.held_kernel_file():
            run.pending.append(
                f"a kernel that an upgrade has gone back from. {path} keeps the one before it, until upgrade.yml "
                "has booted another, or you delete gpufleet's block there."
            )
        return own.ensure()._replace(next_kernel=own.machine.kernels[-1])


def _in_image(run: Run, packages: Packages, settings: DriverSettings, image_packages: Sequence[str]) -> Outcome:
    """Nothing runs there, so the driver and the kernel may change. The old driver goes first: it may not compile."""
    if pinned := packages.platform.pins.get("driver"):
        modules = pinned.get("modules") or "auto"
        settings = replace(settings, package_version=pinned["version"], modules=modules, package_state="present")
    with session(Run(check_mode=True), packages.platform) as trial:  # so that a refusal leaves the image as it was
        if kernels := image_kernels.requests(trial, image_packages):
            packages.platform = packages.platform._replace(coming_kernels=image_kernels.releases(trial, kernels))
    successor, version = _Driver(run, packages, settings).make_way()
    if kernels:
        packages.install(kernels, brings_kernel=True)
    own = _Driver(run, packages, settings)
    if successor and run.check_mode:  # the package manager cannot work it out while the old one is there
        run.act(f"install driver {version}, with its {successor.modules} modules")
        return Outcome(version, next_kernel=own.machine.kernel)
    return own.ensure(successor)._replace(next_kernel=own.machine.kernel)


def note_branch(run: Run, branch: int) -> None:
    if noted := state_file.load(CHOICE_PATH, 1, _CHOICE_FIELDS):
        edit_text(run, CHOICE_PATH, lambda _: state_file.dumps(1, {**noted, "branch": branch}))


class _Driver:
    def __init__(self, run: Run, packages: Packages, settings: DriverSettings, has_rebooted: bool = False) -> None:
        self.run, self.packages, self.settings, self.platform = run, packages, settings, packages.platform
        self.has_rebooted = has_rebooted
        self.request = request = request_rules.parse(settings, self.platform.system)
        machine = self.platform.machine()
        if request.fabric_manager is not None:
            machine = machine._replace(fabric=(machine.fabric or machine_rules.NVSWITCH) * request.fabric_manager)
        self.machine = machine
        self.imex = machine.has_multi_node_nvlink if request.imex is None else request.imex
        self.packaged = package_rules.packaged_version({**packages.installed, **packages.unfinished})
        self.on_disk = kernel.nvidia_module(machine.kernel)
        self.loaded = hardware.loaded_module()
        self.module_files: list[str] = []
        self.installs = False
        self.choice: Choice | None = None

    def _own_choice(self) -> Choice | None:
        noted = state_file.load(CHOICE_PATH, 1, _CHOICE_FIELDS)
        return Choice(**noted) if noted and versions.parse(self.packaged)[:1] == (noted["branch"],) else None

    def make_way(self) -> tuple[Choice | None, str | None]:
        """Removes an image's driver once the one that is asked for is known to be on offer, and gives that."""
        own, request, installed = self._own_choice(), self.request, self.packaged
        built = filter(None, map(kernel.nvidia_module, kernel.installed()))
        modules = own.modules if own else next((module.modules for module in built), None)
        if not installed or not request_rules.is_another(request, installed, modules, own.source if own else None):
            return None, None
        request = request._replace(branch=request.branch or versions.parse(installed)[0])
        installer = self._installer(rules.choose(self.platform.system, self.machine, request))
        installer.open_sources(needed=True)
        version = installer.newest(request.version)
        if not installer.choice.prebuilt:
            key = self.settings.signing_key, self.settings.signing_certificate
            secure_boot.check(self.platform, installer.choice.source, *key, enforced=self.machine.secure_boot)
            driver_install.header_requests(self.run, self.packages, self.machine)
        driver_removal.remove(self.run, self.packages, installed)
        return installer.choice, version

    def ensure(self, chosen: Choice | None = None) -> Outcome:
        own = self._own_choice()
        found = self.on_disk or (self.loaded and kernel.Module(**self.loaded))
        version = self.packaged or (found.version if found else self._runfile_version(os.path.exists(CHOICE_PATH)))
        if self.request.state == "absent":
            return self._remove(version)
        if not self.packaged and (brights := package_rules.brights(self.packages.installed)) and not self.loaded:
            return self._leave_to_bright(brights)
        if version:
            self._check_present(version, own.modules if own else found.modules if found else None, own)
        if version and not own:
            return self._needs(None) if self.platform.lists_needs else self._adopt(version)
        if not version and not self.platform.lists_needs and self._is_left_to_operator():
            return Outcome(None)
        installer = self._installer(own or chosen or self._choose())
        return self._needs(installer) if self.platform.lists_needs else self._provide(installer)

    def _leave_to_bright(self, package: str) -> Outcome:
        version = versions.find(self.packages.installed[package])
        if version and request_rules.is_another(self.request, version, None, None):
            raise GpufleetError(f"Bright's {package} brings driver {version}, not the one asked for. Remove it first.")
        self.run.warnings.append(f"Bright's {package} brings the driver, so no other was installed.")
        return self._needs(None) if self.platform.lists_needs else Outcome(version, adopted=True)

    def _is_left_to_operator(self) -> bool:
        """Its driver comes and goes with a pod, and one on the host would take its place."""
        if self.request.source != "auto" or not engine_programs.operators_toolkit():
            return False
        self.run.warnings.append(
            "The GPU Operator manages this node, so no driver was installed. To get one, set nvidia_driver_source."
        )
        return True

    def _runfile_version(self, has_begun: bool = False) -> str | None:
        """After a kernel update, libraries that no package owns are all there is to see of a runfile install.

        So they are of our own transaction, if that `has_begun` and was cut before the package manager noted them.
        """
        if has_begun and not commands.which("nvidia-uninstall"):
            return None
        present = {**self.packages.installed, **self.packages.unfinished}
        unowned = [version for version in kernel.library_versions() if not package_rules.of_version(present, version)]
        return unowned[-1] if unowned else None

    def _check_present(self, version: str, modules: str | None, own: Choice | None) -> None:
        request, branch = self.request, versions.parse(version)[0]
        if request.branch not in (None, branch) or request.modules not in ("auto", modules):
            rules.check_fit(self.machine, request.branch or branch, request.modules)  # before removal is advised
        request_rules.check_kept(request, version, modules, own.source if own else None)
        try:
            if not self.loaded:
                rules.check_fit(self.machine, branch, modules)
        except GpufleetError as error:
            remedy = "First remove it, with nvidia_driver_package_state: absent."
            raise GpufleetError(f"Driver {version} is installed, and does not suit. {error} {remedy}") from error

    def _choose(self) -> Choice:
        stream = dnf.enabled_stream(dnf_packages.MODULE) if self.platform.system.has_streams else None
        request = request_rules.with_stream(self.request, stream) if stream else self.request
        return rules.choose(self.platform.system, self.machine, self._following_libraries(request))

    def _following_libraries(self, request: request_rules.Request) -> request_rules.Request:
        """Other software may have brought Canonical's libraries, which work only with Canonical's module."""
        packages = self.packages
        name = package_rules.left_by_libraries(packages.installed)
        if not name or request.source == "nvidia" or not packages.came_from_distribution(name):
            return request
        branch = versions.parse(packages.installed[name])[0]
        if request.branch not in (None, branch):
            raise GpufleetError(
                f"This host has Canonical's libraries of branch {branch}, which do not work with {request.branch}. "
                f"Leave the branch unset, or first remove {name} and what needs it."
            )
        return request._replace(source="distribution", branch=branch)

    def _installer(self, choice: Choice) -> driver_install.Installer:
        system = self.platform.system
        names = package_rules.packages(system, choice, self.machine.fabric, self.imex, self.packages.installed)
        names.unversioned.extend(self.packages.hold_needs if self.settings.hold else ())
        site = request_rules.repository_overrides(self.settings, system)
        repository = repository_rules.driver(system, self.platform.architecture, site)
        return driver_install.Installer(
            self.run, self.packages, self.machine, choice, names, repository, self.settings.add_repos
        )

    def _provide(self, installer: driver_install.Installer) -> Outcome:
        version, request, self.choice = self.packaged, self.request, installer.choice
        may_move = request.state == "latest" or request.version not in (None, version)
        bare = [name for name in self.machine.other_kernels if not kernel.nvidia_module(name)]
        is_incomplete = bool(installer.missing or self.packages.unfinished or not self.on_disk or bare)
        needed = is_incomplete or may_move
        key = self.settings.signing_key, self.settings.signing_certificate
        if needed and not installer.choice.prebuilt:
            enforced = self.machine.secure_boot and not self.on_disk
            secure_boot.check(self.platform, installer.choice.source, *key, enforced=enforced)
        if not installer.open_sources(needed):
            return Outcome(version)
        if not version or may_move:
            version = self._version_to_have(installer.newest(request.version))
        requests = installer.requests(version, self.packaged or self._libraries_version()) if needed else []
        self.installs = bool(requests) and (is_incomplete or version != self.packaged)
        if self.installs and not self.packages.may_install(requests):
            return Outcome(self.packaged)

        edit_text(self.run, CHOICE_PATH, lambda _: state_file.dumps(1, installer.choice._asdict()))
        if all(key):
            secure_boot.use_key(self.run, *key)
        self.module_files = driver_boot.write_module_settings(self.run, self.settings, block_rivals=True)
        self._serve_grace(version, is_own=True)
        if self.installs:
            with self.packages.leaving_initramfs():
                driver_install.transact(self.packages, requests)
        self.packages.hold(version if self.settings.hold else None)
        driver_install.require_module(self.run, self.packages, self.machine, version, self.installs)
        services = [driver_boot.PERSISTENCE] * self.settings.persistence_mode_on
        services += [driver_boot.FABRIC_MANAGER] * bool(self.machine.fabric) + self._imex_service()
        return Outcome(version, reboot=self._bring_up(version, services, is_own=True))

    def _serve_grace(self, version: str, is_own: bool) -> None:
        if self.machine.has_grace:
            needed = grace.needs(self.imex, self.platform.is_image)
            grace.ensure(self.run, needed, version, self.settings.module_params, is_own)

    def _libraries_version(self) -> str | None:
        name = package_rules.left_by_libraries(self.packages.installed)
        return versions.find(self.packages.installed[name]) if name else None

    def _version_to_have(self, wanted: str) -> str:
        """Libraries that move under a loaded module break every new job, so that takes an idle node and a reboot."""
        if not self.packaged or (not self.request.version and versions.parse(wanted) < versions.parse(self.packaged)):
            return self.packaged or wanted
        if wanted != self.packaged and self.loaded and (obstacle := self._reboot_obstacle(wanted, foresee=True)):
            self.run.pending.append(f"moving the driver from {self.packaged} to {wanted}, with a reboot: {obstacle}.")
            return self.packaged
        return wanted

    def _adopt(self, version: str) -> Outcome:
        run, packages = self.run, self.packages
        if self.request.state == "latest":
            run.warnings.append(f"Driver {version} was installed by other means, and is not updated.")
        can_build = bool(commands.which("dkms") and (self.packaged or os.path.isdir(f"/usr/src/nvidia-{version}")))
        is_bare = not (self.on_disk and all(map(kernel.nvidia_module, self.machine.other_kernels)))
        requests = driver_install.header_requests(run, packages, self.machine) if can_build and is_bare else []
        holds = bool(self.packaged and self.settings.hold)
        for name in packages.hold_needs if holds else ():
            if name not in packages.installed and packages.offers(name):
                requests.append(name)
            elif name not in packages.installed:
                run.pending.append(f"holding the driver, which needs {name}. No repository offers that.")
                holds = False
        self.installs = bool(requests) and packages.may_install(requests)
        if self.installs:
            driver_install.transact(packages, requests)
        packages.hold(version if holds else None)
        if self.platform.is_image or (can_build and not self.loaded):
            driver_install.require_module(run, packages, self.machine, version, self.installs)
        fabric = systemd.Unit(driver_boot.FABRIC_MANAGER).state()
        if self.machine.fabric and not (fabric.active if self.loaded else fabric.enablement == "enabled"):
            remedy = f"See `systemctl status {driver_boot.FABRIC_MANAGER}`" if fabric.exists else "Install it"
            run.pending.append(f"CUDA fails here without Fabric Manager {version}, which does not run. {remedy}.")
        blocks = bool(driver_boot.rival(self.machine)) or self.platform.is_image
        self.module_files = driver_boot.write_module_settings(run, self.settings, block_rivals=blocks)
        if not self.platform.is_image:
            self._serve_grace(version, is_own=False)
        persists = self.settings.persistence_mode_on and systemd.Unit(driver_boot.PERSISTENCE).state().exists
        services = [driver_boot.PERSISTENCE] * persists
        return Outcome(version, adopted=True, reboot=self._bring_up(version, services, is_own=False))

    def _bring_up(self, version: str, services: list[str], is_own: bool) -> bool:
        """Says whether to reboot."""
        run, machine, live = self.run, self.machine, not self.platform.is_image
        driver_boot.refresh_initramfs(run, machine, self.module_files, not live, is_own, is_own and self.installs)
        reason = driver_boot.reboot_reason(run, machine, version, self.module_files) if live else None
        if live and not reason and is_own:
            driver_boot.load(run, machine)
        elif live and not reason and not self.loaded:
            remedy = "Reboot, or see what `modprobe nvidia` says"
            if not (kernel.nvidia_module(machine.kernel) or (commands.which("dkms") and run.check_mode)):
                remedy = f"It has no module for kernel {machine.kernel}: run its installer again"
            run.pending.append(f"driver {version} is not loaded. {remedy}.")
        now = live and not reason and (is_own or bool(self.loaded))
        driver_boot.load_companions(run, machine, self.settings.peermem, now)
        # A driver that runs in a container, as the GPU Operator's, has no programs on the host.
        if is_own or commands.which("nvidia-smi"):
            driver_boot.bring_up_services(run, services, start=now)
        if not self.settings.persistence_mode_on:
            units.take_down(run, driver_boot.PERSISTENCE)
        obstacle = reason and self._reboot_obstacle(version, foresee=run.check_mode)
        if reason and obstacle and self.loaded and self.packaged == self.loaded["version"] != version:
            raise GpufleetError(
                f"Driver {version} is now installed, and no new job can use the GPUs until a reboot, which was not "
                f"done: {obstacle}. Drain this node and reboot it."
            )
        if reason and obstacle:
            run.pending.append(f"a reboot, because {reason}. It was not done: {obstacle}.")
        elif reason:
            run.act(f"reboot, because {reason}")
        elif self._next_kernel_lacks(version, foresee=run.check_mode):
            starts = "may start" if machine.boot_doubt else "starts"
            run.pending.append(f"kernel {machine.next_kernel}, which the next boot {starts}, has no NVIDIA module.")
        return bool(reason and not obstacle)

    def _reboot_obstacle(self, version: str, foresee: bool) -> str | None:
        if self._next_kernel_lacks(version, foresee) and not self.machine.boot_doubt:
            return f"the next boot starts kernel {self.machine.next_kernel}, which has no NVIDIA module"
        if self.has_rebooted:
            return "this run has rebooted once already"
        if self.settings.skip_reboot:
            return "nvidia_driver_skip_reboot is true"
        if self.platform.situation.is_local:
            return "Ansible itself runs on this node"
        from .._drain.api import drain  # late, since a node compiles what it imports

        every = not self.platform.settings.allow_container_stop
        return self.machine.boot_doubt or drain.obstacle(self.platform, every=every)

    def _next_kernel_lacks(self, version: str, foresee: bool) -> bool:
        """With `foresee`, a module that is yet to be built or installed counts."""
        release = self.machine.next_kernel
        if not release or driver_install.has_module(release, version):
            return False
        if not foresee:
            return True
        will_install = self.installs or version != self.packaged
        if self.choice and self.choice.prebuilt:
            name, _ = package_rules.prebuilt_modules(self.choice, release, self.packages.installed)
            return not (will_install and self.packages.offers(name))
        return not (kernel.has_headers(release) or (will_install and self.packages.headers(release)))

    def _imex_service(self) -> list[str]:
        if self.imex and not os.path.exists(_IMEX_NODES):
            self.run.pending.append(f"IMEX starts once {_IMEX_NODES} lists the nodes of the NVLink domain.")
            return []
        return [driver_boot.IMEX] * self.imex

    def _remove(self, version: str | None) -> Outcome:
        if self.platform.lists_needs:
            return self._needs(None)
        if not self.packaged and (self.on_disk or self._runfile_version()):
            raise GpufleetError(f"No package owns driver {version}. Remove it with nvidia-uninstall.")
        if not driver_removal.remove(self.run, self.packages, self.packaged):
            return Outcome(self.packaged)
        remove_text(self.run, CHOICE_PATH)
        return Outcome(None)

    def _needs(self, installer: driver_install.Installer | None) -> Outcome:
        listed, sources = installer.needs(self.packaged or self.request.version) if installer else ([], [])
        listed += self.packages.hold_needs
        found = needs_rules.of_role(self.platform.system, self.platform.architecture, sources, listed)
        self.run.needs.append(found)
        return Outcome(self.packaged or (f"{installer.choice.branch}.0" if installer else None))
