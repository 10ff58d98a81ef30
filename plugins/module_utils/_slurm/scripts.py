"""The scripts that slurm.conf tells a node to run."""

from __future__ import annotations

import glob
import os
import re

from .._base import files, versions
from .._base.errors import GpufleetError
from . import copies, daemons
from .conf.document_text import Document
from .default_rules import OUR_SCRIPTS
from .job_mode import hook_rules


def missing(main: Document, folder: str, release: tuple[int, ...] = ()) -> list[tuple[str, str]]:
    """List each key and path that this node cannot run. One with no whole path is looked for in `folder`.

    `release` is that of Slurm, for a preview in which it is not installed yet.
    """
    lacking = []
    for key, pattern in hook_rules.needed_scripts(main, release or versions.parse(daemons.version())):
        found = glob.glob(os.path.join(glob.escape(folder), pattern))
        if not found or not all(os.path.isfile(path) and os.stat(path).st_mode & 0o111 for path in found):
            lacking.append((key, pattern))
    return lacking


def sites_pattern(key: str) -> str | None:
    """Find the site's script that ours has replaced. Slurm tells its hooks which slurm.conf it has read."""
    path = os.environ.get("SLURM_CONF") or daemons.nodes_config()
    if not (text := files.read_text(path)):
        raise GpufleetError(f"{path} is missing or empty, so the site's {key} is not known. See how slurmd is started.")
    if re.search(r"^\s*include\s", text, re.M | re.I):  # parsing a large cluster's file would delay each job
        pattern = hook_rules.sites_pattern(Document(path, copies.read), key)
    else:
        pattern = hook_rules.noted_pattern(text, key)
    return None if pattern in OUR_SCRIPTS else pattern
