"""An upgrade's care of the modules that hold the driver. They come back as they were, on either side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import dependents
from .._system import hardware, kernel
from .state import Upgrade

_WAY_PAST = "To go on without that module, unload it before the upgrade."


def as_found() -> dict[str, Any]:
    """Note the loaded ones, and which of them came by insmod from a place that is not known."""
    loaded, units = dependents.loaded(), dependents.active_units()
    with_unit = [one.module for one in dependents.DEPENDENTS if set(one.units).intersection(units)]
    strays = [name for name in loaded if name not in with_unit and not dependents.module_fields(name, kernel.running())]
    return {"modules": loaded, "module_units": units, "stray_modules": strays}


class Fate(NamedTuple):
    """What a move does to them."""

    rebuilt: list[str]
    put_back: list[str]
    lost: list[str]  # since modprobe does not know them

    def __str__(self) -> str:
        lists = zip(("Rebuilt", "Loaded again", "Not loaded again"), self)
        return "".join(f" {title}: {', '.join(names)}." for title, names in lists if names)


def preview(upgrade: Upgrade, side: str) -> Fate:
    goal = upgrade.side(side)
    found = upgrade.found if "modules" in upgrade.found else as_found()
    reloads = bool(goal.driver) and (hardware.loaded_version() != goal.driver or goal.kernel != kernel.running())
    out = [name for name in found["modules"] if reloads or not kernel.is_loaded(name)]
    return Fate(
        rebuilt=list(dependents.in_dkms()) if goal.driver and _outdates_them(upgrade) else [],
        put_back=[name for name in out if name not in found["stray_modules"]],
        lost=[name for name in out if name in found["stray_modules"]],
    )


def _outdates_them(upgrade: Upgrade) -> bool:
    """A new kernel counts too, since DKMS may build them for it before the driver whose symbols they need."""
    return (upgrade.old.driver, upgrade.old.kernel) != (upgrade.new.driver, upgrade.new.kernel)


def rebuild(run: Run, upgrade: Upgrade, side: str, releases: Sequence[str]) -> None:
    """Build for the kernel to run, which is the first, and the others. The way back is not stopped by a failure."""
    if not _outdates_them(upgrade):
        return
    for (module, release), said in dependents.rebuild(run, releases).items():
        complaint = dependents.not_built(module, release, said)
        if side == "new" and release == releases[0] and module in upgrade.found.get("modules", ()):
            raise GpufleetError(f"{complaint} {_WAY_PAST}")
        run.warnings.append(complaint)


def put_back(run: Run, upgrade: Upgrade, side: str) -> None:
    """Refuse a new driver under which one does not load, since jobs would go on without it, only slower."""
    found = upgrade.found
    for module, said in dependents.put_back(run, found.get("modules", ()), found.get("module_units", ())).items():
        if module in found["stray_modules"]:
            run.pending.append(f"loading {module}, which modprobe does not know. Build it anew, and load it as before.")
        elif side == "new":
            raise GpufleetError(f"{module} was loaded before, and now does not load: {said}. See dmesg. {_WAY_PAST}")
        else:
            run.pending.append(f"loading {module} again, which has failed: {said}. See dmesg.")
