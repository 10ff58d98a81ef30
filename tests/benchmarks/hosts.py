"""site.yml, run by Ansible itself over 100 and 1,000 inventory hosts, which all lead to one lab node."""

import json
import statistics

from tests.benchmarks.plays import cost
from tests.benchmarks.table import Row

FEW, MANY = 100, 1_000


def cost_of(cluster, count):
    hosts = {f"host{n}": {"ansible_host": cluster.lab["light"].address} for n in range(count)}
    variables = {**cluster.lab.variables, "gpu_runtime_install_docker": False}
    (path := cluster.scratch / "many.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": variables}}))
    return cost("-i", path, "--forks", "5", "site.yml")


def by_fleet_size(cluster):
    """The shorter runs are made on both sides of the long one, in case the machine's speed drifts."""
    samples = {1: [], FEW: [], MANY: []}
    for count in (1, 1, FEW, MANY, FEW, 1, 1):
        samples[count].append(cost_of(cluster, count))
    return [map(statistics.median, zip(*runs)) for runs in samples.values()]


def rows(cluster):
    costs = zip(*by_fleet_size(cluster))
    for (name, unit, scale), (one, few, many) in zip((("time", "s", 1), ("controller memory", "MiB", 2**20)), costs):
        ratio = (many / MANY) / (few / FEW)
        result = f"{many / scale:.0f} against {few / scale:.0f} {unit}, {ratio:.2f}x for each host"
        yield Row(f"{MANY:,} hosts against {FEW}: {name}", result, "at most 1.25x", ratio <= 1.25)
        # Ansible's own start-up flatters the row above.
        early, late = (few - one) / (FEW - 1) / scale, (many - one) / (MANY - 1) / scale
        result = f"{late:.3f} against {early:.3f} {unit}, {late / early:.2f}x"
        yield Row("The same for each host after the first", result, "at most 1.25x", late / early <= 1.25)
