"""Works out what containerd makes of its files: versions, imports and the CRI section that counts."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

from ..._base.data import Table, lookup, merged, show
from ..._base.versions import Version
from .toml_source_rules import SourceError, Sources

_CRI_PLUGIN = {
    1: "cri",
    2: "io.containerd.grpc.v1.cri",
    3: "io.containerd.cri.v1.runtime",
    4: "io.containerd.cri.v1.runtime",
}
_FIRST_READER = {3: (2, 0), 4: (2, 3)}
_FIRST_THAT_MIGRATES_EACH_FILE = (2, 3)
_CRI_NAMES = ("cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images")


def _names_plugins(table: Table) -> bool:
    """Say whether a file has names of plugins, which differ between the versions."""
    # Docker's stock file only turns CRI off, which is undone with the edit.
    disables_others = table.get("disabled_plugins") not in (None, [], ["cri"])
    return bool(table.get("plugins") or table.get("required_plugins")) or disables_others


class Config(Sources):
    """containerd's files. Where its `installed` version is empty, 1.x's rules apply if 1.x could read them."""

    def __init__(self, tables: Mapping[str, Table], installed: Version) -> None:
        super().__init__(tables)
        self.installed = installed
        self.main = next(iter(tables))
        self.version = self._main_version()
        # 2.x merges an import into what came before. In 1.x it replaces the plugin's whole section.
        self.merges = installed >= (2,) or self.version >= 3
        for path in tables:
            self._check_version(path)
            self._check_names(path)

    def cri_key(self, path: str) -> tuple[str, str]:
        return "plugins", _CRI_PLUGIN[self.tables[path].get("version") or self.version]

    def cri_value(self, path: str, key: tuple[str, ...], kind: type) -> Any:
        return self.get(path, (*self.cri_key(path), *key), kind)

    def cri_error(self, path: str, key: tuple[str, ...], message: str) -> SourceError:
        return SourceError(path, (*self.cri_key(path), *key), message)

    @property
    def cri_files(self) -> list[str]:
        """The files whose CRI section takes effect."""
        having = [path for path in self.tables if self.cri_value(path, (), dict) is not None]
        return having if self.merges else having[-1:]

    @property
    def masked_files(self) -> list[str]:
        return [path for path in self.tables if self.cri_value(path, (), dict) and path not in self.cri_files]

    @property
    def cri(self) -> Table:
        return reduce(merged, (self.cri_value(path, (), dict) for path in self.cri_files), {})

    def owner(self, *keys: tuple[str, ...]) -> str:
        """Find the file in which a change to the first key takes effect; the other keys name where else it belongs."""
        for key in keys:
            for path in reversed(self.cri_files):
                if lookup(self.tables[path], (*self.cri_key(path), *key)) is not None:
                    return path
        others = self.migrated_files if self.merges else self.cri_files
        return others[-1] if others else self.main

    @property
    def migrated_files(self) -> list[str]:
        """Version 2 imports of a newer file that have runtimes. Up to 2.2, a newer table of runtimes hides theirs."""
        if self.version < 3 or self.installed >= _FIRST_THAT_MIGRATES_EACH_FILE:
            return []
        return [path for path in self.runtime_files if self.tables[path].get("version") == 2]

    @property
    def runtime_files(self) -> list[str]:
        return [path for path in self.tables if self.cri_value(path, ("containerd",), dict)]

    @property
    def needs_version(self) -> bool:
        """Whether the main file has to state its version, without which containerd 2 ignores CRI's settings."""
        return self.version == 2 and not any(table.get("version") for table in self.tables.values())

    def top_level(self, *key: str) -> str | None:
        return next(filter(None, (self.get(path, key, str) for path in reversed(self.tables))), None)

    def disabling_cri(self) -> dict[str, list[str]]:
        """Give CRI's names in each file's disabled_plugins. The lists of all files add up."""
        found = {}
        for path in self.tables:
            disabled = self.get(path, ("disabled_plugins",), list) or []
            if names := [name for name in disabled if name in _CRI_NAMES]:
                found[path] = names
        return found

    def _main_version(self) -> int:
        stated = [version for path in self.tables if (version := self.get(path, ("version",), int))]
        main = self.tables[self.main]
        has_version_1_names = any("." not in name for name in self.get(self.main, ("plugins",), dict) or {})
        if main.get("version") or (stated and not has_version_1_names):
            return int(stated[0])
        is_on_1x = () < self.installed < (2,)
        return 1 if main and (is_on_1x or any(map(_names_plugins, self.tables.values()))) else 2

    def _check_version(self, path: str) -> None:
        version = self.tables[path].get("version")
        if not version:
            return
        if version not in _CRI_PLUGIN:
            raise SourceError(
                path,
                ("version",),
                f"config version {version} is not known. gpufleet can edit only versions 1 to 4, so check the number.",
            )
        if version > self.version or (version < self.version and not self.merges):
            raise SourceError(
                path,
                ("version",),
                f"this import has version {version} and {self.main} has version {self.version}, so containerd rejects "
                f"it or drops settings. Rewrite it as version {self.version}, or remove it if nvidia-ctk left it.",
            )
        if self.installed and self.installed < _FIRST_READER.get(version, ()):
            installed = ".".join(map(str, self.installed))
            raise SourceError(
                path, ("version",), f"containerd {installed} cannot read version {version}. Upgrade containerd first."
            )

    def _check_names(self, path: str) -> None:
        right = self.cri_key(path)[1]
        for name in dict.fromkeys(_CRI_PLUGIN.values()):
            key = ("plugins", name)
            if name == right or (table := self.get(path, key, dict)) is None:
                continue
            message = f"{show(key)} belongs to another config version; this file's name for it is {show((right,))}."
            if "cri" in (name, right):
                raise SourceError(path, key, f"{message} Rename the table, or state the version it was written for.")
            if "containerd" in table:
                self.warnings.append(f"{path}: {message} Its runtimes were not taken into account.")
