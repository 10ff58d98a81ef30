"""The play in each role's README, as far as it goes without a lab. test_role_plays.py runs them on one."""

import json

import pytest
import yaml
from ansible_collections.gpufleet.core.plugins.plugin_utils import _declarations

from tests import packaging
from tests.lab.client import TOOLS
from tests.playing import play
from tests.readers import INSTALLED, ROLES, play_of
from tests.release.role_files import SHARED


def test_ansible_accepts_every_play(tmp_path):
    for role in ROLES:
        (tmp_path / f"{role}.yml").write_text(play_of(role))
    files = [f"{role}.yml" for role in ROLES]
    said = packaging.run(TOOLS / "ansible-playbook", "--syntax-check", *files, cwd=tmp_path, **INSTALLED)
    assert said.split()[1::2] == files != []


@pytest.mark.parametrize("role", ROLES)
def test_a_play_runs_its_role_with_variables_that_the_role_takes(role):
    (found,) = yaml.safe_load(play_of(role))
    assert found["roles"] == [f"gpufleet.core.{role}"]
    variables, taken = found.get("vars", {}), {"ansible_connection"}
    for kind in map(_declarations.declaration, _declarations.DECLARATIONS):
        if kind.ROLE in (role, SHARED):
            _declarations.read(kind, variables, variables.get)  # which raises for a wrong value
            taken |= set(_declarations.argument_spec(kind))
    assert set(variables) <= taken


def test_the_play_of_cloud_batch_writes_a_job_and_says_how_to_submit_it(tmp_path):
    (tmp_path / "play.yml").write_text(play_of("cloud_batch"))
    played = play("/dev/null", "play.yml", cwd=tmp_path, env=INSTALLED).ok()
    (job,) = (tmp_path / "gpufleet-batch").glob("*.json")
    assert "g2-standard-4" in json.dumps(json.loads(job.read_text())["allocationPolicy"])
    assert ("gcloud batch jobs submit" in played.output, job.name in played.output) == (True, True), played.output
