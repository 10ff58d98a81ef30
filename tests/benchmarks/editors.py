"""The cost of one edit inside the module, from reading the file to the synced rename, and how it grows with size."""

import gc
import json
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines import runtime
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import toml_config

from tests.benchmarks.table import Row, growth

SIZES = (300, 3_000, 30_000)
ROUNDS = 15


def daemon_json(lines):
    return json.dumps({"runtimes": {f"r{n}": {"path": f"/opt/r{n}"} for n in range((lines - 4) // 3)}}, indent=2) + "\n"


def config_toml(lines):
    table = 'plugins."io.containerd.grpc.v1.cri".containerd.runtimes'
    block = (
        '\n# Runtime {n}\n[{t}.r{n}]\n  runtime_type = "io.containerd.runc.v2"\n  pod_annotations = ["a.*", "b.*"]\n\n'
        '  [{t}.r{n}.options]\n    BinaryName = "/opt/r{n}"\n    IoUid = 0\n    SystemdCgroup = true\n'
    )
    return "version = 2" + "".join(block.format(t=table, n=n) for n in range(lines // 10))


def register(engine):
    return lambda run, path: runtime.edit(run, engine, RuntimeRequest(default=True), None, str(path), str(path.parent))


EDITS = {
    "container_runtime, daemon.json": (daemon_json, register("docker")),
    "container_runtime, containerd": (config_toml, register("containerd")),
    "toml_config": (config_toml, lambda run, path: toml_config.edit(run, str(path), {"debug": {"level": "warn"}})),
}


def seconds(edit, path, text):
    path.write_text(text)
    run, start = Run(), time.perf_counter()
    edit(run, path)
    elapsed = time.perf_counter() - start
    assert run.actions
    return elapsed


def peak_bytes(edit, path, text):
    path.write_text(text)
    gc.collect()  # empties the free lists, whose reuse is not traced
    tracemalloc.start()
    edit(Run(), path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def rows(_):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "config")
        for name, (make, edit) in EDITS.items():
            texts = [make(size) for size in SIZES]
            # The sizes take turns, so that a busy moment falls on all of them.
            rounds = [[seconds(edit, path, text) for text in texts] for _ in range(ROUNDS)]
            times = [statistics.median(column) for column in zip(*rounds)]
            yield Row(f"{name}: one edit of 300 lines", f"{times[0] * 1000:.1f} ms", "under 20 ms", times[0] < 0.02)
            yield growth("Its time for each tenfold size", times)
            yield growth("Its memory for each tenfold size", [peak_bytes(edit, path, text) for text in texts])
