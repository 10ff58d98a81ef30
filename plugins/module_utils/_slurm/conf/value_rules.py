"""Values for Slurm's files: checking them, and merging lists by meaning."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from ..._base.errors import ContentError
from ..._editors import hostlist
from .slurm_text import name_of

_LISTS = set(
    """accountingstorageenforce accountingstoragetres accountingstoreflags allowaccounts allowgroups allowqos
    authalttypes clifilterplugins communicationparameters debugflags denyaccounts denyqos dependencyparameters features
    flags grestypes healthchecknodestate jobacctgatherparams jobsubmitplugins launchparameters licenses priorityflags
    privatedata prologflags reconfigflags schedulerparameters selecttypeparameters slurmctldparameters slurmdparameters
    taskplugin taskpluginparam""".split()
)
_RESOURCE_UNIT = re.compile(r"cr_(?:core|cpu|socket|board)(?:_memory)?|cr_memory")
_TRUTHS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}


def checked(values: Any, owner: str) -> dict[str, str | None]:
    """Check keys and values, and write the values as Slurm does. None, which removes a key, stays."""
    if not isinstance(values, Mapping):
        raise ContentError(f"{owner} is not a mapping of keys to values. Write it like {{Gres: 'gpu:2'}}.")
    seen: dict[str, str] = {}
    for key in values:
        if not re.fullmatch(r"[A-Za-z0-9_.]+", str(key)) or str(key).lower() == "include":
            raise ContentError(f"{key!r} in {owner} is not a key of Slurm's. Correct it.")
        if seen.setdefault(name_of(str(key)), key) != key:
            raise ContentError(f"{seen[name_of(str(key))]} and {key} in {owner} are one key to Slurm. Keep one.")
    return {str(key): None if value is None else text_of(value, key) for key, value in values.items()}


def text_of(value: Any, key: str) -> str:
    if isinstance(value, list):
        return ",".join(text_of(item, key) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = str(value)
    if isinstance(value, Mapping) or value is None:
        raise ContentError(f"the value of {key} is not a word, a number or a list. Correct it.")
    if re.search(r"[\x00-\x08\n-\x1f\x7f\x85\u2028\u2029]", text):
        raise ContentError(f"the value of {key} holds a line break or a control character. Take it out.")
    if '"' in text and (text.startswith('"') or re.search(r"\s", text)):
        raise ContentError(f"the value of {key} holds a double quote that Slurm cannot read. Take it out.")
    return text


def items(value: str) -> list[str]:
    """Split a list at the commas outside brackets."""
    return re.findall(r"(?:[^,\[(]|\[[^\]]*\]?|\([^)]*\)?)+", value)


def has(value: str, item: str) -> bool:
    return any(present.lower().rpartition("/")[2] == item.lower().rpartition("/")[2] for present in items(value))


def is_true(value: str) -> bool:
    return value.lower() in ("yes", "true", "up", "1")


def merged(key: str, present: str | None, wanted: str | None, replace: Collection[str] = ()) -> str | None:
    """Choose the value to write, which is `present` itself where that already means what is wanted."""
    name = name_of(key)
    if present is None or wanted is None or name in replace:
        return wanted
    if name == "nodes":
        return _with_nodes(present, wanted)
    if name in _LISTS or name == "gres":
        return _with_items(name, present, wanted)
    return present if _TRUTHS.get(present.lower(), present) == _TRUTHS.get(wanted.lower(), wanted) else wanted


def _with_nodes(present: str, wanted: str) -> str:
    if "ALL" in (present.upper(), wanted.upper()):
        return present if present.upper() == "ALL" else wanted
    names = hostlist.expand(present)
    known = set(names)
    added = [name for name in dict.fromkeys(hostlist.expand(wanted)) if name not in known]
    if not added:
        return present
    if hostlist.fold(names) == present:
        return hostlist.fold(names + added)
    return f"{present},{hostlist.fold(added)}".lstrip(", ")


def _with_items(name: str, present: str, wanted: str) -> str:
    """Merge two lists. An item takes the place of those about the same thing, such as all of a node's GPUs."""
    result = items(present)
    for identity in dict.fromkeys(_identity(name, item) for item in items(wanted)):
        new = [item for item in items(wanted) if _identity(name, item) == identity]
        places = [index for index, item in enumerate(result) if _identity(name, item) == identity]
        if sorted(_plain(name, result[index]) for index in places) != sorted(_plain(name, item) for item in new):
            place = places[0] if places else len(result)
            result = [item for index, item in enumerate(result) if index not in places]
            result[place:place] = new
    if result == items(present):
        return present
    asked = [_plain(name, item) for item in items(wanted)]
    stand_alone = ("none", "all") if name == "taskplugin" or name.startswith("allow") else ()
    return ",".join(item for item in result if _plain(name, item) not in stand_alone or _plain(name, item) in asked)


def _plain(name: str, item: str) -> str:
    if name.startswith(("allow", "deny", "features", "licenses")) and item.upper() != "ALL":
        return item
    return item.lower().removeprefix("task/")


def _identity(name: str, item: str) -> str:
    plain = _plain(name, item)
    if name == "selecttypeparameters" and _RESOURCE_UNIT.fullmatch(plain):
        return "the unit"
    return plain.partition(":" if name in ("gres", "licenses") else "=")[0]
