import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import files
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._editors import key_value
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons, image, munge_key

from tests.editing import write


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ('SLURMD_OPTIONS="-M --conf-server old:1"\r\n', "-M "),
        ("SLURMD_OPTIONS='--conf \"a b\"'", '--conf "a b" '),
    ],
)
def test_slurmds_other_options_stay(before, after):
    assert key_value.parse(image._with_server(before, "head")) == {"SLURMD_OPTIONS": f"{after}--conf-server=head"}


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"command": ["head", "-c", "40", "/dev/zero"]}, None),
        ({"command": ["echo", "denied"]}, "has 7 bytes"),
        ({"command": ["false", "a token"]}, "^false failed with status 1, and gave no key: $"),
        ({"command": ["no-such-program"]}, "slurm_gpu_munge_key_command"),
        ({"path": "/not/mounted"}, "that it is mounted"),
    ],
)
def test_a_key_is_taken_whole_or_not_at_all(tmp_path, monkeypatch, source, complaint):
    stored = write(tmp_path / "source.json", json.dumps({"format": 1, "path": "", "command": [], **source}))
    for name, value in {"_SOURCE_PATH": str(stored), "_PATIENCE": -1}.items():
        monkeypatch.setattr(munge_key, name, value)
    monkeypatch.setattr(daemons, "munge_key_path", lambda: str(tmp_path / "key"))
    monkeypatch.setattr(munge_key.shutil, "chown", lambda *_: None)
    if complaint:
        with pytest.raises(GpufleetError, match=complaint):
            munge_key.fetch()
    else:
        munge_key.fetch()
    assert files.read(str(tmp_path / "key")) == (None if complaint else bytes(40))
