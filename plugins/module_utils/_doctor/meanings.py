"""Joins the texts about checks and findings with what the checks' own records say."""

from __future__ import annotations

from .._system.check_rules import ERROR
from . import catalogue
from .meaning_text import OF_ANY_CHECK, TOPICS, UNREADABLE_IS_MILD_IF, Meaning


def purpose(check: str) -> str:
    """Say what a check looks at, and what its errors do to a node."""
    drains = check in catalogue.STANDARD and catalogue.CHECKS[check].drains
    if check in catalogue.AT_THE_GATE:
        effect = "holds the gate and drains the node" if drains else "holds the gate, and drains the node only there"
    else:
        effect = (
            "drains the node, but does not hold the gate" if drains else "neither drains the node nor holds the gate"
        )
    topic = TOPICS[check]
    has_errors = any(meaning.worst is ERROR for meaning in topic.faults.values())
    subject = "An error" if has_errors else "A finding that you make an error"
    return f"The check `{check}` looks at {topic.looks_at}. {subject} {effect}."


def meaning_of(finding: str) -> Meaning:
    name, _dot, fault = finding.partition(".")
    check = catalogue.CHECKS[name]
    if fault == "hung":
        return Meaning(check.if_hung, *OF_ANY_CHECK[fault])
    if fault != "unreadable":
        return TOPICS[name].faults[fault]
    if name in UNREADABLE_IS_MILD_IF:
        return Meaning(ERROR, *OF_ANY_CHECK[fault], mild_if=UNREADABLE_IS_MILD_IF[name])
    return Meaning(check.if_unreadable, *OF_ANY_CHECK[fault])
