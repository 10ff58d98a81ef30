"""The source that goes to a node: parts of the collection's library, and the controller's pynvml and tomli."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ..module_utils._errors import GpufleetError

_LIBRARY = Path(__file__).resolve().parents[1] / "module_utils"
_RELATIVE_IMPORT = re.compile(r"^( *)from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.M)
_DISTRIBUTIONS = {"pynvml": "nvidia-ml-py", "tomli": "tomli"}


def needed_by(entries: Iterable[str], with_late_imports: bool = True) -> dict[str, str]:
    """By module name. `entries` are modules of the library, which on a node is the package `gpufleet`."""
    found: dict[Path, str] = {}
    pending = [_LIBRARY / f"{entry.replace('.', '/')}.py" for entry in entries]
    while pending:
        if (path := pending.pop()) in found or not path.is_file():
            continue
        found[path] = path.read_text(encoding="utf-8")
        pending += [folder / "__init__.py" for folder in path.parents[: len(path.relative_to(_LIBRARY).parts)]]
        for indent, dots, module, names in _RELATIVE_IMPORT.findall(found[path]):
            place = path.parents[len(dots) - 1].joinpath(*module.split("."))
            if with_late_imports or not indent:
                pending += [place.with_suffix(".py"), *(place / f"{name}.py" for name in re.findall(r"\w+", names))]
    sources = {_module_name("gpufleet", path.relative_to(_LIBRARY)): text for path, text in sorted(found.items())}
    for name in _DISTRIBUTIONS:
        if any(f"import {name}" in text for text in found.values()):
            sources |= library_sources(name, required=name == "pynvml")  # a node says so if it needs tomli
    return sources


def library_sources(name: str, required: bool = False) -> dict[str, str]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        if required:
            raise GpufleetError(f"The controller's Python lacks {name}. Run: pip install {_DISTRIBUTIONS[name]}")
        return {}
    if spec.submodule_search_locations is None:
        return {name: Path(spec.origin).read_text(encoding="utf-8")}
    files = sorted(Path(spec.origin).parent.glob("*.py"))
    return {_module_name(name, Path(file.name)): file.read_text(encoding="utf-8") for file in files}


def once_per_run(name: str, make: Callable[[], str]) -> str:
    """Each host's task has a process of its own, so they share the text in the folder that Ansible removes at exit."""
    from ansible import constants  # late, so that the node tool can be built without Ansible

    path = Path(constants.DEFAULT_LOCAL_TMP, f"gpufleet-{name}")
    if not path.exists():
        draft = path.with_name(f"{path.name}-{os.getpid()}")
        draft.write_text(make(), encoding="ascii")
        draft.replace(path)
    return path.read_text(encoding="ascii")


def _module_name(package: str, path: Path) -> str:
    return ".".join((package, *path.with_suffix("").parts)).removesuffix(".__init__")
