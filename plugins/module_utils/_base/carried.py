"""Python source carried from the controller to a node, where it is imported from memory."""

from __future__ import annotations

import base64
import importlib.machinery
import importlib.util
import json
import marshal
import os
import sys
import types
import zlib
from collections.abc import Mapping
from contextlib import suppress

_LEVEL = 1  # a third of the default's time, for a fifth more bytes
# Compiling takes a third of an unchanged node's time. Only root writes here, and a reboot empties it.
_COMPILED = "/run/gpufleet/__pycache__"
TOOL_MODULES = "the tool's modules"  # their names travel as one more source, of this name


def pack(sources: Mapping[str, str]) -> str:
    """Pack modules' source, by their names."""
    return base64.b64encode(zlib.compress(json.dumps(sources).encode(), _LEVEL)).decode()


def make_importable(packed: str, *, keeps_compiled: bool = False) -> None:
    sources = json.loads(zlib.decompress(base64.b64decode(packed)))
    sys.meta_path.insert(0, _Importer(sources, keeps_compiled=keeps_compiled))


class _Importer:
    """A finder and loader. It does without importlib.abc, which is slow to import."""

    def __init__(self, sources: Mapping[str, str], *, keeps_compiled: bool) -> None:
        self.sources = sources
        self.keeps_compiled = keeps_compiled
        self.packages = {name.rpartition(".")[0] for name in sources}

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name in self.packages)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(self._code(module.__name__), module.__dict__)

    def get_source(self, name: str) -> str:
        return self.sources[name]

    def _code(self, name: str) -> types.CodeType:
        """Compile a module, unless this Python has kept the code of the very same source."""
        path = f"{_COMPILED}/{name}"
        header = importlib.util.MAGIC_NUMBER + importlib.util.source_hash(self.sources[name].encode())
        with suppress(OSError, EOFError, ValueError), open(path, "rb") as kept:
            if kept.read(len(header)) == header:
                code: types.CodeType = marshal.loads(kept.read())
                return code
        code = compile(self.sources[name], f"<{name}>", "exec", dont_inherit=True)
        if self.keeps_compiled:
            with suppress(OSError):
                _keep(path, header + marshal.dumps(code))
        return code


def _keep(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(_COMPILED), mode=0o755, exist_ok=True)
    os.makedirs(_COMPILED, mode=0o700, exist_ok=True)
    with open(draft := f"{path}-{os.getpid()}", "wb") as file:
        file.write(content)
    os.replace(draft, path)
