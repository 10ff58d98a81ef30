"""Each role's variables, from their one declaration to the node."""

import dataclasses
import json
import re

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import shapes
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._driver.settings import DriverSettings
from ansible_collections.gpufleet.core.plugins.module_utils._registry.settings import RegistrySettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Progress, Situation
from ansible_collections.gpufleet.core.plugins.plugin_utils import _declarations, _masking

from tests.lab.client import CHECKOUT
from tests.release import role_files, surface


def read(kind, **variables):
    return _declarations.read(kind, variables, variables.get)


def test_the_roles_files_are_those_that_make_docs_writes():
    assert [path for path, text in role_files.texts().items() if (CHECKOUT / path).read_text() != text] == []


def test_every_role_is_declared():
    declared = {_declarations.declaration(prefix).ROLE for prefix in _declarations.DECLARATIONS}
    assert declared == {path.name for path in CHECKOUT.glob("roles/[a-z]*")} | {role_files.SHARED}


def test_values_take_their_types_as_a_command_line_or_an_ini_file_gives_them():
    found = read(DriverSettings, nvidia_driver_branch=580, nvidia_driver_hold="no", nvidia_driver_imex="true")
    assert found == DriverSettings(branch="580", hold=False, imex=True)
    assert read(DriverSettings, nvidia_driver_imex="auto").imex is None
    found = read(SharedSettings, gpufleet_drain_timeout="60", gpufleet_doctor_ignore="cdi,slurm")
    assert found == SharedSettings(drain_timeout=60, doctor_ignore=["cdi", "slurm"])


@pytest.mark.parametrize(
    ("kind", "name", "value", "complaint"),
    [
        (SharedSettings, "gpufleet_health", "enabled", "Set gpufleet_health to a value of the type bool"),
        (SharedSettings, "gpufleet_image_dgx", "maybe", "gpufleet_image_dgx is 'maybe'. Set it to true, false or auto"),
        (DriverSettings, "nvidia_driver_modules", "both", "nvidia_driver_modules must be one of: auto"),
    ],
)
def test_a_wrong_value_names_its_variable(kind, name, value, complaint):
    with pytest.raises(GpufleetError, match=re.escape(complaint)):
        read(kind, **{name: value})


def test_a_wrong_value_of_a_secret_is_not_shown():
    with pytest.raises(GpufleetError, match="image_registry_logins") as caught:
        read(RegistrySettings, image_registry_logins="{hunter2")
    assert "hunter2" not in str(caught.value)


def test_no_released_variable_passes_for_a_typo():
    released = {line.split()[1] for line in surface.listed() if line.startswith("variable ")}
    assert len(released) > 200
    assert list(_declarations.strangers([*released, "gpufleet", "nvidia_other", 5])) == []


@pytest.mark.parametrize(
    ("typo", "nearest"),
    [
        ("nvidia_driver_version", "nvidia_driver_package_version"),
        ("gpu_config_setings", "gpu_config_settings"),
        ("gpufleet_helth", "gpufleet_health"),
        ("slurm_gpu_partitions", "slurm_gpu_partition"),
    ],
)
def test_a_typo_gets_the_nearest_name(typo, nearest):
    assert list(_declarations.strangers([typo])) == [(typo, nearest)]


@pytest.mark.parametrize("prefix", _declarations.DECLARATIONS)
def test_settings_arrive_as_they_were_sent(prefix):
    kind = _declarations.declaration(prefix)
    assert (kind.PREFIX, kind.__dataclass_params__.frozen) == (prefix, True)
    assert shapes.load(kind, json.loads(json.dumps(shapes.as_data(kind())))) == kind()


def test_nested_values_arrive_typed():
    sent = dataclasses.replace(Situation(in_slurm=True), progress=Progress(changed=frozenset({"gpu_runtime"})))
    arrived = shapes.load(Situation, json.loads(json.dumps(shapes.as_data(sent))))
    assert (arrived, arrived.progress.changes_gpu_software) == (sent, True)


def test_passwords_are_masked_in_text_for_people_and_logins_nowhere():
    spec = _declarations.argument_spec(RegistrySettings)
    values = {
        "image_registry_logins": {"registry.acme.lab": {"username": "acme", "password": "lab"}},
        "gpufleet_proxy": "http://acme:p%40ss@a",
    }
    secrets = set(_masking.secrets_among(values, spec))
    assert secrets == {"lab", "p%40ss", "p@ss"}
    result = _masking.masked({"address": "registry.acme.lab", "msg": "acme: p@ss is wrong"}, secrets)
    assert result == {"address": "registry.acme.lab", "msg": "acme: ******** is wrong"}
