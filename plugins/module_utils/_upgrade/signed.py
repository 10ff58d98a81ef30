"""Choosing a driver among Canonical's signed modules, and the kernel that goes with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from .._base.errors import GpufleetError
from .._packages.apt import Apt
from .._packages.packages import Packages
from .._system import kernel
from . import signed_rules, trial_boot
from .signed_rules import Build, Record


class Move(NamedTuple):
    kernel: str
    requests: dict[str, str]
    leaving: list[str]


class Archive:
    """The signed modules of one branch that are on offer to this node, which is to run `goal` unless it must not."""

    def __init__(self, packages: Packages, branch: str, goal: str, *, reboots: bool) -> None:
        self.packages, self.goal, self.reboots = packages, goal, reboots
        self.installed = packages.installed
        self.machine = packages.platform.machine()
        self.stem = signed_rules.stem(self.installed, self.machine.kernel, branch)
        self.offered = self._records(self.stem)
        self.builds = signed_rules.builds(self.offered, self.stem)

    def _records(self, prefix: str) -> list[Record]:
        self.packages.refresh()
        return signed_rules.records(cast(Apt, self.packages.tool).records(prefix))

    def _build(self, release: str, driver: str) -> Build | None:
        return next((build for build in self.builds if (build.kernel, build.driver) == (release, driver)), None)

    def _later(self, driver: str) -> list[Build]:
        return signed_rules.later_builds(self.goal, driver, self.installed, self.offered, self.stem)

    def within_reach(self, drivers: Sequence[str], old: str) -> list[str]:
        """Keep the node's own version, and those with modules for its kernel or for one that may follow it."""
        found = [driver for driver in drivers if driver == old or self._build(self.goal, driver) or self._later(driver)]
        if not found:
            raise self._without_modules(drivers[-1])
        return found

    def _without_modules(self, driver: str) -> GpufleetError:
        others = list(dict.fromkeys(build.kernel for build in self.builds if build.driver == driver))
        remedy = f"They are on offer for {', '.join(others[:4])}: boot one of those first, or ask for another version."
        return GpufleetError(
            f"No repository offers signed modules of driver {driver} for kernel {self.goal} or a later one of its "
            f"line. {remedy if others else 'Ask for another version, or wait until Canonical has built them.'}"
        )

    def to_driver(self, driver: str) -> Move:
        """Move every kernel's modules to that driver. A kernel that has none for it loses those that it has."""
        own = self._choose(driver)
        kernels = [name for name in kernel.installed() if name != own.kernel and kernel.nvidia_module(name)]
        chosen = [own, *filter(None, (self._build(name, driver) for name in kernels))]
        following = self.machine.next_kernel
        if not self.reboots and following in kernels and not self._build(following, driver):
            raise GpufleetError(
                f"Driver {driver} has no signed modules for kernel {following}, which the next boot starts. "
                "Make another kernel the default, or set gpu_upgrade_reboot to true."
            )
        requests = signed_rules.module_requests(chosen, self.installed, self.offered, self.stem)
        unasked = (name for name in signed_rules.parts(self.installed) if name not in requests)
        leaving = [name for name in unasked if not any(build.record.needs(name) for build in chosen)]
        return Move(own.kernel, self._changing(requests | self._kernel_requests(own.kernel)), leaving)

    def to_kernel(self, driver: str) -> Move:
        """Give the kernel that the site has installed the modules of the node's driver."""
        if not (build := self._build(self.goal, driver)):
            others = [one.driver for one in self.builds if one.kernel == self.goal]
            remedy = f"Upgrade to driver {others[0]}, which has them" if others else "Make another kernel the default"
            raise GpufleetError(
                f"The next boot starts {self.goal}, for which driver {driver} has no signed modules. {remedy}."
            )
        requests = signed_rules.module_requests([build], self.installed, self.offered, self.stem)
        return Move(self.goal, self._changing(requests | self._kernel_requests(self.goal)), [])

    def _choose(self, driver: str) -> Build:
        """Stay on the kernel where that is possible, unless a reboot can spare the node its metapackage."""
        own, later = self._build(self.goal, driver), next(iter(self._later(driver)), None)
        obstacle = self._obstacle(later.kernel) if later and self.reboots else ""
        if own and not (later and self.reboots and not obstacle and self._is_followed(later) > self._is_followed(own)):
            return own
        if not later:
            raise self._without_modules(driver)
        lack = f"Driver {driver} has no signed modules for kernel {self.goal}, and needs {later.kernel}"
        if not self.reboots:
            raise GpufleetError(f"{lack}. Set gpu_upgrade_reboot to true, and the upgrade brings that kernel.")
        if obstacle:
            raise GpufleetError(
                f"{lack}, which cannot be tried here, since {obstacle}. Mend that, or install "
                f"linux-image-{later.kernel} and have the next boot start it (see gpufleet_next_kernel)."
            )
        return later

    def _is_followed(self, build: Build) -> bool:
        has_follower = bool(signed_rules.followers(self.installed))
        return has_follower and signed_rules.is_followed(build, self.installed, self.offered, self.stem)

    def _obstacle(self, release: str) -> str:
        if release in kernel.installed():
            return "it is installed, and is not the one that the next boot starts"
        return trial_boot.obstacle_to_bringing(self.packages.platform, self.machine.kernel, release)

    def _kernel_requests(self, release: str) -> dict[str, str]:
        """Ask for a kernel that is not there yet, and have the metapackages name the one that the node moves to."""
        running, requests = self.machine.kernel, {}
        if release == running:
            return {}
        if release not in kernel.installed():
            names = signed_rules.kernel_parts(self.installed, running, release)
            offered = {name: self.packages.offered_versions(name) for name in names}
            signed_rules.check_kernel_parts([name for name in names if not offered[name]], running)
            requests = {name: found[0] for name, found in offered.items() if found}
        images = [record for name in signed_rules.image_followers(self.installed) for record in self._records(name)]
        moving = signed_rules.kernel_followers_at(self.installed, images, release)
        return requests | {name: one for name, one in moving.items() if one in self.packages.offered_versions(name)}

    def _changing(self, requests: dict[str, str]) -> dict[str, str]:
        return {name: version for name, version in requests.items() if self.installed.get(name) != version}
