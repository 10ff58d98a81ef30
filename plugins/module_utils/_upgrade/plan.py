"""What an upgrade would do to this node, and fetching the packages for it and for the way back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._doctor.api import diagnosis, report_rules
from .._drain.api import drain
from .._driver.api import choice_rules, package_rules
from .._packages import kernel_package_rules
from .._packages.package_session import session
from .._packages.package_tool import Offer
from .._packages.packages import Packages
from .._system import hardware, kernel, platform
from .._toolkit.api import toml_config, toolkit_rules
from . import cache, state, trial_boot
from . import successor_rules as rules

_NEVER_EXCUSED = ("pci", "module", "versions", "gpus", "devices", "fabric")


def preview(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """It changes nothing."""
    here = platform.enter(options["platform"])
    if not (found := state.begun()) and not options["cancel"]:
        with session(Run(check_mode=True), here) as packages:
            found = _plan(packages, options)
    if not found:
        return {"is_due": False, "has_begun": False, "line": "Nothing to do."}
    reboots = found["reboots"] or (found["has_begun"] and options["reboot"])
    result = {"is_due": True, "has_begun": found["has_begun"], "reboots": reboots}
    if options["cancel"] and not found["found"]:
        return {**result, "line": "To be called off. Nothing has been changed, so the node is only resumed."}
    old, new = (found["new"], found["old"]) if options["cancel"] else (found["old"], found["new"])
    moves = [f"{part} {old[part]} to {new[part]}" for part in ("driver", "toolkit", "kernel") if old[part] != new[part]]
    moves += [f"remove {name}" for name in old["packages"] if name not in new["packages"]]
    line = "To be called off: " if options["cancel"] else "To be finished: " * found["has_begun"]
    line += f"{', '.join(moves) or 'load the installed driver'}, with {'a' if reboots else 'no'} reboot."
    return {
        **result,
        "line": f"{line} In the way: {', '.join(drain.in_the_way(here.settings, every=reboots, pods_are_asked=here.situation.manages_kubernetes)) or 'nothing'}.",
    }


def fetch(run: Run, options: Mapping[str, Any]) -> None:
    if begun := state.begun():
        with session(run, platform.enter(options["platform"])) as packages:
            cache.refill(run, packages, begun, "old" if options["cancel"] else "new")
        return
    if not run.act("download the new packages, and the old ones for the way back"):
        return
    state.clear()  # which another run may have prepared, for other files
    with session(run, platform.enter(options["platform"])) as packages:
        if not (found := _plan(packages, options)):
            raise GpufleetError("The repositories changed during the run. Run again.")
        cache.fill(packages, found)
    errors = report_rules.errors(diagnosis.diagnose(diagnosis.Request()))
    found["known_errors"] = [one["id"] for one in errors if one["check"] not in _NEVER_EXCUSED]
    state.save({**found, "prepared_by": options["owner"]["run"]})


def _plan(packages: Packages, options: Mapping[str, Any]) -> dict[str, Any] | None:
    rules.check(options["driver"], options["toolkit"])
    machine, installed = packages.platform.machine(), packages.installed
    old = {"driver": package_rules.packaged_version(installed), "kernel": machine.kernel}
    old["toolkit"] = installed.get(toolkit_rules.PACKAGES[0])
    new, requests = dict(old), dict[str, str]()
    if options["reboot"]:
        new["kernel"] = trial_boot.goal(packages.platform, machine.kernel)
    if options["driver"] != "keep":
        new["driver"], requests = _driver(packages, old["driver"], options["driver"])
    leaving = [n for n in package_rules.of_version(installed, old["driver"] or "") if requests and n not in requests]
    if options["toolkit"] != "keep" and old["toolkit"]:
        offered = {name: [offer.version for offer in packages.offers(name)] for name in toolkit_rules.PACKAGES}
        new["toolkit"] = chosen = toolkit_rules.choose_version(offered, options["toolkit"])
        toolkit_rules.check_upgrade(toml_config.load(toolkit_rules.CONFIG_PATH), old["toolkit"], chosen)
        requests |= {name: chosen for name in toolkit_rules.PACKAGES if installed.get(name) != chosen}
    is_stale = bool(old["driver"] and (hardware.loaded_module() or {}).get("version") not in (None, old["driver"]))
    if old == new and not is_stale:
        return None
    changes = _changes(packages, requests, leaving) if requests else {}
    if new["kernel"] != old["kernel"] and not _can_have_module(str(new["kernel"]), new["driver"] == old["driver"]):
        raise GpufleetError(f"The next boot starts {new['kernel']}, which has no module and no headers. Install those.")
    return {
        "old": {**old, "packages": {name: installed[name] for name in changes if name in installed}},
        "new": {**new, "packages": {name: version for name, version in changes.items() if version}},
        "reboots": options["reboot"] and (is_stale or {**old, "toolkit": ""} != {**new, "toolkit": ""}),
        "known_errors": [],
        "has_begun": False,
        "found": {},
    }


def _can_have_module(release: str, is_same_driver: bool) -> bool:
    return kernel.has_headers(release) or bool(is_same_driver and kernel.nvidia_module(release))


def _driver(packages: Packages, old: str | None, asked: str) -> tuple[str, dict[str, str]]:
    if not old or any(name.startswith("linux-modules-nvidia-") for name in packages.installed):
        raise GpufleetError(
            "This node's driver is not one of DKMS packages, but a runfile's, a container's or prebuilt. Upgrade it by "
            "those means, and set gpu_upgrade_driver to keep here."
        )
    module_package = str(package_rules.module_package(packages.installed))
    is_distributions = packages.came_from_distribution(module_package)

    def offers(name: str) -> list[Offer]:
        return packages.of_one_vendor(packages.offers(name), is_distributions, module_package)

    new, requests = rules.successors(packages.installed, old, asked, lambda name: [o.version for o in offers(name)])
    if requests:
        machine = packages.platform.machine()
        module = kernel.nvidia_module(machine.kernel)
        choice_rules.check_fit(machine, versions.parse(new)[0], module.modules if module else None)
        packages.steer_to(new, offers(next(filter(package_rules.is_core, requests))), None)
    return new, requests


def _changes(packages: Packages, requests: Mapping[str, str], leaving: list[str]) -> dict[str, str | None]:
    changes = dict(packages.tool.simulate_exchange([f"{n}={version}" for n, version in requests.items()], leaving))
    changes = {**dict.fromkeys(leaving), **changes}
    for name, version in changes.items():
        if kernel_package_rules.is_kernel(name) or not (version or package_rules.is_of_family(name)):
            raise GpufleetError(f"The upgrade would also {'bring' if version else 'remove'} {name}. Do that first.")
    return changes
