"""The doctor's checks for published vulnerabilities. The rest is imported late, since no gate makes them."""

from __future__ import annotations

from typing import NamedTuple

from .._base import versions
from .._system.check_rules import ERROR, WARNING, Absent, Check, Finding, Judgement, Probe, Unchecked
from .._system.seen_rules import Bus, Seen
from .._toolkit.api import toolkit_rules
from .._toolkit.checks import Toolkit

_OURS_APPLIES = "Until then, only the built-in table applies."


class Dcgm(NamedTuple):
    """Each is None where it is not installed, and empty where it does not tell."""

    version: str | None
    exporter: str | None


class Bulletins(NamedTuple):
    version: str  # the date of the table that applies
    joined: str = ""  # its text, where the site's has been added to ours
    is_missing: bool = False
    older_date: str = ""  # of a site's table that is not used for that reason


def _look_at_dcgm(seen: Seen) -> Dcgm:
    from . import installed

    return Dcgm(installed.dcgm(), installed.exporter(seen.request.timeout / 2))


def _look_at_table(seen: Seen) -> Bulletins:
    from . import site_table, table_text

    ours = table_text.built_in()
    if not seen.request.bulletins:
        return Bulletins(ours.date)
    sites = site_table.load(seen.request.bulletins)
    if sites is None:
        return Bulletins(ours.date, is_missing=True)
    if sites.date < ours.date:
        return Bulletins(ours.date, older_date=sites.date)
    return Bulletins(sites.date, table_text.render(table_text.merged(ours, sites)))


def _judge_table(seen: Seen) -> Judgement:
    path, found = seen.request.bulletins, seen[Bulletins]
    evidence = [f"the built-in table is dated {found.version}"]
    if not path:
        yield Absent()
    elif found.is_missing:
        fix = f"Copy it to the node, or unset gpufleet_doctor_bulletins. {_OURS_APPLIES}"
        yield Finding("bulletins.missing", WARNING, f"the site's table of bulletins, {path}, is missing", evidence, fix)
    elif found.older_date:
        summary = f"{path} is dated {found.older_date}, and so is older than the built-in table of bulletins"
        fix = f"Update its rows and its date, or unset gpufleet_doctor_bulletins. {_OURS_APPLIES}"
        yield Finding("bulletins.outdated", WARNING, summary, evidence, fix)


def _judge_versions(seen: Seen) -> Judgement:
    from . import table_text, verdict_rules

    found, toolkit, dcgm = seen.get(Bulletins), seen.get(Toolkit), seen[Dcgm]
    table = table_text.parse(found.joined) if found and found.joined else table_text.built_in()
    yield from verdict_rules.of_driver(table, seen[Bus])
    if toolkit and toolkit.is_installed:
        beyond_old = verdict_rules.lacks(table, table_text.TOOLKIT, toolkit_rules.MINIMUM_SAFE)
        is_old = versions.parse(toolkit.version) < versions.parse(toolkit_rules.MINIMUM_SAFE)
        # The check toolkit drains no node, so a site that makes ours an error has to get ours.
        level = seen.request.severity.get("advisories.toolkit") or seen.request.severity.get("advisories")
        if is_old and not beyond_old and level != ERROR.value:
            yield Unchecked("the toolkit, of which toolkit.old has warned")
        else:
            yield from verdict_rules.of_program(table, table_text.TOOLKIT, toolkit.version or "")
    for product, version in ((table_text.DCGM, dcgm.version), (table_text.EXPORTER, dcgm.exporter)):
        if version is not None:
            yield from verdict_rules.of_program(table, product, version)


CHECKS = (
    # A check of its own, so that neither a hung mount nor a site's severity for advisories makes its faults count.
    Check(
        "bulletins",
        _judge_table,
        faults=["missing", "outdated"],
        probes=[Probe(_look_at_table, Bulletins, "reading the site's table of bulletins", version_of="bulletins")],
        if_hung=WARNING,
        gates=False,
        drains=False,
    ),
    Check(
        "advisories",
        _judge_versions,
        faults="driver old_branch toolkit dcgm dcgm_exporter".split(),
        probes=[Probe(_look_at_dcgm, Dcgm, "looking for DCGM", version_of="dcgm")],
        if_hung=WARNING,
        gates=False,
    ),
)
