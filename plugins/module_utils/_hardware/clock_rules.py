"""Slowdown by the hardware, which halves the clocks or worse. The software's power cap is normal under load."""

from __future__ import annotations

from .._system.check_rules import Finding, Judgement, Unchecked
from .._system.seen_rules import Seen
from . import board_rules, counter_rules
from .seen_rules import SAMPLES, Hardware

_CAUSES = {
    "heat": ("is slowed down by heat", "Check its fans or coolant, its air intake, and its heat sink."),
    "brake": ("is slowed down by the power brake", "Check the power supplies and their feeds, and the BMC's log."),
    "slowdown": ("is slowed down by its hardware", "Check its cooling and its power cables, and the BMC's log."),
}


def judge(seen: Seen) -> Judgement:
    slowed_now = []
    for gpu in board_rules.answering(seen):
        address = gpu["bus_id"]
        if found := counter_rules.too_fast(seen, gpu, *_CAUSES):
            what, fix = _CAUSES[found[0].sign]
            fix += f" To end this finding after the repair, reboot, or remove {SAMPLES}."
            evidence = [one.evidence for one in found]
            yield Finding("clocks.slowdown", found[0].severity, f"GPU {address} {what}", evidence, fix, gpus=[address])
        elif counter_rules.slowdown_of(gpu["readings"]):
            slowed_now.append(address)
    if slowed_now:
        yield Unchecked(f"whether the present slowdown of {', '.join(slowed_now)} lasts. Later health checks will tell")
    if fault := seen[Hardware].samples_fault:
        yield Unchecked(f"whether a slowdown lasts, since {fault}")
