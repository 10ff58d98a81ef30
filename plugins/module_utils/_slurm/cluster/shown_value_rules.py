"""Says whether a partition's value, as scontrol shows it, means the same as one that is written in slurm.conf."""

from __future__ import annotations

import re

from ..conf import value_rules

_TIMES = ("maxtime", "defaulttime")
_WORDS = {"infinite": "unlimited", "-1": "unlimited", "true": "yes", "false": "no", "(null)": "", "n/a": ""}
_FILLED_IN = {"oversubscribe": {"yes": "yes:4", "force": "force:4", "yes:1": "no"}}
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


def agree(key: str, shown: str, written: str) -> bool:
    return _meaning(key.lower(), shown) == _meaning(key.lower(), written)


def _meaning(key: str, value: str) -> set[str]:
    plain = _WORDS.get(value.lower(), value.lower())
    if key in _TIMES and (time := _TIME.fullmatch(plain)):
        return {str(_minutes(*time.groups()))}
    if "memper" in key and plain == "0":
        return {"unlimited"}
    if key.startswith("allow") and not plain:
        return {"all"}
    return set(value_rules.items(_FILLED_IN.get(key, {}).get(plain, plain)))


def _minutes(days: str | None, first: str, second: str | None, third: str | None) -> int:
    """After days, or in three parts, a time begins with hours. Otherwise it begins with minutes. Slurm rounds up."""
    hours, minutes, seconds = (first, second, third) if days or third else (None, first, second)
    return (int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes or 0) + (int(seconds or 0) + 59) // 60
