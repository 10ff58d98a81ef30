"""site.yml on nodes that need no change: against one ping, with Mitogen, and on 10 and 100 hosts."""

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
    yield Row(f"Unchanged {kind}: module runs and other commands", str(runs), f"at most {most_runs}", runs <= most_runs)
    cases = ((ping, {}), ("site.yml", {}), ("site.yml", MITOGEN))
    rounds = [[cost(*where, playbook, env=env)[0] for playbook, env in cases] for _ in range(ROUNDS)]
    one, whole, mitogen = map(statistics.median, zip(*rounds))
    yield Row(
        "Its time", f"{whole:.1f} s, {whole / one:.1f}x one ping", f"at most {most_pings}x", whole / one <= most_pings
    )
    yield Row("Its time with Mitogen", f"{mitogen:.1f} s, {mitogen / whole:.2f}x the time without")


def per_host(cluster, count):
    hosts = {f"host{n}": {"ansible_host": cluster.lab["light"].address} for n in range(count)}
    variables = {**cluster.lab.variables, "gpu_runtime_install_docker": False}
    (path := cluster.scratch / "many.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}))
    return cost("-i", path, "--forks", "5", "site.yml")


def by_fleet_size(cluster):
    """Short runs vary most, so they are repeated, on both sides of the long one in case the machine's speed drifts."""
    samples = {1: [], 10: [], 100: []}
    for count in (*[1, 10] * 3, 100, *[10, 1] * 3):
        samples[count].append(per_host(cluster, count))
    return [map(statistics.median, zip(*runs)) for runs in samples.values()]


def rows(cluster):
    yield from unchanged(cluster, "container node", "gpu1", 12, 4)
    yield from unchanged(cluster, "Slurm GPU node", "slurm1", 20, 7)
    costs = zip(*by_fleet_size(cluster))
    for (name, unit, scale), (one, few, many) in zip((("time", "s", 1), ("controller memory", "MiB", 2**20)), costs):
        result = f"{many / scale:.0f} against {few / scale:.0f} {unit}, {many / few / 10:.2f}x for each host"
        yield Row(f"100 hosts against 10: {name}", result, "under 1.25x", many / few / 10 < 1.25)
        # Ansible's own start-up flatters the row above.
        early, late = (few - one) / 9 / scale, (many - one) / 99 / scale
        result = f"{late:.2f} against {early:.2f} {unit}, {late / early:.2f}x"
        yield Row("The same for each host after the first", result, "under 1.25x", late / early < 1.25)
