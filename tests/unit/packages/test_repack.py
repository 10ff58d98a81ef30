"""A deb that is made again from its installed files, with a real dpkg that has a root of its own."""

import os
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._packages import package_files, repack

from tests.editing import write

pytestmark = pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
LONG = "usr/lib/" + "long name " * 15
CONTROL = """\
Package: libthing
Version: {}
Architecture: all
Maintainer: Someone
Provides: thing (= 1)
Description: a thing
 that takes two lines
"""


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "root/var/lib/dpkg/status", "")
    (tmp_path / "root/usr/lib").mkdir(parents=True)
    (tmp_path / "root/lib").symlink_to("usr/lib")
    return tmp_path / "root"


def run(*argv):
    environment = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    result = subprocess.run(argv, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dpkg(root, *arguments):
    forces = "--force-script-chrootless,not-root,confold"
    return run("dpkg", f"--root={root}", f"--log={root.parent}/log", forces, *arguments)


def install(root, version):
    tree = root.parent / f"tree{version}"
    write(tree / "DEBIAN/control", CONTROL.format(version))
    write(tree / "DEBIAN/conffiles", "/etc/edited\n/etc/stock\n")
    write(tree / "DEBIAN/postinst", f'#!/bin/sh\necho {version} >"$DPKG_ROOT/configured"\n').chmod(0o755)
    for path in ("etc/edited", "etc/stock", f"lib/libthing.so.{version}", LONG, "usr/share/doc/thing", "usr/bin/moved"):
        write(tree / path, f"{path} {version}")
    write(tree / "usr/bin/thing", f"{version}").chmod(0o4755)
    (tree / "lib/libthing.so").symlink_to(f"libthing.so.{version}")
    run("dpkg-deb", "-Znone", "--build", tree, f"{tree}.deb")
    dpkg(root, "--install", f"{tree}.deb")


def contents(root):
    paths = (path for path in root.rglob("*") if "var" not in path.relative_to(root).parts and not path.is_dir())
    return {path: (path.lstat().st_mode, path.read_text()) for path in paths}


def test_the_copy_brings_the_package_back_and_the_sites_edit_stays_the_sites(root, tmp_path):
    run("dpkg-divert", f"--admindir={root}/var/lib/dpkg", "--local", "--no-rename", "--add", "/usr/bin/moved")
    install(root, 1)
    write(root / "etc/edited", "the site's")
    (root / "usr/share/doc/thing").unlink()
    before = contents(root)
    (folder := tmp_path / "old").mkdir()
    repack.make("libthing", str(folder), str(root))
    assert package_files.lacking(True, str(folder), {"libthing": "1"}) == []
    (deb,) = folder.iterdir()
    assert sorted(run("dpkg-deb", "--field", deb).splitlines()) == sorted(CONTROL.format(1).splitlines())

    install(root, 2)
    assert contents(root) != before
    dpkg(root, "--install", deb)
    (root / "etc/edited.dpkg-dist").unlink()
    assert (contents(root), (root / "lib").is_symlink()) == (before, True)
    install(root, 3)
    assert [(root / f"etc/{name}").read_text() for name in ("edited", "stock")] == ["the site's", "etc/stock 3"]
