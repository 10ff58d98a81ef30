"""Works out a variable's value, as it would arrive in a task's arguments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError

from . import _declarations

# The facts' own names, and the lookups behind which they could be read unseen.
_WAYS_TO_THE_FACTS = {"gpufleet", "ansible_gpufleet", "vars", "template"}
_OF_ALL_HOSTS = {"hostvars", "groups"}


def work_out(templar: Any, variables: Mapping[str, Any], name: str) -> Any:
    """Template a variable. It may refer to one of our defaults, also in a play that has not loaded that role."""
    try:
        value = templar.template(variables[name])
    except AnsibleError:
        with_defaults = {**_declarations.all_defaults(), **variables}
        value = templar.copy_with_new_env(available_variables=with_defaults).template(variables[name])
    omit = variables.get("omit")
    if isinstance(omit, str) and value == omit:
        raise AnsibleError("its value is omit. Leave the variable out instead.")
    return _plain(value, omit if isinstance(omit, str) else None)


def _plain(value: Any, omit: str | None) -> Any:
    """Drop what is omitted, and decrypt what is from a vault. From 2.19 on, ansible-core has done both."""
    if isinstance(value, Mapping):
        return {key: _plain(inner, omit) for key, inner in value.items() if omit is None or inner != omit}
    if isinstance(value, list):
        return [_plain(inner, omit) for inner in value if omit is None or inner != omit]
    return str(value) if hasattr(value, "__ENCRYPTED__") else value


def refer_to_facts(variables: Mapping[str, Any], names: Iterable[str]) -> bool:
    """Say whether any of these may depend on ansible_facts.gpufleet, also through other variables."""
    pending, seen = set(names), set(_OF_ALL_HOSTS)
    while pending:
        seen.add(name := pending.pop())
        words = {word for text in _templates(variables.get(name)) for word in re.findall(r"\w+", text)}
        if words & _WAYS_TO_THE_FACTS:
            return True
        pending |= words - seen
    return False


def _templates(value: Any) -> Iterator[str]:
    if isinstance(value, (Mapping, list)):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _templates(inner)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        yield value
