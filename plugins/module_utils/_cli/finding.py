"""The command that looks up a finding, or all findings of a check."""

from __future__ import annotations

import difflib
import sys
from argparse import Namespace

from .._base import printable
from .._base.errors import GpufleetError
from .._doctor import catalogue, meaning_text, meanings


def run(options: Namespace) -> int:
    name = options.name
    check = name.partition(".")[0]
    if name in catalogue.IDS:
        findings = [name]
    elif name in catalogue.CHECKS:
        findings = [f"{check}.{fault}" for fault in catalogue.CHECKS[check].faults]
    else:
        raise GpufleetError(f"The doctor has no finding or check `{printable.line(name, 60)}`. {_hint(name)}")
    about_check = meanings.purpose(check)
    if page := meaning_text.TOPICS[check].page:
        about_check += f" The manual has more in docs/{page}."
    sys.stdout.write("\n\n".join([*map(_described, findings), about_check]) + "\n")
    return 0


def _described(finding: str) -> str:
    meaning = meanings.meaning_of(finding)
    return f"{finding}: {meaning.text}\n  Severity: {meaning.severity}.\n  Fix: {meaning.fix}"


def _hint(name: str) -> str:
    if name.startswith(("xid.", "sxid.")):
        return "Xids are reported as gpus.xid, and SXids as nvswitch.sxid."
    if nearest := difflib.get_close_matches(name, [*catalogue.IDS, *catalogue.CHECKS], n=1):
        return f"The nearest is {nearest[0]}."
    return f"The checks are: {', '.join(catalogue.CHECKS)}."
