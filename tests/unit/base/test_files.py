import os
import sys
import time

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import commands, files, record, time_limit
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import toml_config


def test_owner_mode_and_extended_attributes_stay_in_the_file_and_its_backup(tmp_path):
    path, run = tmp_path / "a.toml", Run(backup=True)
    path.write_text("x = 1\n")
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o640)
    os.setxattr(path, "user.site", b"kept")
    toml_config.edit(run, str(path), {"x": 2})
    (backup,) = set(tmp_path.iterdir()) - {path}
    assert run.backup_files == [str(backup)]
    assert (path.read_text(), backup.read_text()) == ("x = 2\n", "x = 1\n")
    for file in (path, backup):
        status = file.stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (*owner, 0o640)
        assert os.getxattr(file, "user.site") == b"kept"


@pytest.mark.parametrize(
    ("make", "cause"),
    [(os.mkdir, "not a regular file"), (os.mkfifo, "not a regular file"), (lambda p: p.symlink_to(p), "form a loop")],
)
def test_what_is_not_a_file_is_refused(tmp_path, make, cause):
    make(tmp_path / "a.toml")
    with pytest.raises(GpufleetError, match=cause):
        toml_config.edit(Run(), str(tmp_path / "a.toml"), {"x": 1})


def test_no_path_leads_out_of_an_image(tmp_path):
    (tmp_path / "etc").symlink_to("../../../../../../etc2")
    assert files.resolve(f"{tmp_path}/etc/a", str(tmp_path)) == f"{tmp_path}/etc2/a"
    with pytest.raises(GpufleetError, match="outside root"):
        files.resolve("/etc/docker/daemon.json", str(tmp_path))


def test_a_command_has_a_time_limit():
    assert (
        commands.run([sys.executable, "-c", "import time; time.sleep(600)"], timeout=0.2).status == commands.TIMED_OUT
    )


def test_a_call_that_hangs_or_crashes_does_not_take_the_caller_along():
    assert time_limit.call(lambda: {"a": "x" * 200_000}, 30) == {"a": "x" * 200_000}
    with pytest.raises(TimeoutError):
        time_limit.call(lambda: time.sleep(600), 0.2)
    with pytest.raises(GpufleetError, match="crashed"):
        time_limit.call(lambda: os._exit(1), 30)


def test_the_record_keeps_the_sites_own_value(tmp_path):
    path, thing = str(tmp_path / "state/record.json"), {"kind": "setting", "name": "/f"}
    record.add([{**thing, "key": ["a"], "earlier": 1, "written": 2}, {**thing, "key": ["b"], "written": 1}], path)
    record.add([{**thing, "key": ["a"], "earlier": 2}, {**thing, "key": ["b"], "earlier": 1, "written": 5}], path)
    entries = [{**thing, "key": ["a"], "earlier": 1}, {**thing, "key": ["b"], "written": 5}]
    record.confirm(entries, path)
    assert record.load(path) == {"format": 1, "entries": entries}


def test_a_record_in_another_format_is_not_overwritten(tmp_path):
    path = tmp_path / "record.json"
    path.write_text('{"format": 2, "entries": []}')
    with pytest.raises(GpufleetError, match="newer gpufleet"):
        record.add([{"kind": "file", "name": "/f"}], str(path))
    assert '"format": 2' in path.read_text()
