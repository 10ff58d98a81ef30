"""Undoing what the record says of one file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from .._base import entry_rules, files
from .._base.config_file import editing
from .._base.data import MISSING, Table, lookup, without
from .._base.entry_rules import Entry
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._editors import json_text, toml_text
from .._engines.api import Docker, daemon_json


def has_text(entry: Entry) -> bool:
    """Say whether the record has the file's text. It has none of a key, a program or a link."""
    return bool(entry.keys() & {"earlier", "written", "replaced"})


def restore_file(run: Run, entry: Entry) -> bool:
    """Undo what we did to a file, and say whether nothing of ours is left in it."""
    path = entry["name"]
    if not has_text(entry):
        if os.path.lexists(path) and run.act(f"remove {path}"):
            files.remove(path)
        return True
    with editing(run, path, lambda: "earlier" in entry, strict=False) as file:
        if not file.existed and ("written" in entry or "earlier" not in entry):
            return True
        text = entry_rules.text_without(entry, file.text)
        if text is entry_rules.TANGLED:
            run.pending.append(
                f"restoring {path}, since someone has edited what gpufleet wrote there. The file was left as it is. "
                "Take gpufleet's lines out by hand."
            )
            return False
        if text is None and os.path.islink(path):
            run.pending.append(
                f"removing {path}, which is now a link to {file.real}. Other hosts may use that file, so it was left "
                "as it is. Delete the link if this host does not need it."
            )
            return False
        file.save(text)
        return True


def restore_settings(run: Run, path: str, entries: Sequence[Entry], *, is_ours: bool, activation: Activation) -> None:
    def change(config: Table) -> tuple[Table, list[str]]:
        runtimes = config.get("runtimes") or {}
        for entry in reversed(entries):
            value = entry_rules.value_without(entry, lookup(config, entry["key"], MISSING))
            config = without(config, entry["key"]) if value is MISSING else _with(config, entry["key"], value)
        if (default := config.get("default-runtime")) in runtimes and default not in (config.get("runtimes") or {}):
            raise GpufleetError(
                f"{path}: your own default-runtime is {default}, and gpufleet would take that runtime out. "
                "Delete the key, or name another runtime."
            )
        return config, list({str(entry["key"][0]) for entry in entries})

    if not os.path.lexists(path):
        return
    language = json_text if path.endswith(".json") else toml_text
    docker = Docker()
    if path == docker.path:
        daemon_json.edit(run, docker, change, activation)
    with editing(run, path) as file:
        old = language.parse(file.text)
        new, _unused = change(old)
        if is_ours and not new and not os.path.islink(path):  # whose target may be other hosts' too
            file.save(None)
        elif path != docker.path:
            file.save(language.rewrite(file.text, old, new))


def _with(config: Table, key: Sequence[str], value: Any) -> Table:
    if len(key) > 1:
        inner = config.get(key[0])
        value = _with(inner if isinstance(inner, dict) else {}, key[1:], value)
    return {**config, key[0]: value}
