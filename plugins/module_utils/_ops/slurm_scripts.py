"""The scripts that slurm.conf tells a node to run."""

from __future__ import annotations

import glob
import os

from .._formats import versions
from .._formats.slurm_document import Document
from .._host import slurm
from .._rules import slurm_hooks


def missing(main: Document, folder: str) -> list[tuple[str, str]]:
    """Each key and path that this node cannot run. One with no whole path is looked for in `folder`."""
    lacking = []
    for key, pattern in slurm_hooks.needed_scripts(main, versions.parse(slurm.version())):
        found = glob.glob(os.path.join(glob.escape(folder), pattern))
        if not found or not all(os.path.isfile(path) and os.stat(path).st_mode & 0o111 for path in found):
            lacking.append((key, pattern))
    return lacking
