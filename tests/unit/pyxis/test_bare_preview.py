"""The preview of a host that has no Slurm yet fetches Pyxis's archive if the run would."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis import role
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis.settings import PyxisSettings
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import pyxis as steps


@pytest.fixture
def preview(tmp_path, monkeypatch):
    settings = PyxisSettings(source_url=(tmp_path / "none.tar.gz").as_uri(), source_sha256="0" * 64)
    request = role.Request(settings, "", [], "")
    situation = SimpleNamespace(progress=SimpleNamespace(changed={"slurm_gpu"}))
    platform = SimpleNamespace(is_image=False, lists_needs=False, situation=situation)
    monkeypatch.setattr(role, "_slurms_version", lambda _request: None)
    monkeypatch.setattr(steps, "_request", lambda _step: {"request": request})

    def call(name, arguments):
        return getattr(role, name.removeprefix("_pyxis.role."))(**arguments)

    def with_owner(owner):
        looked = role.look(Run(check_mode=True), platform, request)
        variables = {"__pyxis_looked": looked, "__pyxis_agreed": {"owner": owner}}
        return steps.build(SimpleNamespace(variables=variables, call=call))

    return with_owner


def test_it_fails_where_the_archive_cannot_be_had(preview):
    with pytest.raises(GpufleetError, match=r"^Cannot fetch .* pyxis_source_url"):
        preview("")


def test_but_not_where_the_site_has_its_own_pyxis(preview):
    assert preview("head")["skipped"]
