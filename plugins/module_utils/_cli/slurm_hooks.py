"""The prolog and the epilog. Slurm drains the node if either fails."""

from __future__ import annotations

import glob
import os
import subprocess
import sys
import syslog
from collections.abc import Sequence

from .._slurm.job_mode import switching


def prolog(site: str | None, allowed: Sequence[str], finds_site: bool = False) -> int:
    """After the site's, which may reset the GPUs. Only the site's can fail it."""
    if status := _run_sites(_noted("Prolog") if finds_site else site):
        return status
    try:
        _log(switching.begin(os.environ, allowed))
    except Exception as error:  # whatever a job holds, it must not drain the node
        _log(f"the compute mode was not set: {error}")
    return 0


def epilog(site: str | None, finds_site: bool = False) -> int:
    """A GPU that stays in a job's mode would break the next job, so that does drain the node."""
    status = 0
    try:
        switching.end(os.environ)
    except Exception as error:  # the site's epilog runs all the same
        _log(str(error))
        status = 1
    return _run_sites(_noted("Epilog") if finds_site else site) or status


def _noted(key: str) -> str | None:
    from .._slurm import scripts  # late, since only an image's hooks read slurm.conf

    return scripts.sites_pattern(key)


def _run_sites(pattern: str | None) -> int:
    """As Slurm does: in reverse order, up to the first that fails, and under its own time limit for the whole."""
    if pattern and not glob.glob(pattern):
        _log(f"no script matches {pattern}")
        return 1
    for script in sorted(glob.glob(pattern), reverse=True) if pattern else ():
        if status := subprocess.run([script]).returncode:
            return status if status > 0 else 128 - status
    return 0


def _log(message: str | None) -> None:
    if message:
        line = f"job {os.environ.get('SLURM_JOB_ID', '')[:20]}: {message}".encode("ascii", "replace").decode()
        syslog.openlog("gpufleet")
        syslog.syslog(line)
        print(f"gpufleet: {line}", file=sys.stderr)
