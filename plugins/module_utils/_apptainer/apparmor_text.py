"""Finds which programs an AppArmor policy's profiles attach to."""

from __future__ import annotations

import re

_HEAD = re.compile(
    r"""^[ \t]* (?:profile [ \t]+ (?:\S+ [ \t]+)?? )?   # its name is optional
    "?( (?:/|@\{) [^\s"]* )"?                            # the attachment
    (?:[ \t]+ [^\n\#]*?)? [ \t]\{ [ \t\r]* (?:\#.*)? $""",
    re.M | re.X,
)
_VARIABLE = re.compile(r"^[ \t]*@\{(\w+)\}[ \t]*\+?=[ \t]*([^#\r\n]*)", re.M)
_GLOBS = {"**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")", ",": "|"}
_STOCK_VARIABLES = {"multiarch": ["*-linux-gnu*"]}


def attaches(policy: str, program: str) -> bool:
    variables = dict(_STOCK_VARIABLES)
    for name, values in _VARIABLE.findall(policy):
        variables[name] = [*variables.get(name, []), *values.replace('"', "").split()]
    return any(_matches(_substituted(pattern, variables), program) for pattern in _HEAD.findall(policy))


def _substituted(pattern: str, variables: dict[str, list[str]]) -> str:
    for _round in range(5):  # a variable may name another
        pattern = re.sub(r"@\{(\w+)\}", lambda found: "{" + ",".join(variables.get(found[1], ["?!"])) + "}", pattern)
    return pattern


def _matches(pattern: str, program: str) -> bool:
    parts = re.findall(r"\*\*|\[[^\]]+\]|.", pattern)
    expression = "".join(_GLOBS.get(part) or (part if len(part) > 1 else re.escape(part)) for part in parts)
    try:
        return bool(re.fullmatch(expression, program))
    except re.error:  # AppArmor would refuse it too
        return False
