"""Miscabling: cables that lead to the wrong leaf or nowhere, and links that are narrow or slow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._base import collector, printable
from . import fabric_rules, leaf_rules, rate_rules, slow_link_rules
from .fabric_rules import Cable
from .layout_rules import Layout, Port

ERROR, WARNING = "error", "warning"
WRONG_LEAF, DISPUTED, DOWN, NARROW, SLOW = "wrong_leaf", "disputed_leaf", "cable_down", "narrow_link", "slow_link"
_LINK_FROM = "The link from "
_RESEAT = "Reseat the cable at both ends, and replace it if the link does not recover."


class SwitchPort(NamedTuple):
    name: str
    guid: str
    port: int

    def __str__(self) -> str:
        return f"port {self.port} of {self.name}"


class Fault(NamedTuple):
    kind: str
    severity: str
    summary: str
    fix: str
    expected: str  # a leaf's name, or a rate
    found: str
    host: str | None = None
    rail: int | None = None
    device: str | None = None
    port: int | None = None
    guid: str | None = None
    switches: tuple[SwitchPort, ...] = ()  # the far end of a host's cable, or both ends of a trunk


@collector.paused()
def faults(layout: Layout) -> list[Fault]:
    """List them by host, and those between switches last."""
    cohorts = leaf_rules.cohorts(layout)
    found = [*_misplaced(layout, leaf_rules.misplaced(layout, cohorts))]
    found += [_slow_cable(layout, *case) for case in slow_link_rules.of_hosts(layout, cohorts)]
    ranks: dict[str | None, int] = {host: rank for rank, host in enumerate(layout.ports)}
    found.sort(key=lambda fault: ranks[fault.host])
    for cable, usual in slow_link_rules.of_strangers(layout):
        found.append(_slow_cable(layout, Port("", "", None, "", cable.guid, cable), cable, usual))
    for trunk, usual in slow_link_rules.of_trunks(layout):
        ends = _end(layout, trunk.one, trunk.one_port), _end(layout, trunk.other, trunk.other_port)
        found.append(_slow(f"The link between {ends[0]} and {ends[1]}", trunk.rate, usual)._replace(switches=ends))
    return found


def as_data(fault: Fault) -> dict[str, object]:
    return {**fault._asdict(), "switches": [end._asdict() for end in fault.switches]}


def without_host(summary: str, host: str) -> str:
    """Reword a fault's summary for a line that begins with its host already."""
    for lead, own in (("", "its "), (_LINK_FROM, "the link from its ")):
        if summary.startswith(named := f"{lead}{host} "):
            return own + summary.removeprefix(named)
    return summary


def _end(layout: Layout, switch: int, port: int) -> SwitchPort:
    return SwitchPort(layout.names[switch], fabric_rules.guid_text(switch), port)


def _of_port(layout: Layout, port: Port, fault: Fault) -> Fault:
    fault = fault._replace(host=port.host or None, rail=port.rail, device=port.device or None)
    fault = fault._replace(guid=fabric_rules.guid_text(port.guid) if port.guid else None)
    if port.cable is None:
        return fault
    return fault._replace(port=port.cable.port, switches=(_end(layout, port.cable.switch, port.cable.switch_port),))


def _subject(port: Port) -> str:
    if not port.host and port.cable:
        return f'the port {fabric_rules.guid_text(port.guid)} ("{printable.line(port.cable.description, 80)}")'
    own = f"{port.device} port {port.cable.port}".strip() if port.cable else port.device
    if port.rail is not None:
        return f"{port.host} {port.label} ({own})" if own else f"{port.host} {port.label}"
    if port.is_told_by_guid:
        return f"{port.host} {port.label}"
    return f"{port.host} {own if port.cable else port.label}"


def _misplaced(layout: Layout, cases: list[leaf_rules.Misplaced]) -> Iterator[Fault]:
    # Two cables are swapped if each is where the other belongs.
    by_move: dict[tuple[int, int], list[Port]] = {}
    for one in cases:
        if one.port.cable and not one.rival and len(one.expected) == 1:
            by_move.setdefault((one.port.cable.switch, one.expected[0]), []).append(one.port)
    partners: dict[Port, Port] = {}
    for (found, expected), ports in by_move.items():
        others = by_move.get((expected, found), [])
        if len(ports) == len(others) == 1:
            partners[ports[0]] = others[0]
        elif len(ports) == len(others) and [one.host for one in ports] == [one.host for one in others]:
            partners.update(zip(ports, others))
    for one in cases:
        yield _of_port(layout, one.port, _misplacement(layout, one, partners.get(one.port)))


def _misplacement(layout: Layout, case: leaf_rules.Misplaced, partner: Port | None) -> Fault:
    port, subject = case.port, _subject(case.port)
    expected = " or ".join(layout.names[leaf] for leaf in case.expected)
    if port.cable is None:
        where = f", but on its neighbours that port goes to {expected}" if expected else ""
        fix = "Check the cable and the port at both ends."
        return Fault(DOWN, WARNING, f"{subject} is not on the fabric{where}.", fix, expected, "")
    end = _end(layout, port.cable.switch, port.cable.switch_port)
    if case.rival:
        summary = f"{subject} goes to {end}, but on {case.rival} it goes to {expected}, and neither has a majority."
        return Fault(DISPUTED, ERROR, summary, "Check both cables against the cabling plan.", expected, end.name)
    fix = f"Move the cable to {expected}."
    if partner and partner.cable:
        other = _end(layout, partner.cable.switch, partner.cable.switch_port)
        fix = f"Swap it with the cable of {_subject(partner)}, which is in {other}."
    summary = f"{subject} goes to {end}, but on its neighbours that port goes to {expected}."
    return Fault(WRONG_LEAF, ERROR, summary, fix, expected, end.name)


def _slow_cable(layout: Layout, port: Port, cable: Cable, usual: str) -> Fault:
    link = f"{_LINK_FROM}{_subject(port)} to {_end(layout, cable.switch, cable.switch_port)}"
    return _of_port(layout, port, _slow(link, cable.rate, usual))


def _slow(link: str, rate: str, usual: str) -> Fault:
    is_narrow = rate_rules.width(rate) < rate_rules.width(usual)
    is_slow = rate_rules.lane_gbps(rate) < rate_rules.lane_gbps(usual)
    word = "narrow and slow" if is_narrow and is_slow else "narrow" if is_narrow else "slow"
    summary = f"{link} is {word}: it runs at {rate}, where links like it run at {usual}."
    return Fault(NARROW if is_narrow else SLOW, ERROR, summary, _RESEAT, usual, rate)
