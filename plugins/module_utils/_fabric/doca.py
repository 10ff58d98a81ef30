"""Installs DOCA-OFED, and brings the modules of an OFED into use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._base import commands, leftovers
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import dependents, header_requests, refresh_initramfs, secure_boot
from .._driver.settings import DriverSettings
from .._packages.packages import Packages
from .._system import kernel, rdma, systemd, units
from .._system.platform import Platform
from . import doca_rules, stack_rules, use
from .doca_rules import PROFILE
from .settings import FabricSettings
from .stack_rules import DOCA, Stack

_OUR_SOURCES = ("/etc/apt/sources.list.d/gpufleet-doca.list", "/etc/yum.repos.d/gpufleet-doca.repo")
COMPAT = "mlx_compat"  # which every module of an OFED needs, and none of the kernel's own
_OPENIBD = systemd.Unit("openibd.service")
_OPENIBD_SCRIPT = "/etc/init.d/openibd"
_LINK_SECONDS = 180
RESTART = "restart openibd, to load DOCA-OFED's modules"


def needs(platform: Platform) -> list[str]:
    headers = "linux-headers" if platform.system.uses_apt else "kernel-devel"
    return [PROFILE, "dkms", *(f"{headers}-{release}" for release in platform.machine().kernels)]


def was_cut_short(packages: Packages, settings: FabricSettings) -> bool:
    """Say whether the parts of an OFED that are there are those of our own transaction, which has to be finished."""
    if settings.stack != DOCA or PROFILE in packages.installed or not any(map(os.path.exists, _OUR_SOURCES)):
        return False
    return bool(stack_rules.of_an_ofed(packages.unfinished) or stack_rules.nvidias(packages.unfinished))


def drop_repository(run: Run) -> None:
    """Beside the distribution's stack, it would have the system's next upgrade replace parts of that."""
    for path in _OUR_SOURCES:
        leftovers.of_file(run, leftovers.file_entry(run, path), f"DOCA's repository in {path}")


def install(packages: Packages, settings: FabricSettings, driver: DriverSettings) -> bool:
    """Say whether it is installed. It takes the place of the kernel's modules, so nothing may be using those."""
    run, platform = packages.run, packages.platform
    repository, machine = doca_rules.repository(platform.system, platform.architecture, settings), platform.machine()
    key, certificate = driver.signing_key, driver.signing_certificate
    other_way = "; or set gpu_fabric_stack to distribution"
    secure_boot.check(platform, "nvidia", key, certificate, enforced=machine.secure_boot, other_way=other_way)
    if obstacle := use.obstacle(platform, restarts=False):
        run.pending.append(
            f"installing DOCA-OFED, which replaces the kernel's RDMA modules: {obstacle}. Run again when the node is "
            "drained and nothing uses RDMA, and do not connect to it over IPoIB."
        )
        return False
    if settings.doca_add_repo:
        packages.ensure_repository(repository, needed=True)
    packages.require_offers([PROFILE, "dkms"], "Check gpu_fabric_doca_version, and that it serves this distribution")
    requests = [PROFILE, *header_requests(run, packages, machine)]
    if not (platform.is_image or packages.may_install(requests)):
        return False
    if key:
        secure_boot.use_key(run, key, certificate)
    run.digest.headlines.append("install DOCA-OFED")
    with _systemd_out_of_reach():
        packages.install(requests, start_services=False, brings_kernel=bool(platform.coming_kernels))
    return True


@contextmanager
def _systemd_out_of_reach() -> Iterator[None]:
    """Keep the packages' scripts from restarting openibd. rpm has no policy-rc.d, and a script may not ask that."""
    earlier = os.environ.get("SYSTEMD_OFFLINE")
    os.environ["SYSTEMD_OFFLINE"] = "1"
    try:
        yield
    finally:
        del os.environ["SYSTEMD_OFFLINE"]
        os.environ.update({} if earlier is None else {"SYSTEMD_OFFLINE": earlier})


