"""The playbooks' own conditions, which are decided even in a run whose tags let no step read the variables."""

from itertools import product

import pytest
import yaml
from ansible.plugins.filter.core import to_bool
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from jinja2 import Environment, StrictUndefined

from tests.lab.client import CHECKOUT

SWITCHES = ("gpufleet_apptainer", "gpufleet_enroot", "gpufleet_pyxis", "gpufleet_prune")
JOINING = {"plan": {"nodes": {"a": {"is_joining": True}}}}
NODE = {"inventory_hostname": "a", "group_names": ["slurm_nodes"], "__slurm_gpu_planned": JOINING}


def load(name):
    return yaml.safe_load((CHECKOUT / "playbooks" / name).read_text())


def find(entries, key, value):
    (found,) = [one for one in entries if isinstance(one, dict) and one.get(key) == value]
    return found


def holds(entry, variables):
    jinja = Environment(undefined=StrictUndefined)
    jinja.filters["bool"] = to_bool
    return jinja.compile_expression(entry["when"])({**NODE, **variables})


@pytest.mark.parametrize(("enroot", "pyxis"), list(product((False, True), repeat=2)))
def test_the_playbooks_want_enroot_exactly_where_the_steps_do(enroot, pyxis):
    wanted = SharedSettings(enroot=enroot, pyxis=pyxis).wants_enroot
    given = {"gpufleet_enroot": enroot, "gpufleet_pyxis": pyxis, "gpufleet_prune": True}
    tasks = load("tasks/slurm_containers.yml")
    roles = [role for play in load("needs.yml") for role in play.get("roles", ())]
    assert holds(find(tasks, "name", "Add Enroot"), given) is wanted
    assert holds(find(tasks, "name", "Prune Enroot"), given) is not wanted
    assert holds(find(roles, "role", "gpufleet.core.enroot"), given) is wanted


@pytest.mark.parametrize("switches", [(), *([one] for one in SWITCHES), SWITCHES])
def test_the_optional_tasks_are_loaded_only_where_one_of_them_is_due(switches):
    given, name = dict.fromkeys(switches, True), "tasks/slurm_containers.yml"
    tasks = [task for play in load("site.yml") for task in play.get("tasks", ())]
    is_loaded = holds(find(tasks, "ansible.builtin.include_tasks", name), given)
    assert is_loaded == any(holds(task, given) for task in load(name)) == bool(switches)
