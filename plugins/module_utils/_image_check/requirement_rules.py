"""NVIDIA_REQUIRE_* against a node. A space is OR and a comma is AND; None is "cannot be told"."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from operator import eq, ge, gt, le, lt, ne

from .._base import versions
from .._base.errors import ContentError

Node = Mapping[str, Sequence[str]]  # the values of cuda, driver, arch and brand, where known; one for each kind of GPU
_CUDA_OF_BRANCH = {
    450: "11.0",
    460: "11.2",
    470: "11.4",
    510: "11.6",
    515: "11.7",
    520: "11.8",
    525: "12.0",
    530: "12.1",
    535: "12.2",
    545: "12.3",
    550: "12.4",
    555: "12.5",
    560: "12.6",
    565: "12.7",
    570: "12.8",
    575: "12.9",
    580: "13.0",
    590: "13.1",
    595: "13.2",
    610: "13.3",
}
_OPERATORS = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_TERM = re.compile(r"(cuda|driver|arch)(!=|[<>]=?|=)(\d{1,9}(?:\.\d{1,9})*)|(brand)(!?=)(\w+)", re.I | re.ASCII)


def cuda_of(driver: str) -> str | None:
    return _CUDA_OF_BRANCH.get(int(driver.partition(".")[0]))


def requirements_in(env: Mapping[str, str]) -> dict[str, str]:
    found = {name: value for name, value in env.items() if name.startswith("NVIDIA_REQUIRE_") and value.strip()}
    found.pop("NVIDIA_REQUIRE_JETPACK", None)  # it names mounts
    if is_legacy(env) and (version := versions.parse(env["CUDA_VERSION"])):
        found["CUDA_VERSION"] = "cuda>={}.{}".format(*version)
    return found


def is_legacy(env: Mapping[str, str]) -> bool:
    return bool(env.get("CUDA_VERSION")) and not env.get("NVIDIA_REQUIRE_CUDA")


def holds(requirement: str, node: Node) -> bool | None:
    answers = [_all_hold(choice, node) for choice in requirement.split()]
    if True in answers:
        return True
    return None if None in answers else False


def _all_hold(terms: str, node: Node) -> bool | None:
    answers = [_term(term, node) for term in terms.split(",") if term]
    if False in answers:
        return False
    return None if None in answers else True


def _term(term: str, node: Node) -> bool | None:
    if not (match := _TERM.fullmatch(term)):
        raise ContentError(f"{term[:60]} is no condition on cuda, driver, arch or brand")
    name, sign, wanted = filter(None, match.groups())
    have = node.get(name.lower())
    key = str.lower if name.lower() == "brand" else _number
    return all(_OPERATORS[sign](key(value), key(wanted)) for value in have) if have else None


def _number(text: str) -> list[int]:
    return [*map(int, text.split(".")), 0, 0, 0][:4]
