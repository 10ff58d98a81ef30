"""The cost of a large edit of slurm.conf, and of the prolog on a lab node."""

import statistics
import tempfile
from pathlib import Path

from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import config_edit

from tests.benchmarks.editors import seconds
from tests.benchmarks.table import growth, timed

SIZES, ROUNDS = (100, 1_000, 10_000), 5
TIMER = """
import os, statistics, subprocess, time
def once(argv, comment):
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0,1", "SLURMD_NODENAME": "slurm1", "SLURM_JOB_COMMENT": comment}
    start = time.perf_counter()
    subprocess.run(argv, env=job, check=True, capture_output=True)
    elapsed = time.perf_counter() - start
    assert bool(comment) == (os.path.exists("/run/lab/modes/2") and open("/run/lab/modes/2").read() == "3")
    subprocess.run("/usr/local/lib/gpufleet/epilog", env=job, check=True)
    return elapsed
prolog = ["/usr/local/lib/gpufleet/prolog"]
cases = ((["/usr/bin/python3", "-IS", "-c", ""], ""), (prolog, ""), (prolog, "gpumode=exclusive"))
print(*map(statistics.median, zip(*([once(*case) for case in cases] for _ in range(15)))))
"""


def edit_of(size):
    nodes = {f"n[1-{size}]": {"Gres": "gpu:8"}}
    return lambda run, path: config_edit.edit(
        run, config_edit.Request(path=str(path), settings={"GresTypes": "gpu"}, nodes=nodes)
    )


def editor():
    texts = ["".join(f"NodeName=n{n} CPUs=64 RealMemory=512000 # rack\n" for n in range(1, size + 1)) for size in SIZES]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "slurm.conf")
        rounds = [[seconds(edit_of(size), path, text) for size, text in zip(SIZES, texts)] for _ in range(ROUNDS)]
    times = [statistics.median(column) for column in zip(*rounds)]
    yield timed("slurm_config: all of 10,000 node lines", times[-1], 2, f"{times[-1] / times[0]:.0f}x 100 lines")
    yield growth("Its time for each tenfold size", times)


def rows(cluster):
    yield from editor()
    bare, *times = map(float, cluster.lab["slurm1"].sh("python3 -", TIMER).split())
    for name, time in zip(("asks for no mode", "sets a mode on 2 of 8 GPUs"), times):
        yield timed(f"Prolog of a job that {name}", time, 0.3, f"{time / bare:.0f}x starting Python")
