import pytest
from ansible import constants
from ansible.parsing.dataloader import DataLoader
from ansible_collections.gpufleet.core.plugins.plugin_utils import _notes

from tests.editing import write

GROUPS = {"hopper": ["h1", "h2", "h3"], "volta": ["v1", "v2"], "rack1": ["h1", "v1"], "login": ["cpu"]}


class Step:
    """A task's action on the controller, less Ansible's templating."""

    in_image = check_mode = diff = False
    _uuid = "task"

    def __init__(self, inventory, host, variables):
        hosts = list(dict.fromkeys(host for members in GROUPS.values() for host in members))
        self.variables = {
            "inventory_hostname": host,
            "group_names": [group for group, members in GROUPS.items() if host in members],
            "groups": {"all": hosts, **GROUPS},
            "ansible_play_hosts_all": hosts,
            "ansible_inventory_sources": [str(inventory)],
            **variables,
        }
        self._loader, self._task, self.notes, self.told = DataLoader(), self, _notes.load(host), []

    def variable(self, name, default=None):
        return self.variables.get(name, default)

    def tell(self, kind, text, host=""):
        self.told.append(f"{host} {text}".strip())


@pytest.fixture
def step(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    inventory = write(tmp_path / "site/hosts", "")
    return lambda host="h1", **variables: Step(inventory, host, variables)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site/group_vars/all/gpufleet_lock.yml"
