"""Building apt repositories."""

import tempfile
from pathlib import Path

from .cache import run, write
from .packages import lay_out


def architecture():
    return run("dpkg", "--print-architecture").strip()


def publish_flat(pool, packages, gpg=None):
    """As NVIDIA's are."""
    _build(pool, packages)
    write(pool / "Packages", run("apt-ftparchive", "packages", ".", cwd=pool))
    write(pool / "Release", run("apt-ftparchive", "release", ".", cwd=pool))
    if gpg:
        run(*gpg, "--clearsign", "--output", pool / "InRelease", pool / "Release")


def publish_archive(folder, origin, components):
    """As a distribution's is. The one suite is called lab."""
    suite = folder / "dists/lab"
    for name, packages in components.items():
        _build(folder / name, packages)
        write(suite / name / f"binary-{architecture()}/Packages", run("apt-ftparchive", "packages", name, cwd=folder))
    fields = {"Origin": origin, "Suite": "lab", "Components": " ".join(components)}
    options = [f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in fields.items()]
    write(suite / "Release", run("apt-ftparchive", *options, "release", ".", cwd=suite))


def _build(pool, packages):
    pool.mkdir(parents=True, exist_ok=True)
    for package in packages:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree")
            lay_out(package, tree)
            control = {"Package": package.name, "Version": package.version, "Architecture": architecture()}
            control |= {"Depends": ", ".join(package.depends), "Maintainer": "gpufleet lab", "Description": "stand-in"}
            control |= {"Provides": ", ".join(package.provides), "Conflicts": ", ".join(package.conflicts)}
            write(tree / "DEBIAN/control", "".join(f"{field}: {value}\n" for field, value in control.items() if value))
            for name, lines in (("postinst", package.after_install), ("prerm", package.before_removal)):
                if lines:
                    write(tree / "DEBIAN" / name, "\n".join(("#!/bin/sh", "set -e", *lines, "")), 0o755)
            run("dpkg-deb", "-Znone", "--build", tree, pool / f"{package.name}_{package.version}.deb")
