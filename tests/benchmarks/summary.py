"""The fleet's summary, from the account's file to its lines and its JSON, for fleets with five kinds of outcome."""

import contextlib
import io
import statistics
import time

from ansible_collections.gpufleet.core.plugins.plugin_utils._summary import account, publishing

from tests.benchmarks.table import Row, growth
from tests.summaries import fleet_of

SIZES, ROUNDS = (100, 1_000, 10_000), 9


def once(size, file):
    opening, entries, finishers = fleet_of(size)
    account.open_once(opening._replace(file=str(file)))
    account.add(entries)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        lines = publishing.publish(finishers)["lines"]
    return time.perf_counter() - start, len(lines)


def rows(cluster):
    rounds = [[once(size, cluster.scratch / "summary.json") for size in SIZES] for _ in range(ROUNDS)]
    times = [statistics.median(seconds for seconds, _ in of_size) for of_size in zip(*rounds)]
    lines = rounds[0][1][1]
    yield Row("The summary of 1,000 hosts", f"{lines} lines", "at most 40", lines <= 40)
    yield Row("The summary of 10,000 hosts", f"{times[-1]:.2f} s", "under 5 s", times[-1] < 5)
    yield growth("Its time for each tenfold size, from 100 hosts", times)
