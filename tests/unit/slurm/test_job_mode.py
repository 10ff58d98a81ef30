import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.job_mode import mode_rules

REPORT = """\
slurmd: Gres Name=gpu Type=a Count=2 Index=0 ID=1 File=/dev/nvidia[2-3] Links=(null) Flags=HAS_FILE
slurmd: Gres Name=gpu Type=b Count=1 Index=13 ID=1 File=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap12 Links=(null)
slurmd: Gres Name=gpu Type=a Count=1 Index=1 ID=1 File=/dev/nvidia1 Links=(null)
slurmd: Gres Name=shard Type=a Count=4 Index=1 ID=2 File=/dev/nvidia1 Links=(null)
"""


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
