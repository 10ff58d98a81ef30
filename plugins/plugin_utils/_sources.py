"""The source that goes to a node: parts of the collection's library, and the controller's pynvml, tomli and PyYAML."""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..module_utils._base import carried
from ..module_utils._base.errors import GpufleetError

_LIBRARY = Path(__file__).resolve().parents[1] / "module_utils"
_RELATIVE_IMPORT = re.compile(r"^( *)(from \..* import (?:\([^)]*\)|.*))", re.M)
_STATEMENT = re.compile(r"from (\.+)([\w.]*) import (\([^)]*\)|[^;#\n]*)")
_FROM_API = re.compile(r"from (\.+)(\w+)\.api import (\([^)]*\)|[\w, ]*)")
TOOL = "_cli.main"
_DISTRIBUTIONS = {"pynvml": "nvidia-ml-py", "tomli": "tomli", "yaml": "PyYAML"}


class _Module(NamedTuple):
    text: str
    imports: list[str]  # some are names within modules
    late_imports: list[str]


def for_step(module: str) -> dict[str, str]:
    """Collect what a step imports. One that may install the node tool gets the tool's source too."""
    sources = needed_by([module, "_node.dispatch"])
    if "gpufleet._system.node_tool" not in sources:
        return sources
    tool = needed_by([TOOL])
    return {**sources, **tool, carried.TOOL_MODULES: " ".join(tool)}


def needed_by(entries: Iterable[str], with_late_imports: bool = True) -> dict[str, str]:
    """Collect the source by module name. `entries` are modules of the library, which a node knows as `gpufleet`."""
    found: dict[str, str] = {}
    pending, tried = {f"gpufleet.{entry}" for entry in entries}, set()
    while pending:
        tried.add(name := pending.pop())
        if module := _read(name):
            found[name] = module.text
            pending |= {*module.imports, *(module.late_imports if with_late_imports else ())} - tried
    sources = dict(sorted(found.items()))
    for name in _DISTRIBUTIONS:
        if any(f"import {name}" in text for text in found.values()):
            sources |= library_sources(name, required=name != "tomli")  # a node says so if it needs tomli
    return sources


@cache
def _read(name: str) -> _Module | None:
    if not (path := _file_of(name)):
        return None
    text = _FROM_API.sub(_past_the_api, path.read_text(encoding="utf-8"))
    parent = name.rpartition(".")[0] or name
    module = _Module(text, imports=[parent], late_imports=[])
    for indent, line in _RELATIVE_IMPORT.findall(text):
        for dots, origin, names in _STATEMENT.findall(line):
            place = importlib.util.resolve_name(dots + origin, name if path.stem == "__init__" else parent)
            members = [f"{place}.{member}" for member in re.findall(r"\w+", names)]
            (module.late_imports if indent else module.imports).extend([place, *members])
    return module


def _past_the_api(statement: re.Match[str]) -> str:
    """Rewrite an import from a feature's api to name the modules behind it, so that a node compiles only those."""
    dots, feature, names = statement.groups()
    origins = _origins(feature)
    entries = filter(None, map(str.strip, names.strip("()").split(",")))
    direct = []
    for entry in entries:
        name, _separator, alias = entry.partition(" as ")
        module, original = origins[name]
        direct.append(f"from {dots}{feature}{module} import {original} as {alias or name}")
    return "; ".join(direct) + "\n" * names.count("\n")  # a traceback's line numbers stay right


@cache
def _origins(feature: str) -> dict[str, tuple[str, str]]:
    """For each name of the feature's api: the module that it comes from, and its name there."""
    tree = ast.parse((_LIBRARY / feature / "api.py").read_text(encoding="utf-8"))
    return {
        entry.asname or entry.name: (f".{node.module}" if node.module else "", entry.name)
        for node in tree.body
        if isinstance(node, ast.ImportFrom)
        for entry in node.names
    }


def library_sources(name: str, required: bool = False) -> dict[str, str]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        if required:
            raise GpufleetError(
                f"The Ansible controller's Python lacks {name}. Run: pip install {_DISTRIBUTIONS[name]}"
            )
        return {}
    if spec.submodule_search_locations is None:
        return {name: Path(spec.origin).read_text(encoding="utf-8")}
    # PyYAML does without the wrapper of its compiled part, which does not travel.
    files = sorted(file for file in Path(spec.origin).parent.glob("*.py") if file.name != "cyaml.py")
    return {_module_name(name, Path(file.name)): file.read_text(encoding="utf-8") for file in files}


def once_per_run(name: str, make: Callable[[], str]) -> str:
    """Make a text once for all hosts, whose tasks' processes share it in the folder that Ansible removes at exit."""
    from ansible import constants  # late, so that the node tool can be built without Ansible

    path = Path(constants.DEFAULT_LOCAL_TMP, f"gpufleet-{name}")
    if not path.exists():
        draft = path.with_name(f"{path.name}-{os.getpid()}-{threading.get_ident()}")  # as for hosts outside the play
        draft.write_text(make(), encoding="ascii")
        draft.replace(path)
    return path.read_text(encoding="ascii")


def _file_of(name: str) -> Path | None:
    stem = f"{_LIBRARY}{name.removeprefix('gpufleet').replace('.', '/')}"
    return next(map(Path, filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py"))), None)


def _module_name(package: str, path: Path) -> str:
    return ".".join((package, *path.with_suffix("").parts)).removesuffix(".__init__")
