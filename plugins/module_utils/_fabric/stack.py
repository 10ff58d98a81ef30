"""Gives a host an RDMA stack: the one that is there, the distribution's, or DOCA-OFED."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import commands, leftovers
from .._base.config_file import edit_text
from .._base.run import Run
from .._driver.settings import DriverSettings
from .._packages import needs_rules
from .._packages.packages import Packages, epel
from .._system import kernel
from .._system.platform import Platform
from . import distribution, doca, doca_rules, stack_rules, survey
from .settings import FabricSettings
from .stack_rules import DISTRIBUTION, DOCA, FOREIGN, Stack

MODULES_PATH = "/etc/modules-load.d/gpufleet-rdma.conf"


def ensure(
    packages: Packages, settings: FabricSettings, driver: DriverSettings, image_packages: Sequence[str] = ()
) -> None:
    """`image_packages` are the site's for an image, which a later role installs."""
    run, platform = packages.run, packages.platform
    if not survey.is_served(platform):
        run.digest.notices.append(
            "it has no RDMA adapter, so it gets no RDMA stack. For Soft-RoCE, name its device in gpufleet_rails."
        )
        return
    found = None if doca.was_cut_short(packages, settings) else survey.stack(platform, packages.installed)
    if platform.lists_needs:
        _list_needs(packages, settings, found)
        return
    if not found and platform.is_image and (named := stack_rules.of_an_ofed(image_packages)):
        run.digest.notices.append(
            f"the image's RDMA stack is left to {named[0]}, which dgx_image_extra_packages names."
        )
        return
    if found and found.kind != settings.stack and (settings.stack == DOCA or found.kind == FOREIGN):
        run.digest.notices.append(_left_alone(found))
    if found and found.kind == FOREIGN:
        return
    packages.assume_sources_cleared()
    if (found.kind if found else settings.stack) == DISTRIBUTION:
        doca.drop_repository(run)
        is_usable = can_load = distribution.ensure(packages)
    else:
        is_usable = bool(found) or doca.install(packages, settings, driver)
        can_load = is_usable and doca.bring_up(packages, settings, found)
    if is_usable:
        _load_modules(run, platform, now=can_load and not platform.is_image)


def drop(run: Run) -> None:
    """The stack stays, and udev or openibd still loads it."""
    leftovers.of_file(run, leftovers.file_entry(run, MODULES_PATH))


def _left_alone(found: Stack) -> str:
    way = "" if found.kind == FOREIGN else " To get DOCA-OFED, drain the node, remove that stack, and run again."
    return f"it has {found.title}, which is left as it is.{way}"


def _load_modules(run: Run, platform: Platform, *, now: bool) -> None:
    names = stack_rules.modules({adapter.driver for adapter in survey.adapters(platform)})
    if blocked := [name for name in names if name in {one.replace("-", "_") for one in kernel.blacklisted()}]:
        run.digest.notices.append(f"modprobe's settings blacklist {', '.join(blocked)}, which was left unloaded.")
        names = [name for name in names if name not in blocked]
    edit_text(run, MODULES_PATH, lambda _: "\n".join(["# Written by gpufleet.", *names]) + "\n")
    for name in names if now else ():
        remedy = "See dmesg, and whether this kernel has the RDMA modules"
        load(run, name, remedy, is_announced=doca.RESTART in run.actions)  # no preview knows which openibd loads


def load(run: Run, module: str, remedy: str, *, is_announced: bool = False) -> None:
    if kernel.is_loaded(module):
        return
    result = None if run.check_mode else commands.run(["modprobe", module], timeout=180)
    if result and not result.ok:
        run.pending.append(f"loading {module}, which has failed: {result.tail(2)}. {remedy}.")
    elif not is_announced:
        run.act(f"load {module}")


def _list_needs(packages: Packages, settings: FabricSettings, found: Stack | None) -> None:
    platform = packages.platform
    kind, sources, listed = found.kind if found else settings.stack, [], []
    if kind == DISTRIBUTION:
        listed = distribution.needs(packages)
    elif kind == settings.stack:
        listed = doca.needs(platform)
        sources = [doca_rules.repository(platform.system, platform.architecture, settings), *epel(platform)]
    packages.run.needs.append(needs_rules.of_role(platform.system, platform.architecture, sources, listed))
