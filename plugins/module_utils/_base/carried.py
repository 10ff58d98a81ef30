"""Python source carried from the controller to a node, where it is imported from memory."""

from __future__ import annotations

import base64
import importlib.machinery
import json
import sys
import types
import zlib
from collections.abc import Mapping

_LEVEL = 4  # about half the time of the default, for 6% more bytes


def pack(sources: Mapping[str, str]) -> str:
    """`sources` maps module names to their source."""
    return base64.b64encode(zlib.compress(json.dumps(sources).encode(), _LEVEL)).decode()


def make_importable(packed: str) -> None:
    install(json.loads(zlib.decompress(base64.b64decode(packed))))


def install(sources: Mapping[str, str]) -> None:
    sys.meta_path.insert(0, _Importer(sources))


class _Importer:
    """A finder and loader. It does without importlib.abc, which is slow to import."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources:
            return None
        is_package = any(other.startswith(f"{name}.") for other in self.sources)
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec", dont_inherit=True), module.__dict__)
