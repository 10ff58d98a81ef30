"""Judges a GPU by its Xids, and by what its driver says of it now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._system.check_rules import ERROR, WARNING, Finding, Severity, some
from .._system.seen_rules import LogEvent
from . import xid_rules
from .history_rules import LOST, XID
from .xid_rules import NOTHING, REBOOT, RECOVERY, RESET, WATCH

RESET_IT = "Once the GPU is idle, run `nvidia-smi -r -i {}`, or reboot."
_REBOOT_IT = "Reboot the node."
_REPAIR = " If it recurs, have the card repaired."
_IMEX = "5"
_NEEDS = {  # by the number of the driver's recovery action
    "1": ("a reset", RESET_IT),
    "2": ("a reboot", _REBOOT_IT),
    "3": ("its peer-to-peer traffic stopped", "Let the jobs end, and run the doctor again for the next step."),
    "4": ("a drain and a reset", RESET_IT),
    _IMEX: ("its IMEX domain recovered", "Once the domain's jobs have ended, restart nvidia-imex on its nodes."),
    "6": ("a reset of its bus", _REBOOT_IT),
    "7": ("a reboot", _REBOOT_IT),
}
_ADVICE = {
    54: "Check the card's power cables.",
    78: "Install a guest driver that suits the host's.",
}
# After these the driver asks for a recovery, so if it asks for none, the GPU has had it.
_RECOVERED_FROM = {48, 79, 94, 95, 119, 120, 140, 143, *range(144, 151), RECOVERY}
_OF_MEMORY = {48, 64, 95, 140}


class DriversWord(NamedTuple):
    action: int | None = None  # the recovery action
    uncorrected: int | None = None  # memory errors since the last reset


def rated(name: str, finding: str, own: Severity | None, site: Mapping[str, str]) -> Severity | None:
    """Apply the site's most particular entry. Only one for the code itself makes a finding of a silent code."""
    level = site.get(name) or (own and (site.get(finding) or site.get(finding.partition(".")[0])))
    return Severity(level) if level else own


def sign_of_loss(address: str, events: Sequence[LogEvent]) -> LogEvent | None:
    own = (event for event in events if event.device == address)
    return next((event for event in own if event.kind == LOST or (event.kind, event.code) == (XID, 79)), None)


def loss(summary: str, signs: Mapping[str, str], events: Sequence[LogEvent]) -> Finding:
    """The Xids that led up to it are evidence."""
    own = [event for event in events if event.device in signs and event.kind in (XID, LOST) and event.grade != NOTHING]
    before = [event.line for event in own if event.kind == XID and event.line not in signs.values()]
    evidence = some([*(f"{address}: {sign}" for address, sign in signs.items()), *before])
    fix = f"Power-cycle the node.{_REPAIR}"
    return Finding("gpus.lost", ERROR, summary, evidence, fix, gpus=list(signs), place=own[0].place if own else 0)


def judge(address: str, events: Sequence[LogEvent], site: Mapping[str, str], word: DriversWord) -> Finding | None:
    """Give one finding, which names the first of its worst Xids. The others are evidence."""
    own = _as_of_now(address, [event for event in events if (event.kind, event.device) == (XID, address)], word)
    levels = {event: rated(f"xid.{event.code}", "gpus.xid", _severity(event, word), site) for event in own}
    severity = ERROR if ERROR in levels.values() else WARNING
    worst = [event for event in own if levels[event] is severity]
    if not worst:
        return None
    cause = next((event for event in worst if not event.grade.isdigit()), None)
    need, fix = _remedy(worst, word)
    summary = f"GPU {address} needs {need}" if need else f"GPU {address} has logged"
    if cause:
        summary += f"{' after' if need else ''} Xid {cause.code} ({xid_rules.meaning(cause.code)})"
    shown = dict.fromkeys([cause or worst[0], *worst, *own])
    evidence = some(dict.fromkeys(event.line for event in shown))
    names = list(dict.fromkeys(f"xid.{event.code}" for event in shown if levels[event]))
    fix = fix.format(address)
    return Finding("gpus.xid", severity, summary, evidence, fix, gpus=[address], xids=names, place=worst[0].place)


def _as_of_now(address: str, events: list[LogEvent], word: DriversWord) -> list[LogEvent]:
    """Put the driver's present verdict in place of the logged one, and drop what it shows to be over."""
    if word.action is None:
        return events
    if word.action:
        kept = [event for event in events if event.code != RECOVERY or event.grade == str(word.action)]
        line = f"NVML gives the recovery action {word.action}"
        return [*kept, LogEvent(2**31, XID, address, RECOVERY, str(word.action), line)]
    # It has asked for a recovery, and no longer does: all that came before is over.
    since = max((event.place for event in events if event.code == RECOVERY), default=0)
    return [
        event
        for event in events
        if _is_unreset(event, word)
        or (event.place > since and not (event.code in _RECOVERED_FROM and event.grade in (RESET, REBOOT)))
    ]


def _is_unreset(event: LogEvent, word: DriversWord) -> bool:
    return event.code in _OF_MEMORY and bool(word.uncorrected)


def _severity(event: LogEvent, word: DriversWord) -> Severity | None:
    if event.grade.isdigit():
        return WARNING if event.grade == _IMEX else ERROR
    if event.grade == NOTHING:
        return None
    # A double-bit error is always counted, and only a reset clears the count.
    may_be_over = word.action == 0 or (event.code == 48 and word.uncorrected == 0)
    return WARNING if event.grade == WATCH or (may_be_over and not _is_unreset(event, word)) else ERROR


def _remedy(events: Sequence[LogEvent], word: DriversWord) -> tuple[str, str]:
    """Say what the GPU needs, if anything is known, and how to give it that."""
    verdict = next((event.grade for event in events if event.grade.isdigit()), None)
    grades = {event.grade for event in events if _severity(event, word) is ERROR}
    if REBOOT in grades:
        return "a reboot", _REBOOT_IT + _REPAIR
    if verdict or RESET in grades:
        need, fix = _NEEDS.get(verdict or "1", (f"the recovery action {verdict}", _REBOOT_IT))
        if fix == RESET_IT and word.action is None:
            fix += " Only a reboot is sure to end this finding, since the log shows no reset."
        return need, fix + _REPAIR
    if events[0].grade == RESET:
        return "", f"The GPU may have been reset since. If not: {RESET_IT}"
    return "", _ADVICE.get(events[0].code, "If it recurs, send the file from `gpufleet report` to the vendor.")
