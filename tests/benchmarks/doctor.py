"""The doctor, the wait and the clouds' bootstrap, on a lab node with 8 GPUs."""

from ansible_collections.gpufleet.core.plugins.module_utils._bootstrap.request import Request
from ansible_collections.gpufleet.core.plugins.plugin_utils._batch import bootstrap

from tests.benchmarks.table import timed

TIMER = """
import os, statistics, subprocess, time
def timed(*argv):
    start = time.perf_counter()
    subprocess.run(argv, check=True, capture_output=True)
    return time.perf_counter() - start
def lateness(delay):
    os.rename("/dev/nvidia-uvm", "/dev/away")
    waiter = subprocess.Popen(["gpufleet", "wait"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    waiter.stderr.readline()
    time.sleep(delay)
    os.rename("/dev/away", "/dev/nvidia-uvm")
    start = time.perf_counter()
    assert waiter.wait() == 0
    return time.perf_counter() - start
commands = (("python3", "-ISc", ""), ("gpufleet", "doctor"), ("sh", "/root/bootstrap.sh"))
rounds = [(*(timed(*argv) for argv in commands), lateness(n / 30)) for n in range(15)]
print(*map(statistics.median, zip(*rounds)))
"""


def mirror(lab):
    return {
        f"toolkit_{name}": lab.variables[f"nvidia_container_toolkit_{name}"] for name in ("repo_url", "key_fingerprint")
    }


def rows(cluster):
    lab = cluster.lab
    lab["gpu1"].write("/root/bootstrap.sh", bootstrap.for_any_system(60, Request(**mirror(lab))))
    bare, doctor, ready, wait = map(float, lab["gpu1"].sh("python3 -", TIMER).split())
    yield timed("gpufleet doctor, 8 GPUs and Docker", doctor, 1, f"{doctor / bare:.0f}x starting Python")
    yield timed("gpufleet wait, after the node is ready", wait, 1, f"{wait / doctor:.1f}x the doctor")
    yield timed("The bootstrap, on a ready node", ready, 2, f"{ready / doctor:.1f}x the doctor")
