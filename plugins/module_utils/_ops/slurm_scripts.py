"""The scripts that slurm.conf tells a node to run."""

from __future__ import annotations

import glob
import os
import re

from .._errors import GpufleetError
from .._formats import versions
from .._formats.slurm_document import Document
from .._host import files, slurm
from .._rules import slurm_hooks
from .._rules.slurm_defaults import OUR_SCRIPTS
from . import slurm_copies


def missing(main: Document, folder: str) -> list[tuple[str, str]]:
    """Each key and path that this node cannot run. One with no whole path is looked for in `folder`."""
    lacking = []
    for key, pattern in slurm_hooks.needed_scripts(main, versions.parse(slurm.version())):
        found = glob.glob(os.path.join(glob.escape(folder), pattern))
        if not found or not all(os.path.isfile(path) and os.stat(path).st_mode & 0o111 for path in found):
            lacking.append((key, pattern))
    return lacking


def sites_pattern(key: str) -> str | None:
    """The site's script that ours has taken the place of. Slurm tells its hooks which slurm.conf it has read."""
    path = os.environ.get("SLURM_CONF") or slurm.nodes_config()
    if not (text := files.read_text(path)):
        raise GpufleetError(f"{path} is missing or empty, so the site's {key} is not known. See how slurmd is started.")
    if re.search(r"^\s*include\s", text, re.M | re.I):  # parsing a large cluster's file would delay each job
        pattern = slurm_hooks.sites_pattern(Document(path, slurm_copies.read), key)
    else:
        pattern = slurm_hooks.noted_pattern(text, key)
    return None if pattern in OUR_SCRIPTS else pattern
