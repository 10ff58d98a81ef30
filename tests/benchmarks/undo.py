"""Taking our edit of every node's line out of a slurm.conf with blank lines, which the site has added a node to."""

import time

from ansible_collections.gpufleet.core.plugins.module_utils._base import undo_rules

from tests.benchmarks.table import Row, growth

SIZES = (100, 1_000, 10_000)
ROUNDS = 25


def seconds(nodes):
    def text(tail, added=""):
        return "".join(f"NodeName=n{n} CPUs=64{tail}\n\n{added * (n == nodes // 2)}" for n in range(nodes))

    texts, start = (text(""), text(" Gres=gpu:8"), text(" Gres=gpu:8", "NodeName=x\n")), time.perf_counter()
    assert undo_rules.undo_text(*texts)
    return time.perf_counter() - start


def rows(_):
    times = [sorted(column)[ROUNDS // 2] for column in zip(*([*map(seconds, SIZES)] for _ in range(ROUNDS)))]
    yield Row("Undoing slurm.conf for 10,000 nodes", f"{times[-1] * 1000:.0f} ms")
    yield growth("Its time for each tenfold size, from 100 nodes", times)
