import subprocess
import sys

import pytest
from ansible_collections.gpufleet.core.plugins.plugin_utils import _tool_archive

from tests.editing import write


@pytest.fixture
def tool(tmp_path):
    (path := tmp_path / "gpufleet").write_bytes(_tool_archive.build())

    def run(*arguments, **environment):
        argv = [sys.executable, "-I", "-S", path, *arguments]
        return subprocess.run(argv, env=environment, capture_output=True, text=True)

    return run


def test_the_tool_needs_only_python_and_keeps_its_exit_status(tool):
    assert "Exit status" in tool("--help").stdout
    assert tool("slurm", "nonesuch").returncode == 2
    assert _tool_archive.build() == _tool_archive.build()


def test_the_sites_scripts_run_as_slurm_runs_them_and_their_failure_counts(tool, tmp_path):
    for name, status in (("1", 0), ("2", 7), ("3", 0)):
        write(tmp_path / "site" / name, f"#!/bin/sh\necho {name} $SLURM_JOB_ID\nexit {status}\n").chmod(0o755)
    for hook in ("prolog", "epilog"):
        result = tool("slurm", hook, f"--site={tmp_path}/site/*", SLURM_JOB_ID="5")
        assert (result.returncode, result.stdout) == (7, "3 5\n2 5\n")
