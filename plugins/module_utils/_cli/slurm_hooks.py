"""The prolog and the epilog. Slurm drains the node if either fails."""

from __future__ import annotations

import glob
import os
import subprocess
import sys
import syslog
from collections.abc import Sequence

from .._slurm.job_mode import switching

_ENROOT_POLICY = "/etc/gpufleet/enroot.json"


def prolog(site: str | None, allowed: Sequence[str], *, finds_site: bool = False) -> int:
    """Set the job's compute mode, after the site's prolog, which may reset the GPUs and alone can fail this."""
    if status := _run_site_scripts(_noted_pattern("Prolog") if finds_site else site):
        return status
    try:
        _log(switching.begin(os.environ, allowed))
    except Exception as error:  # whatever a job holds, it must not drain the node
        _log(f"the compute mode was not set: {error}")
    _tend_enroot(is_ending=False)
    return 0


def epilog(site: str | None, *, finds_site: bool = False) -> int:
    """Put the compute mode back, and run the site's epilog. Fail if a mode stays, which would break the next job."""
    status = 0
    try:
        switching.end(os.environ)
    except Exception as error:  # the site's epilog runs all the same
        _log(str(error))
        status = 1
    try:
        return _run_site_scripts(_noted_pattern("Epilog") if finds_site else site) or status
    finally:
        _tend_enroot(is_ending=True)  # last, since the site's epilog may end the user's stray processes


def _tend_enroot(*, is_ending: bool) -> None:
    """Make or clean the user's directories. Most jobs need none, so no failure here drains the node."""
    if not os.path.exists(_ENROOT_POLICY):
        return
    try:
        from .._enroot import job_folders  # late, since most nodes have no Enroot

        (job_folders.end if is_ending else job_folders.begin)(os.environ)
    except Exception as error:
        _log(f"Enroot's directories were not {'all cleaned' if is_ending else 'made'}: {error}")


def _noted_pattern(key: str) -> str | None:
    from .._slurm import scripts  # late, since only an image's hooks read slurm.conf

    return scripts.sites_pattern(key)


def _run_site_scripts(pattern: str | None) -> int:
    """Run the site's scripts as Slurm does: in reverse order, up to the first that fails, under Slurm's time limit."""
    scripts = glob.glob(pattern) if pattern else []
    if pattern and not scripts:
        _log(f"no script matches {pattern}. Copy the site's prolog or epilog to this node.")
        return 1
    for script in sorted(scripts, reverse=True):
        if status := subprocess.run([script], check=False).returncode:
            return status if status > 0 else 128 - status
    return 0


def _log(message: str | None) -> None:
    if message:
        line = f"job {os.environ.get('SLURM_JOB_ID', '')[:20]}: {message}".encode("ascii", "replace").decode()
        syslog.openlog("gpufleet")
        syslog.syslog(line)
        sys.stderr.write(f"gpufleet: {line}\n")
