"""site.yml on nodes that need no change: against one ping, and with Mitogen."""

import json
import os
import statistics
import subprocess
import time

import ansible_mitogen

from tests.benchmarks.table import Row
from tests.lab.client import CHECKOUT, TOOLS
from tests.playing import inherited_environment, site

ROUNDS = 11
PING = [{"hosts": "all", "become": True, "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]
MITOGEN = {
    "ANSIBLE_STRATEGY": "mitogen_linear",
    "ANSIBLE_STRATEGY_PLUGINS": f"{ansible_mitogen.__path__[0]}/plugins/strategy",
}


def cost(*arguments, env=None):
    """Seconds, and the peak resident bytes of the controller's largest process."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    argv, start = [TOOLS / "ansible-playbook", *arguments], time.perf_counter()
    with subprocess.Popen(argv, cwd=CHECKOUT, env=inherited_environment() | (env or {}), text=True, **streams) as one:
        output, (_, status, usage) = one.stdout.read(), os.wait4(one.pid, 0)
    seconds = time.perf_counter() - start
    assert (status, "changed:" in output) == (0, False), output[-3000:]
    return seconds, usage.ru_maxrss * 1024


def unchanged(cluster, kind, name, most_runs, most_pings):
    where, ping = ("-i", cluster.lab.inventory, *cluster.inventory, "--limit", name), cluster.scratch / "ping.json"
    ping.write_text(json.dumps(PING))
    runs = site(cluster.lab, *where[2:], "-vvv").ok().output.count("> SSH: EXEC")
    yield Row(f"Unchanged {kind}: SSH commands", str(runs), f"at most {most_runs}", runs <= most_runs)
    cases = ((ping, {}), ("site.yml", {}), ("site.yml", MITOGEN))
    rounds = [[cost(*where, playbook, env=env)[0] for playbook, env in cases] for _ in range(ROUNDS)]
    one, whole, mitogen = map(statistics.median, zip(*rounds))
    yield Row(
        "Its time", f"{whole:.1f} s, {whole / one:.2f}x one ping", f"at most {most_pings}x", whole / one <= most_pings
    )
    yield Row("Its time with Mitogen", f"{mitogen:.1f} s, {mitogen / whole:.2f}x the time without")


def rows(cluster):
    yield from unchanged(cluster, "container node", "gpu1", 3, 2.2)
    yield from unchanged(cluster, "Slurm GPU node", "slurm1", 4, 3)
