"""Runs a group of the project's checks, two at a time and the quick ones first, and stops at the first failure."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

from tests.lab.client import CHECKOUT

LANES = 2  # each lab keeps a core busy


def _scenario(name):
    return name, ["make", "--no-print-directory", "scenario", f"S={name}"]


def _pytest(name, *arguments):
    return name, [sys.executable, "-m", "pytest", "-x", "-q", "-rfEs", "--tb=short", "-pno:cacheprovider", *arguments]


def _integration(name):
    return _pytest(name, f"tests/integration/test_{name}.py")


def _sites(name, marks, release):
    return _pytest(name, "tests/sites", "-m", marks, "-k", release)


QUICK = [("lint", ["make", "--no-print-directory", "lint"]), _pytest("unit", "tests/unit", "tests/release")]
MAIN = [_scenario("slurm"), _scenario("default")]
# The longest first, so that both lanes end together.
MORE = [
    _sites("sites", "not slow", "on_stable"),
    _integration("real_kernel"),
    _scenario("image"),
    _scenario("upgrade"),
    _integration("doctor"),
    _scenario("rhel"),
    ("sanity", ["make", "--no-print-directory", "sanity"]),
    _integration("versions"),
    _integration("acceptance"),
    _integration("health_policy"),
    _integration("takeover"),
    _integration("summary"),
    _integration("one_step"),
    _integration("docker_activation"),
    _integration("containerd_activation"),
    _integration("job_doctor"),
    _integration("hardware"),
    _integration("hardware_logs"),
    _integration("vendor_report"),
    _integration("fleet_report"),
    _integration("alert_rules"),
]
SLOW = [
    _integration("boot"),
    _integration("fabric_jobs"),
    _integration("cuts"),
    _integration("role_plays"),
    ("mutation", ["make", "--no-print-directory", "mutation"]),
    _sites("further sites", "slow", "on_stable"),
    _sites("further sites on the newer Slurm", "slow", "on_testing"),
    _sites("sites on the newer Slurm", "not slow", "on_testing"),
    _integration("interruptions"),
    _integration("rollout"),
    _integration("multi_node"),
    _integration("newer_engines"),
    _integration("guides_new_cluster"),
    _integration("slurm_adoption"),
    _integration("pyxis"),
    _integration("upgrade_packages"),
    _integration("fabric_stack"),
    _integration("rollout_setbacks"),
    _integration("acceptance_required"),
    _integration("acceptance_pairs"),
    _integration("soft_roce"),
    _integration("schedulers"),
    _integration("retire"),
    _integration("enroot"),
    _integration("rails"),
    _integration("cabling"),
    _integration("topology"),
    _integration("one_version"),
    _integration("remove"),
    _integration("prune"),
    _integration("own_toolkits"),
    _scenario("stateless"),
    _scenario("image_upkeep"),
    _integration("guides"),
    _integration("guide_accept"),
    _integration("guides_busy_cluster"),
    _integration("guide_try"),
    _scenario("engines"),
    _scenario("kubernetes"),
    _integration("driver_fleet"),
    _integration("driver_vendors"),
    _scenario("bright"),
    _scenario("batch"),
    _integration("awkward_fleet"),
]
ALONE = [_integration("lab")]  # it compares the host's links and mounts before and after a lab
# Each stage ends before the next begins.
GROUPS = {
    "quick": [QUICK],
    "lab": [MAIN],
    "test": [QUICK + MAIN],
    "more": [MORE, ALONE],
    "all": [QUICK + MAIN + MORE, ALONE],
    "slow": [SLOW],
}


class Job:
    def __init__(self, name, argv):
        self.name, self.started = name, time.monotonic()
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        streams = {"stdin": subprocess.DEVNULL, "stdout": self.log, "stderr": self.log}
        self.process = subprocess.Popen(
            argv, cwd=CHECKOUT, start_new_session=True, preexec_fn=_heed_interrupt, **streams
        )

    def lines(self):
        self.log.seek(0)
        return self.log.read().splitlines()

    def stop(self):
        """As Ctrl-C would, so that it takes its lab down."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
        self.process.wait()


def _heed_interrupt():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def run(jobs, lanes=LANES):
    """Says whether all passed."""
    waiting, running = list(jobs), []
    try:
        while waiting or running:
            while waiting and len(running) < lanes:
                running.append(Job(*waiting.pop(0)))
            time.sleep(0.2)
            for job in [job for job in running if job.process.poll() is not None]:
                running.remove(job)
                if not _report(job):
                    return False
    finally:
        for job in running:
            job.stop()
    return True


def _report(job):
    seconds, lines = time.monotonic() - job.started, job.lines()
    if job.process.returncode:
        print(*lines[-200:], f"FAILED {job.name}, after {seconds:.0f} s", sep="\n", flush=True)
        return False
    skips = [f"\n  {line}" for line in lines if line.startswith("SKIPPED")]
    print(f"passed {job.name} in {seconds:.0f} s", *skips, flush=True)
    return True


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(not all(run(stage) for stage in GROUPS[sys.argv[1]]))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
