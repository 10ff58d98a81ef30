"""Builds the node tool on the controller, for `make tool` and the clouds' bootstrap."""

from __future__ import annotations

import ast
import lzma
import sys
import tokenize
import zipfile
from pathlib import Path

from ..module_utils._system import node_tool
from . import _sources

# Of the imports that stand inside functions, those that the command `configure` reaches.
FOR_CONFIGURE = ("_cli.checks", "_bootstrap.container_host", "_packages.apt_packages", "_packages.dnf_packages")
_XZ_FOR_TEXT = {"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "pb": 0, "lc": 4}


def build() -> bytes:
    """Build it without the first line, which names the node's Python."""
    return node_tool.archive(_sources.needed_by([_sources.TOOL]))


def smallest() -> bytes:
    """Build it for the command `configure` alone, and compress it with xz, since clouds limit a script's size."""
    sources = _sources.needed_by([_sources.TOOL, *FOR_CONFIGURE], with_late_imports=False)
    archive = node_tool.archive({name: _bare(_untyped(text)) for name, text in sources.items()}, zipfile.ZIP_STORED)
    return lzma.compress(archive, filters=[_XZ_FOR_TEXT])


def _untyped(text: str) -> str:
    """Put 0 for what only people and mypy read: functions' annotations, and variables' descriptions."""
    unread: list[ast.expr | None] = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef):
            unread.append(node.returns)
        elif isinstance(node, ast.arg):
            unread.append(node.annotation)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("option", "automatic"):
            unread.append(node.args[-1])
    lines = text.encode().splitlines(keepends=True)  # ast counts columns in bytes
    for one in sorted(filter(None, unread), key=lambda one: (one.lineno, one.col_offset), reverse=True):
        first, last = one.lineno - 1, (one.end_lineno or one.lineno) - 1
        lines[first : last + 1] = [lines[first][: one.col_offset] + b"0" + lines[last][one.end_col_offset :]]
    return b"".join(lines).decode()


def _bare(text: str) -> str:
    """Drop docstrings and comments, apart from the comments at the top, where a licence stands."""
    lines, has_begun = text.splitlines(keepends=True), False
    for token in tokenize.generate_tokens(iter(list(lines)).__next__):
        if token.type == tokenize.COMMENT and has_begun:
            lines[token.start[0] - 1] = token.line[: token.start[1]].rstrip() + "\n"
        has_begun |= token.type not in (tokenize.COMMENT, tokenize.NL)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node):
            first = node.body[0]
            for number in range(first.lineno - 1, first.end_lineno or first.lineno):
                lines[number] = ""
            if len(node.body) == 1:
                lines[first.lineno - 1] = " " * first.col_offset + "pass\n"
    return "".join(lines)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(b"#!/usr/bin/env python3\n" + build())
    target.chmod(0o755)
