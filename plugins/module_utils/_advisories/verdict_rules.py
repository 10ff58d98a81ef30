"""What a table of bulletins says of the versions on a node."""

from __future__ import annotations

from typing import NamedTuple

from .._base import versions
from .._system.check_rules import REBOOT, WARNING, Finding, Judgement, Unchecked, some
from .._system.seen_rules import Bus
from .table_text import DCGM, DRIVER, EXPORTER, TOOLKIT, Bulletin, Table

_PAGE = "https://nvidia.custhelp.com/app/answers/detail/a_id/"
_BACKPORTS = "A distribution's build may have the fixes under an older number: see its changelog."
_PRODUCTS = {
    TOOLKIT: ("advisories.toolkit", "toolkit", "Set gpu_upgrade_toolkit to {} or newer, and run upgrade.yml."),
    DCGM: ("advisories.dcgm", "DCGM", "Upgrade its packages to {} or newer, and restart nvidia-dcgm."),
    EXPORTER: (
        "advisories.dcgm_exporter",
        "DCGM's exporter",
        "Upgrade it to {} or newer, and restart nvidia-dcgm-exporter.",
    ),
}


class Lack(NamedTuple):
    """A fix that a version does not have."""

    bulletin: Bulletin
    fixed: str


def lacks(table: Table, product: str, version: str) -> list[Lack]:
    """List them with the highest fixed version first. A driver's branches have a fixed version each."""
    own = versions.parse(version)
    found = [
        Lack(bulletin, fixed)
        for bulletin in table.bulletins
        if bulletin.product == product
        for fixed in bulletin.fixed
        if own < versions.parse(fixed) and (product != DRIVER or _branch(fixed) == own[0])
    ]
    return sorted(found, key=lambda one: (versions.parse(one.fixed), one.bulletin.date), reverse=True)


def of_program(table: Table, product: str, version: str) -> Judgement:
    finding, name, fix = _PRODUCTS[product]
    if not versions.parse(version):
        yield Unchecked(f"{name} does not tell its version")
    elif lacking := lacks(table, product, version):
        fix = f"{fix.format(lacking[0].fixed)} {_BACKPORTS}"
        yield Finding(finding, WARNING, _summary(name, version, lacking), _evidence(table, lacking), fix)


def of_driver(table: Table, bus: Bus) -> Judgement:
    version = bus.loaded.version if bus.loaded else ""
    if not versions.parse(version):
        yield Unchecked("no driver is loaded")
    elif finding := _against_driver(table, version):
        on_disk = bus.on_disk.version if bus.on_disk else ""
        if bus.driver_in_container:
            finding = finding._replace(
                fix="Give the GPU Operator, or whatever runs the driver's container, a newer driver."
            )
        elif versions.parse(on_disk) and not _against_driver(table, on_disk):
            fix = f"Reboot once the jobs have ended: driver {on_disk} is installed, and no known bulletin affects it."
            finding = finding._replace(fix=fix, cured_by=REBOOT)
        yield finding
    elif _branch(version) not in map(_branch, _latest_fixes(table)):
        yield Unchecked(f"driver {version} is not covered by the security bulletins known up to {table.date}")


def _against_driver(table: Table, version: str) -> Finding | None:
    branch, latest, lacking = _branch(version), _latest_fixes(table), lacks(table, DRIVER, version)
    later = [fixed for fixed in latest if _branch(fixed) > branch]
    is_left_behind = later and branch not in map(_branch, latest)
    if not (lacking or is_left_behind):
        return None
    evidence = _evidence(table, lacking)
    if not is_left_behind:
        fix = f"Set gpu_upgrade_driver to {lacking[0].fixed} or newer, and run upgrade.yml. {_BACKPORTS}"
    else:
        fix = f"Move to {' or '.join(later)}, or newer, with gpu_upgrade_driver and upgrade.yml. {_BACKPORTS}"
        bulletin = latest[later[0]]
        evidence.insert(0, _cited(bulletin, f"lists no fix for branch {branch}, which may be affected too"))
        if not lacking:
            summary = f"driver {version} is of an old branch, which is not covered by bulletin {bulletin.name}"
            return Finding("advisories.old_branch", WARNING, summary, evidence, fix)
    return Finding("advisories.driver", WARNING, _summary("driver", version, lacking), evidence, fix)


def _latest_fixes(table: Table) -> dict[str, Bulletin]:
    """Give the fixed versions of the driver's last bulletin, or of all that share its day."""
    own = [one for one in table.bulletins if one.product == DRIVER]
    last = max(one.date for one in own)
    return {fixed: one for one in own if one.date == last for fixed in sorted(one.fixed, key=versions.parse)}


def _branch(version: str) -> int:
    return versions.parse(version)[0]


def _summary(name: str, version: str, lacking: list[Lack]) -> str:
    others = f" and {len(lacking) - 1} more" if lacking[1:] else ""
    return (
        f"{name} {version} has published vulnerabilities (bulletin {lacking[0].bulletin.name}{others}), "
        f"fixed in {lacking[0].fixed}"
    )


def _evidence(table: Table, lacking: list[Lack]) -> list[str]:
    cited = some((_cited(one.bulletin, f"is fixed in {one.fixed}") for one in lacking), 5)
    return [*cited, f"the table of bulletins is dated {table.date}"]


def _cited(bulletin: Bulletin, saying: str) -> str:
    page = f": {_PAGE}{bulletin.name}" if bulletin.name.isdigit() else ""
    return f"bulletin {bulletin.name} of {bulletin.date} {saying}{page}"
