"""What gpu_runtime wrote for containerd, CRI-O, k3s or RKE2, and is no longer asked for.

The nvidia runtime is always asked for, so that leaves the default runtime, CDI, and containerd's CRI switch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..._base import leftovers
from ..._base.config_file import ConfigFile
from ..._base.data import KeyPath, Table, lookup
from ..._base.run import Run
from ..request_rules import RuntimeRequest
from .containerd_config_rules import Config
from .containerd_runtime_rules import DEFAULT, RUNTIMES
from .toml_source_rules import Sources

_CRIOS_DEFAULT = ("crio", "runtime", "default_runtime")
_CDI, _DISABLED = ("enable_cdi",), ("disabled_plugins",)
_STOCK = ("runc", "crun")


class Pruner:
    """Takes part in one edit of a daemon's files. `present` has their settings from before the edit."""

    def __init__(self, run: Run, present: Mapping[str, Table], request: RuntimeRequest) -> None:
        self.request = request
        looks = request.role and request.present and run.prunes is not None
        self.files = {path: leftovers.Settings(run, path, table) for path, table in present.items() if looks}

    def of_containerd(self, config: Config, resolved: RuntimeRequest) -> RuntimeRequest:
        """Change `config`, and give the request that the running daemon is held to."""
        if not self.files:
            return resolved

        def sites(key: tuple[str, ...]) -> Any:
            return self._sites({path: (*config.cri_key(path), *key) for path in config.cri_files})

        chosen = sites(DEFAULT)
        is_off = config.merges and sites(_CDI) is False
        afresh = self.request.resolved(None if chosen == "runc" else chosen, cdi_turned_off=is_off)
        unasked: list[KeyPath] = [DEFAULT] if self._leaves_default(afresh) else []
        if afresh.cdi != config.cri.get("enable_cdi"):
            unasked.append(_CDI)

        def is_asked(key: KeyPath) -> bool:
            return self.request.enable_cri if key == _DISABLED else key[2:] not in unasked

        def obstacle(key: KeyPath) -> str | None:
            if key == _DISABLED:
                return (
                    "no pod could run without CRI. If this node is to run no pods, put cri back into "
                    "disabled_plugins, and restart containerd."
                )
            runtimes = lookup(config.cri, RUNTIMES, {})
            is_gone = (chosen or "runc") not in runtimes and not (config.merges and chosen in (None, "runc"))
            return _lack_of(chosen or "runc") if key[2:] == DEFAULT and is_gone else None

        return self._prune(config, resolved, is_asked, obstacle)

    def of_crio(self, sources: Sources, resolved: RuntimeRequest) -> RuntimeRequest:
        """Change `sources`, and give the request that the running daemon is held to."""
        if not self.files:
            return resolved
        chosen = self._sites(dict.fromkeys(sources.tables, _CRIOS_DEFAULT))
        is_left = self._leaves_default(self.request.resolved(None if chosen in _STOCK else chosen))
        place = (*_CRIOS_DEFAULT[:2], "runtimes", chosen)
        is_there = chosen in (None, *_STOCK) or any(lookup(one, place) is not None for one in sources.tables.values())
        reason = None if is_there else _lack_of(chosen)
        return self._prune(sources, resolved, lambda key: not (is_left and key == _CRIOS_DEFAULT), lambda key: reason)

    def settle(self) -> None:
        for file in self.files.values():
            file.settle()

    def _leaves_default(self, afresh: RuntimeRequest) -> bool:
        return afresh.default is None and not afresh.in_kubernetes  # where kubernetes_gpu may have asked for it

    def _sites(self, keys: Mapping[str, KeyPath]) -> Any:
        """Give the site's own value of a setting. The last file that has it decides."""
        values = (lookup(self.files[path].site, key) for path, key in reversed(list(keys.items())))
        return next((value for value in values if value is not None), None)

    def _prune(
        self,
        planned: Sources,
        resolved: RuntimeRequest,
        is_asked: Callable[[KeyPath], bool],
        obstacle: Callable[[KeyPath], str | None],
    ) -> RuntimeRequest:
        for path, file in self.files.items():
            planned.tables[path] = file.prune(planned.tables[path], file.site, is_asked, obstacle, _last_word)
        if not any(file.unsettled for file in self.files.values()):
            return resolved
        return resolved._replace(default=bool(resolved.default), cdi=bool(resolved.cdi))


def _last_word(key: KeyPath) -> str:
    return str(key[-1])


def _lack_of(runtime: str) -> str:
    return f"the earlier default, {runtime}, is no longer defined. Define it, or set gpu_runtime_default."


def of_rancher(run: Run, drop_in: ConfigFile, resolved: RuntimeRequest) -> bool:
    """Say whether nvidia is to stop being the default, also where an earlier run has removed the drop-in for that."""
    is_open = resolved.role and resolved.present and resolved.default is None and not resolved.in_kubernetes
    if not (is_open and leftovers.file_entry(run, drop_in.path)):
        return False
    return not drop_in.existed or leftovers.should_prune(run, f"default-runtime in {drop_in.path}")


def settle_rancher(run: Run, drop_in: ConfigFile) -> None:
    if not run.pending:  # as its restart may be
        leftovers.forget(run, {"kind": "file", "name": drop_in.path})
