"""Reads what a CDI spec refers to. JSON is read as the YAML that it also is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._base.errors import ContentError
from .._editors import yaml_text


class Spec(NamedTuple):
    version: str
    kind: str
    names: frozenset[str]
    host_paths: frozenset[str]
    majors: dict[str, int]  # of the device files that are given one


def parse(text: str) -> Spec:
    top = yaml_text.mapping(text)
    devices = _entries(top, "devices")
    edits = [_edits(owner) for owner in (top, *devices)]
    nodes = [node for one in edits for node in _entries(one, "deviceNodes")]
    others = [entry for one in edits for key in ("mounts", "hooks") for entry in _entries(one, key)]
    return Spec(
        _text(top, "cdiVersion"),
        _text(top, "kind"),
        frozenset(_text(device, "name") for device in devices),
        frozenset(filter(None, map(_host_path, (*nodes, *others)))),
        {_host_path(node): int(node["major"]) for node in nodes if _text(node, "major").isdecimal()},
    )


def _host_path(entry: Mapping[str, Any]) -> str:
    return _text(entry, "hostPath") or _text(entry, "path")


def _text(owner: Mapping[str, Any], key: str) -> str:
    value = owner.get(key) or ""
    if not isinstance(value, str):
        raise ContentError(f"{key} must be a single value. Generate the spec again.")
    return value


def _edits(owner: Mapping[str, Any]) -> Mapping[str, Any]:
    edits = owner.get("containerEdits") or {}
    if not isinstance(edits, dict):
        raise ContentError("containerEdits must be a mapping. Generate the spec again.")
    return edits


def _entries(owner: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    entries = owner.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ContentError(f"{key} must be a list of mappings. Generate the spec again.")
    return entries
