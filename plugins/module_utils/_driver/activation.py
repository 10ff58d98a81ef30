"""Brings the installed driver into use: at once where it can, and otherwise by a reboot."""

from __future__ import annotations

from typing import NamedTuple

from .._base import commands
from .._base.errors import GpufleetError
from .._system import kernel, units
from . import boot, leftovers, package_rules
from .choice_rules import Choice
from .installer import has_module
from .survey import Survey


class Driver(NamedTuple):
    """The driver that the host is to run."""

    version: str
    choice: Choice | None  # None for one that is adopted
    installs: bool = False  # this run installs packages for it


def bring_up(host: Survey, driver: Driver, services: list[str], option_files: list[str]) -> bool:
    """Load the driver and start its services, where that can be done now. Say whether to reboot."""
    run, machine = host.run, host.machine
    is_image = host.platform.is_image
    is_own = driver.choice is not None
    option_files = [*option_files, *leftovers.of_module_options(host, option_files)]
    leftovers.of_the_rest(host)
    settings = [boot.BLOCKLIST_PATH, *option_files]
    boot.refresh_initramfs(
        run, machine, settings, is_image=is_image, is_own=is_own, installs=is_own and driver.installs
    )
    reason = None if is_image else boot.reboot_reason(run, machine, driver.version, option_files)
    starts_now = not (is_image or reason)
    if starts_now and is_own:
        boot.load_module(run, machine)
    elif starts_now and not host.loaded:
        remedy = "Reboot the node, or see what `modprobe nvidia` says"
        if not (kernel.nvidia_module(machine.kernel) or (commands.which("dkms") and run.check_mode)):
            remedy = f"The driver has no module for kernel {machine.kernel}, so run its installer again"
        run.pending.append(f"loading driver {driver.version}, which is installed but is not loaded. {remedy}.")
        starts_now = False
    boot.load_companions(run, machine, peermem=host.settings.peermem, now=starts_now)
    # A driver that runs in a container, as the GPU Operator's, has no programs on the host.
    if is_own or commands.which("nvidia-smi"):
        boot.bring_up_services(run, services, start=starts_now)
    if not host.settings.persistence_mode_on:
        units.take_down(run, boot.PERSISTENCE)
    if reason:
        return _ask_for_reboot(host, driver, reason)
    if _next_kernel_lacks(host, driver, foresee=run.check_mode):
        starts = "may start" if machine.boot_doubt else "starts"
        run.pending.append(
            f"building the driver for kernel {machine.next_kernel}, which the next boot {starts}. That kernel has no "
            "NVIDIA module, so install its headers or its signed modules before you reboot, and run again."
        )
    return False


def _ask_for_reboot(host: Survey, driver: Driver, reason: str) -> bool:
    obstacle = reboot_obstacle(host, driver, foresee=host.run.check_mode)
    if not obstacle:
        host.run.act(f"reboot, because {reason}", interrupts=True)
        return True
    remedy = "Drain this node and reboot it"
    if _next_kernel_lacks(host, driver, foresee=host.run.check_mode):
        release = host.machine.next_kernel
        remedy = f"Before you reboot, install the headers or signed modules of kernel {release}, and run again"
    if host.loaded and host.packaged == host.loaded["version"] != driver.version:  # this run has moved it
        raise GpufleetError(
            f"Driver {driver.version} is now installed, and no new job can use the GPUs until a reboot, which was not "
            f"done: {obstacle}. {remedy}."
        )
    host.run.postpone(f"a reboot, because {reason}. It was not done: {obstacle}. {remedy}.", cure="reboot")
    return False


def reboot_obstacle(host: Survey, driver: Driver, *, foresee: bool) -> str | None:
    """Say why the node may not reboot. With `foresee`, a module that is yet to be built or installed counts."""
    if _next_kernel_lacks(host, driver, foresee=foresee) and not host.machine.boot_doubt:
        return f"the next boot starts kernel {host.machine.next_kernel}, which has no NVIDIA module"
    if host.has_rebooted:
        return "this run has rebooted once already"
    if host.settings.skip_reboot:
        return "nvidia_driver_skip_reboot is true"
    if host.platform.situation.is_local:
        return "Ansible itself runs on this node"
    from .._drain.api import drain  # late, since a node compiles what it imports

    every = not host.platform.settings.allow_container_stop
    return host.machine.boot_doubt or drain.obstacle(host.platform, every=every)


def _next_kernel_lacks(host: Survey, driver: Driver, *, foresee: bool) -> bool:
    release = host.machine.next_kernel
    if not release or has_module(release, driver.version):
        return False
    if not foresee:
        return True
    will_install = driver.installs or driver.version != host.packaged
    if driver.choice and driver.choice.prebuilt:
        name, _unused = package_rules.prebuilt_modules(driver.choice, release, host.packages.installed)
        return not (will_install and host.packages.offers(name))
    return not (kernel.has_headers(release) or (will_install and host.packages.headers(release)))
