"""Plans the nvidia runtime in CRI-O's files. A later file replaces a key, and a runtime's whole table."""

from __future__ import annotations

from typing import Any

from ..._base.data import Table, lookup
from ..request_rules import NAME, PROGRAM, RuntimeRequest
from .toml_source_rules import Sources

_RUNTIMES = ("crio", "runtime", "runtimes")
_DEFAULT = ("crio", "runtime", "default_runtime")
_NVIDIA = (*_RUNTIMES, NAME)
_STOCK = ("crun", "runc")  # CRI-O's packages name one as the default, so that is no sign of a choice
_NOT_INHERITED = ("runtime_path", "runtime_config_path", "inherit_default_runtime", "platform_runtime_paths")


def apply(sources: Sources, drop_in: str, request: RuntimeRequest) -> RuntimeRequest:
    """Change `sources`, and give the request with what was automatic resolved."""
    chosen = _effective(sources, _DEFAULT, str)
    request = request.resolved(None if chosen in _STOCK else chosen)
    if request.cdi is False:
        sources.warnings.append("CDI cannot be turned off in CRI-O, so it stays on.")
    for path in sources.tables:
        if request.drops_default and sources.get(path, _DEFAULT, str) == NAME:
            sources.remove(path, _DEFAULT)
        if not request.present:
            sources.remove(path, _NVIDIA)
    if request.present and request.default and chosen != NAME:
        order = list(sources.tables)
        later = [path for path in order[order.index(drop_in) :] if sources.get(path, _DEFAULT, str)]
        sources.put(later[-1] if later else drop_in, _DEFAULT, NAME)
    if request.present and _effective(sources, _NVIDIA, dict) is None:
        inherited = {key: value for key, value in base_runtime(sources).items() if key not in _NOT_INHERITED}
        sources.put(drop_in, _NVIDIA, {"runtime_path": PROGRAM, **inherited, "runtime_type": "oci"})
    return request


def base_runtime(sources: Sources) -> Table:
    """Find the runtime to copy, which tells, among other things, where the package has put conmon."""
    defaults = [sources.get(path, _DEFAULT, str) for path in reversed(sources.tables)]
    for name in (*(name for name in defaults if name and name != NAME), *_STOCK):
        table: Table | None = _effective(sources, (*_RUNTIMES, name), dict)
        if table and table.get("runtime_type", "") in ("", "oci"):
            return table
    return {}


def program(sources: Sources) -> str:
    return str((_effective(sources, _NVIDIA, dict) or {}).get("runtime_path") or PROGRAM)


def files_with_runtime(sources: Sources) -> list[str]:
    return [path for path in sources.tables if sources.get(path, _NVIDIA, dict) is not None]


def differences(sources: Sources, request: RuntimeRequest, loaded: Table) -> list[str]:
    """Say how the running CRI-O, by its own report, differs from the files in what was asked."""
    wanted, running = _effective(sources, _NVIDIA, dict), lookup(loaded, _NVIDIA)
    same_program = not (wanted and running) or wanted.get("runtime_path") in (None, "", running.get("runtime_path"))
    agreement = {"the nvidia runtime": (wanted is None) == (running is None) and same_program}
    if request.default or request.drops_default:
        is_default = _effective(sources, _DEFAULT, str) == NAME
        agreement["the default runtime"] = (lookup(loaded, _DEFAULT) == NAME) == is_default
    return [name for name, agrees in agreement.items() if not agrees]


def _effective(sources: Sources, key: tuple[str, ...], kind: type) -> Any:
    values = [sources.get(path, key, kind) for path in sources.tables]
    return next((value for value in reversed(values) if value is not None), None)
