"""Newer daemons, from Debian testing, as a signed repository that a site could keep of its own builds."""

import shutil
import tempfile
from pathlib import Path

from . import debs, roots, vendor
from .cache import LabError, built, run, write

SUITE, FOLDER = "forky", "newer"
_PACKAGES = ("slurmd", "slurmctld", "slurm-client", "munge", "libslurm-dev", "containerd", "docker.io", "docker-cli")
UNAVAILABLE = f"apt does not take Debian {SUITE} from this host's mirror"


def repository():
    """A folder for the mirror. The packages install on the roots of Debian 13."""
    base = roots.root("cluster")
    return built(
        "newer", (base, _PACKAGES, vendor.fingerprint()), lambda folder: _build(folder / FOLDER, base / "root")
    )


def _build(pool, root):
    own = (root / "etc/apt/sources.list").read_text().splitlines()[0]
    address, suite = own.split()[1:3]
    keyring = root / "usr/share/keyrings/debian-archive-keyring.gpg"
    (pool / "partial").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        lines = (f"deb [signed-by={keyring}] {address} {name} main\n" for name in (suite, SUITE))
        write(Path(scratch, "sources.list"), "".join(lines))
        Path(scratch, "lists/partial").mkdir(parents=True)
        Path(scratch).chmod(0o755)
        places = {
            "Etc::SourceList": f"{scratch}/sources.list",
            "Etc::SourceParts": f"{scratch}/none",
            "State::Lists": f"{scratch}/lists",
            "State::status": root / "var/lib/dpkg/status",
            "Cache": scratch,
            "Cache::Archives": pool,
        }
        apt = ["apt-get", *(f"-oDir::{name}={value}" for name, value in places.items())]
        try:
            run(*apt, "update", "--error-on=any", timeout=600)
            run(
                *apt,
                "install",
                "-y",
                "--download-only",
                "--no-install-recommends",
                "-t",
                SUITE,
                *_PACKAGES,
                timeout=900,
            )
        except LabError as error:
            raise LabError(f"{UNAVAILABLE}: {error}") from error
    shutil.rmtree(pool / "partial")
    with vendor.signing() as gpg:
        debs.publish_flat(pool, [], gpg)
    write(pool / "key", vendor.public_key())
