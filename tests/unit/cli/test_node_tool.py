import subprocess
import sys

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer import apptainer_rules
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.job_mode import mode_rules
from ansible_collections.gpufleet.core.plugins.module_utils._system import platform_rules
from ansible_collections.gpufleet.core.plugins.plugin_utils import _tool_archive

from tests.editing import write

REPORT = """\
slurmd: Gres Name=gpu Type=a Count=2 Index=0 ID=1 File=/dev/nvidia[2-3] Links=(null) Flags=HAS_FILE
slurmd: Gres Name=gpu Type=b Count=1 Index=13 ID=1 File=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap12 Links=(null)
slurmd: Gres Name=gpu Type=a Count=1 Index=1 ID=1 File=/dev/nvidia1 Links=(null)
slurmd: Gres Name=shard Type=a Count=4 Index=1 ID=2 File=/dev/nvidia1 Links=(null)
"""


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


@pytest.mark.parametrize(
    ("environment", "mode"),
    [
        ({"SLURM_JOB_COMMENT": "a;GpuMode=Exclusive-Process,b"}, "exclusive"),
        ({"SLURM_JOB_COMMENT": "mygpumode=exclusive"}, None),
        ({"SLURM_JOB_CONSTRAINTS": "ib&gpumode_exclusive"}, "exclusive"),
        ({"SLURM_JOB_CONSTRAINTS": "ib|gpumode_exclusive"}, None),
        ({"SLURM_JOB_CONSTRAINTS": "!gpumode_exclusive"}, None),
        ({"SLURM_JOB_COMMENT": "gpumode=default", "SLURM_JOB_CONSTRAINTS": "gpumode_exclusive"}, "default"),
        ({"SLURM_JOB_COMMENT": "gpumode=default", "SPANK_GPU_MODE": "2"}, "prohibited"),
    ],
)
def test_what_a_job_asks_for(environment, mode):
    assert mode_rules.mode_of(mode_rules.asked(environment) or "") == mode


@pytest.mark.parametrize(("places", "minors"), [("0,3", [2, 1]), ("1,2", None), ("4", None), ("x", None)])
def test_places_in_slurms_list_are_not_minors(places, minors):
    assert mode_rules.job_minors(places, REPORT) == minors


def test_the_ngc_key_goes_to_ngc_alone():
    options = {"ngc_api_key": "k", "logins": {}}
    sources = ("nvcr.io/nvidia/pytorch:1", "nvcr.io.example.org/a", "ubuntu", "nvcr.io:5000/a")
    logins = [apptainer_rules.login(apptainer_rules.Image(f"docker://{source}", "/a"), options) for source in sources]
    assert logins == [("$oauthtoken", "k"), None, None, None]


@pytest.mark.parametrize(
    ("system", "flavour", "ending"),
    [
        (("debian", "12"), "apptainer", "/v1.2.3/apptainer_1.2.3_amd64.deb"),
        (("debian", "13"), "apptainer", "/v1.2.3/apptainer_1.2.3-trixie+_amd64.deb"),
        (("ubuntu", "24.04"), "singularity-ce", "/v1.2.3/singularity-ce_1.2.3-noble_amd64.deb"),
        (("el", "9"), "apptainer", "/v1.2.3/apptainer-1.2.3-1.x86_64.rpm"),
    ],
)
def test_where_the_package_comes_from(system, flavour, ending):
    options = {"flavour": flavour, "version": "1.2.3", "package_url": "", "package_sha256": ""}
    assert (
        apptainer_rules.package_url(platform_rules.DISTRIBUTIONS[system], "x86_64", options).partition("/download")[2]
        == ending
    )
    with pytest.raises(GpufleetError, match="apptainer_package_sha256"):
        apptainer_rules.package_url(
            platform_rules.DISTRIBUTIONS[system], "x86_64", {**options, "package_url": "http://a/b"}
        )
