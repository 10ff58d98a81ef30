"""Installing the gpufleet command."""

from __future__ import annotations

import base64
import os
import sys

from .._base import files
from .._base.config_file import write_binary
from .._base.run import Run
from .own_names import TOOL


def install(run: Run, archive: str) -> None:
    """Install the archive, which is in base64, below a line that names this node's Python."""
    python = os.path.realpath(sys.executable) if sys.prefix != sys.base_prefix else sys.executable
    content = f"#!{python} -IS\n".encode() + base64.b64decode(archive)
    if files.read(TOOL) != content:
        write_binary(run, TOOL, content, f"install {TOOL}", mode=0o755)
