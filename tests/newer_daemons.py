"""Debian testing's daemons on a lab node."""

import subprocess
import sys

import pytest

from tests.lab import newer
from tests.lab.client import CHECKOUT


def require_newer():
    argv = [sys.executable, "-m", "tests.lab", "build", "--newer"]
    built = subprocess.run(argv, cwd=CHECKOUT, capture_output=True, text=True)
    if newer.UNAVAILABLE in built.stderr:
        pytest.skip(built.stderr)
    assert built.returncode == 0, built.stderr


def from_testing(node, packages):
    """Nothing is started."""
    node.sh(f"""
        echo 'deb [trusted=yes] http://mirror.lab/{newer.FOLDER} /' >/etc/apt/sources.list.d/site.list
        printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
        apt-get update -q; DEBIAN_FRONTEND=noninteractive apt-get install -yq {packages}
        rm /usr/sbin/policy-rc.d; systemctl daemon-reload
    """)
