"""Says whether a partition's value, as scontrol shows it, means the same as one that is written in slurm.conf."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..conf import value_rules

_TIMES = ("maxtime", "defaulttime")
_WORDS = {"infinite": "unlimited", "-1": "unlimited", "true": "yes", "false": "no", "(null)": "", "n/a": ""}
_FILLED_IN = {"oversubscribe": {"yes": "yes:4", "force": "force:4", "yes:1": "no"}}
_WHERE_UNSTATED = {
    "priority(?:tier|jobfactor)": "1",
    "(?:def|max)memper(?:cpu|node)": "unlimited",
    "allow(?:accounts|qos)": "all",
    "deny(?:accounts|qos)": "",
    "exclusive.*|oversubscribe": "no",
}
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


def written_for(key: str, stated: Mapping[str, str]) -> str | None:
    """Give what a partition's line says of a key that scontrol shows, if need be through other keys."""
    name = key.lower()
    if name == "jobdefaults":
        return ",".join(f"{part}={stated[part]}" for part in ("defcpupergpu", "defmempergpu") if part in stated)
    if name in stated:
        return stated[name]
    if name.startswith("priority") and "priority" in stated:
        return stated["priority"]
    return next((value for keys, value in _WHERE_UNSTATED.items() if re.fullmatch(keys, name)), None)


def agree(key: str, shown: str, written: str) -> bool:
    return _meaning(key.lower(), shown) == _meaning(key.lower(), written)


def _meaning(key: str, value: str) -> set[str]:
    plain = _WORDS.get(value.lower(), value.lower())
    if key in _TIMES and (time := _TIME.fullmatch(plain)):
        return {str(_minutes(*time.groups()))}
    if "memper" in key and plain == "0":
        return {"unlimited"}
    if key.endswith("nodes") and re.fullmatch(r"\d+k", plain):
        return {str(int(plain[:-1]) * 1024)}
    if key.startswith("exclusive") and plain == "none":
        return {"no"}
    if key.startswith("allow") and not plain:
        return {"all"}
    return set(value_rules.items(_FILLED_IN.get(key, {}).get(plain, plain))) - {"gang"}  # which is the cluster's alone


def _minutes(days: str | None, first: str, second: str | None, third: str | None) -> int:
    """After days, or in three parts, a time begins with hours. Otherwise it begins with minutes. Slurm rounds up."""
    hours, minutes, seconds = (first, second, third) if days or third else (None, first, second)
    return (int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes or 0) + (int(seconds or 0) + 59) // 60