def bring_up(packages: Packages, settings: FabricSettings, found: Stack | None) -> bool:
    """Finish an OFED, which this run has installed unless it was `found`. Say whether more modules can be loaded."""
    run, platform = packages.run, packages.platform
    is_asked_for = settings.stack == DOCA and PROFILE in packages.installed
    is_previewed = run.check_mode and not found
    if is_asked_for:
        if found:
            _keep_repository(packages, settings, found)
        is_built = False if is_previewed else _build(packages)
        is_new = is_built or not found
        # It may have the kernel's own modules. The source's time tells of a run that died before the rebuild.
        refresh_initramfs(
            run, platform.machine(), _OUR_SOURCES, is_image=platform.is_image, is_own=False, installs=is_new
        )
        if (state := _OPENIBD.state()).exists or is_previewed:
            units.enable(run, _OPENIBD, state)
    if platform.is_image or not runs_kernels_own():
        return True
    if not (is_asked_for or dependents.module_fields(COMPAT, platform.machine().kernel)):
        return True  # the site uses only its libraries, with the kernel's own modules
    return _restart(packages, is_asked_for=is_asked_for)


def runs_kernels_own() -> bool:
    return not kernel.is_loaded(COMPAT) and any(map(kernel.is_loaded, ("ib_core", "mlx5_core")))


def _keep_repository(packages: Packages, settings: FabricSettings, found: Stack) -> None:
    """Follow a mirror's address, but not to another release, which the system's next upgrade would then install."""
    platform = packages.platform
    if not settings.doca_repo_baseurl and doca_rules.is_another(settings.doca_version, found.version):
        packages.run.digest.notices.append(
            f"it has {found.title}, which is not moved to {settings.doca_version}. To get that release, drain the "
            "node, remove the installed one, and run again."
        )
    elif settings.doca_add_repo and any(map(os.path.exists, _OUR_SOURCES)):
        repository = doca_rules.repository(platform.system, platform.architecture, settings)
        packages.ensure_repository(repository, needed=False)


def _build(packages: Packages) -> bool:
    """Build for each kernel that lacks the modules, and say whether any did. Packages build for the running one."""
    run, machine = packages.run, packages.platform.machine()
    lacking = [release for release in machine.kernels if not dependents.module_fields(COMPAT, release)]
    has_built = False
    for release in lacking:
        said = "DKMS or that kernel's headers are missing"
        if kernel.has_headers(release) and commands.which("dkms"):
            has_built = True
            if not run.act(f"build DOCA-OFED's modules for kernel {release}"):
                continue
            with packages.keeping_no_secrets():
                said = kernel.build_modules(release).tail(4)
        if not dependents.module_fields(COMPAT, release):
            complaint = f"DOCA-OFED has no modules for kernel {release} ({said}). See `dkms status`."
            if release == machine.kernel:
                raise GpufleetError(f"{complaint} Use a kernel that this release of DOCA supports.")
            run.pending.append(f"building DOCA-OFED's modules for another kernel. {complaint}")
    return has_built


def _active_ports() -> int:
    """Count them, since the new stack may name them differently."""
    return sum(port.is_active for port in rdma.network_in_time().ports)


def _restart(packages: Packages, *, is_asked_for: bool) -> bool:
    """Put the OFED's modules in place of the kernel's own, which are loaded. Say whether that is done."""
    run = packages.run
    obstacle = use.obstacle(packages.platform, restarts=True) if is_asked_for else "the site has installed that OFED"
    if not obstacle:
        if not run.act(RESTART, interrupts=True):
            return True
        had_links = _active_ports()
        holders = [name for name in dependents.loaded() if "peer" in name]
        if holders:
            commands.run(["rmmod", *holders], 180)
        result = commands.run([_OPENIBD_SCRIPT, "restart"], 600)
        dependents.put_back(run, holders, ())  # one that was built for the old modules is GPUDirect's matter
        if kernel.is_loaded(COMPAT):
            if not commands.wait_until(lambda: _active_ports() >= had_links, _LINK_SECONDS, 1):
                run.warnings.append("Some RDMA ports have not come back after the restart of openibd. See `ibstat`.")
            return True
        obstacle = f"the attempt has failed ({result.tail(2)})"
    run.postpone(
        f"loading the OFED's modules in place of the kernel's own. openibd was not restarted: {obstacle}. "
        "Drain the node and reboot it.",
        cure="reboot",
    )
    return False
