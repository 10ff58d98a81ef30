"""Names or strips what an image came with that belongs to one machine, and its package cache."""

from __future__ import annotations

import glob
import os
import shutil
from contextlib import suppress

from .._base import files
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import image_secrets
from .._slurm.api import Document, copies, daemons
from .._slurm.api import keys as slurm_keys
from .._toolkit.api import cdi

_CACHES = ("/var/cache/apt/archives/*.deb", "/var/cache/dnf/*/", "/var/cache/yum/*/")


def ensure(run: Run, *, strips: bool, keeps_munge_key: bool) -> None:
    secrets = [path for path in image_secrets.present() if path != image_secrets.MUNGE_KEY]
    signing_keys = list(filter(image_secrets.is_signing_key, secrets))
    # Nodes may have enrolled such a key, so it is never removed.
    if private := [path for path in signing_keys if not path.endswith((".pub", ".der"))]:
        run.warnings.append(
            f"The image came with {', '.join(private)}, which all its nodes will share. Nodes may have enrolled that "
            "signing key, so delete it yourself if none has."
        )
    config = daemons.config_path(daemons.NODE)
    for key in filter(os.path.isfile, (slurm_keys.path_of(kind, config) for kind in slurm_keys.SLURMS_OWN)):
        run.warnings.append(
            f"Whoever can fetch the image has {key}. That key was left in, since the nodes have no other way to get "
            "it. Restrict who can read the image."
        )
    identities = [path for path in secrets if path not in signing_keys] + _cdi_specs() + _gres_of_one_node()
    cached = [path for pattern in _CACHES for path in sorted(glob.glob(pattern))]
    munge_key = daemons.munge_key_path()
    keys = [munge_key] if os.path.isfile(munge_key) and not keeps_munge_key else []
    if strips:
        _strip(run, identities + keys, cached)
        return
    if keys:
        run.warnings.append(f"Whoever can fetch the image has {keys[0]}. Set gpufleet_image_strip to remove it.")
    if named := [path for path in identities if not path.endswith(".pub")]:
        run.warnings.append(
            f"The image came with {', '.join(named)}, which belong to one machine and which all its nodes will share. "
            "Set gpufleet_image_strip to remove them."
        )
    if cached:
        run.warnings.append("The image holds its package cache. Set gpufleet_image_strip to remove it.")


def _strip(run: Run, identities: list[str], cached: list[str]) -> None:
    for path in identities:
        if run.act(f"strip {path}"):
            image_secrets.clear(path)
    if cached and run.act("empty the package cache"):
        for path in cached:
            if os.path.isdir(path):
                shutil.rmtree(path.rstrip("/"))
            else:
                files.remove(path)


def _cdi_specs() -> list[str]:
    """Find NVIDIA's CDI specs, which name each GPU by its UUID."""
    found = []
    for _unused, path in cdi.spec_files():
        with suppress(GpufleetError):  # the doctor names it
            if cdi.read(path).kind == cdi.KIND:
                found.append(path)
    return found


def _gres_of_one_node() -> list[str]:
    """Find a gres.conf that names a single node. One that names several, or none, serves any node."""
    path = copies.path_of("gres.conf", daemons.config_path(daemons.NODE))
    if not os.path.isfile(path):
        return []
    with suppress(GpufleetError):  # Slurm names it
        lines = [entry for entry in Document(path, copies.read).entries if "name" in entry.statement.values]
        owners = {tuple(entry.hosts()) for entry in lines}
        if len(owners) == 1 and len(owners.pop()) == 1:
            return [path]
    return []
