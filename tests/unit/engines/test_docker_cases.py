"""daemon.json files as sites really have them."""

import json
import os

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.daemon_json import edit_runtime
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.installation import Docker
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest

from tests import editing

ADDED = {"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}, "default-runtime": "nvidia"}


@pytest.fixture
def daemon_json(case):
    return lambda name: case(name, "etc/docker") / "daemon.json"


def editor(path, **request):
    request = RuntimeRequest(**{"default": True, **request})
    return lambda run: edit_runtime(run, Docker(root=str(path.parents[2])), request, None)


def register(path, **request):
    """Gives the file's new content."""
    editing.converged(path.parents[2], editor(path, **request))
    return path.read_bytes()


def refusal(path):
    message = editing.refusal(path.parents[2], editor(path))
    assert str(path) in message
    return message


@pytest.mark.parametrize("content", [b"", b" \n\n", b"{}", b"{\n}\n"])
def test_a01_an_empty_file_is_an_empty_object(daemon_json, content):
    path = daemon_json("A01")
    path.write_bytes(content)
    assert json.loads(register(path)) == ADDED


A02_EDITED = (
    '\ufeff{\r\n  "data-root": "/srv/docker",\r\n  "labels": ["room=büro-2"],\r\n  "runtimes": {\r\n    "nvidia": {\r\n'
    '      "path": "nvidia-container-runtime"\r\n    }\r\n  },\r\n  "default-runtime": "nvidia"\r\n}\r\n'
)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a02_mark_line_ends_and_letters_stay(daemon_json, codec):
    path = daemon_json("A02")
    path.write_bytes(path.read_bytes().decode().encode(codec))
    assert register(path) == A02_EDITED.encode(codec)


def test_a03_a_trailing_comma_is_refused(daemon_json):
    assert "line 3, column 25: a trailing comma" in refusal(daemon_json("A03"))


def test_a04_a_second_object_is_refused(daemon_json):
    assert "line 4, column 1: more text after" in refusal(daemon_json("A04"))


def test_a05_the_sites_settings_and_tabs_stay(daemon_json):
    path = daemon_json("A05")
    runtime = ',\n\t\t"nvidia": {\n\t\t\t"path": "nvidia-container-runtime"\n\t\t}'
    expected = path.read_text().replace('kvm"] }', 'kvm"] }' + runtime)
    assert register(path).decode() == expected.replace('"4" }', '"4" },\n\t"default-runtime": "nvidia"')


def test_a06_other_features_and_the_existing_entry_stay(daemon_json):
    path = daemon_json("A06")
    expected = json.loads(path.read_text())
    expected["features"]["cdi"], expected["default-runtime"] = True, "nvidia"
    assert json.loads(register(path, cdi=True)) == expected


@pytest.mark.parametrize("value", ["runc", "nvidia"])
def test_a07_a_clash_with_the_unit_is_refused(case, daemon_json, value):
    drop_in = case("A07", "etc/systemd/system") / "docker.service.d/override.conf"
    drop_in.write_text(drop_in.read_text().replace("=runc", f"={value}"))
    assert f"--default-runtime ({drop_in}, line 3)" in refusal(daemon_json("A07"))


def test_a07_add_runtime_alone_is_no_clash_and_keeps_its_program(case, daemon_json):
    case("A07", "etc/systemd/system")
    edited = json.loads(register(daemon_json("A07"), default=None))
    assert edited["runtimes"] == {"nvidia": {"path": "/usr/bin/nvidia-container-runtime"}}


@pytest.mark.parametrize("target", ["../../srv/daemon.json", "/srv/daemon.json"])
def test_a08_a_link_stays_a_link_and_never_leaves_the_image(case, tmp_path, target):
    real, link = case("A08", "srv") / "daemon.json", tmp_path / "etc/docker/daemon.json"
    link.parent.mkdir(parents=True)
    link.symlink_to(target)
    edit_runtime(Run(), Docker(root=str(tmp_path)), RuntimeRequest(default=True), None)
    assert os.readlink(link) == target
    assert json.loads(real.read_text()) == {"live-restore": True, **ADDED}


@pytest.mark.parametrize("check_mode", [False, True])
def test_a08_a_read_only_target_is_refused(case, tmp_path, check_mode):
    real, link = case("A08", "srv") / "daemon.json", tmp_path / "link.json"
    link.symlink_to("srv/daemon.json")
    real.chmod(0o444)
    with pytest.raises(GpufleetError, match=f"{real}: read-only"):
        edit_runtime(Run(check_mode), Docker(str(link), str(tmp_path)), RuntimeRequest(), None)
    assert json.loads(real.read_text()) == {"live-restore": True}


def test_a09_a_repeated_key_is_refused(daemon_json):
    assert '"runtimes" is set twice, on line 2 and line 4' in refusal(daemon_json("A09"))


def test_a10_big_integers_keep_their_digits(daemon_json):
    path = daemon_json("A10")
    assert b'"Soft": 9223372036854775807, "Hard": 9223372036854775807}' in register(path)


@pytest.mark.parametrize("name", ["A02", "A05", "A08", "A10"])
def test_absent_gives_back_every_byte(daemon_json, name):
    path = daemon_json(name)
    original = path.read_bytes()
    register(path, cdi=True)
    assert register(path, present=False, cdi=True) == original
