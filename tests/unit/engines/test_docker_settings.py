import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker import runtime_rules
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.daemon_json import edit_settings
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.installation import Docker
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.merge_rules import SettingsRequest
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._engines.settings import EngineSettings


@pytest.fixture
def edit(tmp_path):
    path = tmp_path / "etc/docker/daemon.json"

    def run(content, settings, absent=(), replace=(), unit=None):
        for name, text in (unit or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        path.parent.mkdir(parents=True, exist_ok=True)
        raw = content if isinstance(content, bytes) else json.dumps(content).encode()
        path.write_bytes(raw)
        try:
            edit_settings(Run(), Docker(root=str(tmp_path)), SettingsRequest(settings, absent, replace))
        except GpufleetError:
            assert path.read_bytes() == raw
            raise
        return path.read_bytes() if isinstance(content, bytes) else json.loads(path.read_text())

    return run


@pytest.mark.parametrize(
    ("key", "old", "asked", "result"),
    [
        (
            "exec-opts",
            ["a=1", "Native.CgroupDriver=systemd"],
            ["native.cgroupdriver=cgroupfs"],
            ["a=1", "native.cgroupdriver=cgroupfs"],
        ),
        (
            "exec-opts",
            ["native.cgroupdriver=cgroupfs", "native.cgroupdriver=systemd"],
            ["native.cgroupdriver=systemd"],
            ["native.cgroupdriver=systemd"],
        ),
        ("labels", ["rack=1", "room=2"], ["rack=7", "row=3"], ["rack=7", "room=2", "row=3"]),
        ("dns", ["192.0.2.1"], ["192.0.2.2", "192.0.2.1"], ["192.0.2.1", "192.0.2.2"]),
        ("registry-mirrors", ["https://a.example/"], ["https://A.example"], ["https://a.example/"]),
        ("log-opts", {"max-file": "4"}, {"max-size": "1m"}, {"max-file": "4", "max-size": "1m"}),
        (
            "runtimes",
            {"x": {"path": "x", "runtimeArgs": ["a"]}},
            {"x": {"runtimeArgs": ["b"]}},
            {"x": {"path": "x", "runtimeArgs": ["b"]}},
        ),
        (
            "default-ulimits",
            {"stack": {"name": "stack", "soft": 1, "hard": 9}},
            {"stack": {"Soft": 2}},
            {"stack": {"name": "stack", "soft": 2, "hard": 9}},
        ),
        (
            "default-address-pools",
            [{"Base": "10.1.0.0/16", "size": 24}],
            [{"base": "10.1.0.0/16", "size": 26}],
            [{"base": "10.1.0.0/16", "size": 26}],
        ),
    ],
)
def test_values_merge_by_meaning(edit, key, old, asked, result):
    assert edit({key: old, "debug": True}, {key: asked}) == {key: result, "debug": True}


def test_replace_takes_the_value_whole(edit):
    asked = {"dns": ["192.0.2.2"], "log-opts": {"b": "2"}}
    assert edit({"dns": ["192.0.2.1"], "log-opts": {"a": "1"}}, asked, replace=list(asked)) == asked


def test_absent_removes_keys_and_list_items(edit):
    old = {"debug": True, "labels": ["a=1", "b=2"], "log-opts": {"x": "1", "y": "2"}}
    absent = [("debug",), ("labels", "a"), ("log-opts", "x"), ("never", "there")]
    assert edit(old, {}, absent) == {"labels": ["b=2"], "log-opts": {"y": "2"}}


def test_a_dotted_key_is_one_key(edit):
    asked = {"default-network-opts": {"bridge": {"com.docker.network.driver.mtu": "9000"}}}
    assert edit({}, asked) == asked


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b'{"dns": ["a"], "mtu":1.5e3}'.replace(b"mtu", b"x"), b'{"dns": ["a", "b"], "x":1.5e3}'),
        (b'{\n\t"dns": [\n\t\t"a"\n\t]\n}', b'{\n\t"dns": [\n\t\t"a",\n\t\t"b"\n\t]\n}'),
        (b'{ "x" : "\\u00e9" }\n', b'{ "x" : "\\u00e9", "dns": ["b"] }\n'),
    ],
)
def test_new_text_follows_the_files_layout(edit, before, after):
    assert edit(before, {"dns": ["b"]}) == after


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"default-runtime": "kata"}, "default runtime kata is not defined"),
        ({"runtimes": {"runc": {"path": "/x"}}}, "reserves the runtime name runc"),
        ({"runtimes": {"x": {}}}, "needs either path or runtimeType"),
        ({"exec-opts": ["native.cgroupdriver=cgroupsfs"]}, "not valid"),
        ({"log-opts": {"max-file": 4}}, "log-opts.max-file is 4. Docker needs a quoted string"),
        ({"dns": "192.0.2.1"}, "needs a list"),
        ({"live-restore": "true"}, "needs true or false"),
        ({"Data_Root": "/srv"}, "Spell it 'data-root'"),
        ({"bip": "10.0.0.1"}, "prefix length"),
        ({"bip": "10.0.0.1/24", "bridge": "br0"}, "both bip and bridge"),
        ({"default-ulimits": {"memlok": {"Name": "memlok", "Soft": -1, "Hard": -1}}}, "needs a Name"),
        ({"default-ulimits": {"core": {"Name": "core", "Soft": -1, "Hard": 5}}}, "Soft above Hard"),
        ({"default-ulimits": {"core": {"Name": "core", "Soft": "1", "Hard": 5}}}, "whole numbers"),
        ({"debug": None}, "has no value"),
    ],
)
def test_what_would_stop_docker_is_refused(edit, settings, cause):
    with pytest.raises(GpufleetError, match=cause):
        edit({}, settings)


STOCK = "[Service]\nEnvironmentFile=-/etc/default/docker\nExecStart=/usr/bin/dockerd -H fd:// $DOCKER_OPTS\n"
UNIT, DROP_IN = "usr/lib/systemd/system/docker.service", "etc/systemd/system/docker.service.d/a.conf"


@pytest.mark.parametrize(
    ("files", "settings", "cause"),
    [
        ({}, {"hosts": ["tcp://:2376"]}, r"-H \(.*docker.service, line 3\)"),
        (
            {"etc/default/docker": '\ufeffDOCKER_OPTS="--dns 192.0.2.1"\r\n'},
            {"dns": []},
            "DOCKER_OPTS in .*default/docker",
        ),
        ({DROP_IN: '[Service]\r\nEnvironment="DOCKER_OPTS=--log-opt a=b"\r\n'}, {"log-opts": {}}, "a.conf, line 2"),
        (
            {DROP_IN: "[Service]\nExecStart=\nExecStart=dockerd \\\n# note\n\t--http-proxy=x"},
            {"proxies": {"http-proxy": "y"}},
            "--http-proxy",
        ),
    ],
)
def test_flags_are_found_wherever_the_unit_has_them(edit, files, settings, cause):
    with pytest.raises(GpufleetError, match=cause):
        edit({}, settings, unit={UNIT: STOCK, **files})


def test_a_drop_in_can_take_a_flag_away(edit):
    unit = {UNIT: STOCK, DROP_IN: "[Service]\nExecStart=\nExecStart=/usr/bin/dockerd\n"}
    assert edit({}, {"hosts": ["fd://"]}, unit=unit) == {"hosts": ["fd://"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  // note\n  "a": 1}', "line 2, column 3: a comment"),
        (b'{"a": 1\n "b": 2}', "line 2, column 2: not valid JSON"),
        ("{\n\u201ca\u201d: 1}".encode(), "line 2.*typographic quote"),
        ('{\n\u00a0"a": 1}'.encode(), r"line 2.*U\+00A0"),
        ('{\n"labels": ["büro"]}'.encode("latin-1"), "line 2: byte 0xfc is not valid UTF-8"),
        ("{}".encode("utf-16-le"), "NUL byte"),
        (b'{\n"a": NaN}', "line 2.*not a number"),
        (b"[]", "must be an object"),
        (b'{"a":' + b"[" * 100_000, "more than 100 levels"),
        (b" " * ((16 << 20) + 1), "larger than 16 MiB"),
        (b'{\n"debug": true,\n"default-runtime": "gone"}', "line 3: the default runtime gone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_their_place(edit, content, cause):
    with pytest.raises(GpufleetError, match=f"daemon.json.*{cause}"):
        edit(content, {"debug": True})


@pytest.mark.parametrize("request_", [({"debug": True}, [("debug",)]), ({"labels": ["a=1"]}, [("labels", "a")])])
def test_a_request_that_contradicts_itself_is_refused(edit, request_):
    with pytest.raises(GpufleetError, match="both settings and absent"):
        edit({}, *request_)


@pytest.mark.parametrize(
    ("config", "by_flag", "slurm", "asked", "default"),
    [
        ({}, False, False, None, True),
        ({"default-runtime": "crun"}, False, False, None, None),
        ({"default-runtime": "runc"}, False, False, None, None),
        ({}, True, False, None, None),
        ({}, False, True, None, None),
        ({"default-runtime": "crun"}, False, True, True, True),
    ],
)
def test_the_role_makes_nvidia_the_default_only_where_nobody_chose(config, by_flag, slurm, asked, default):
    request = RuntimeRequest.for_role(EngineSettings(default=asked), in_slurm=slurm)
    assert runtime_rules.resolved(request, config, default_by_flag=by_flag).default is default


@pytest.mark.parametrize(("version", "written"), [((20, 10), False), ((26, 1), True), ((), True), ((28, 2), False)])
def test_cdi_is_written_only_where_it_makes_a_difference(version, written):
    assert ("features" in runtime_rules.apply({}, RuntimeRequest(cdi=True), version, "runtime")) is written


@pytest.mark.parametrize(
    ("old", "settings"),
    [
        ({"runtimes": [{"kata": {"path": "/k"}}]}, {"runtimes": {"x": {"path": "/x"}}}),
        ({"features": ["buildkit"]}, {"features": {"cdi": True}}),
        ({"labels": "a=1"}, {"labels": ["b=2"]}),
    ],
)
def test_a_value_of_another_kind_is_not_merged_over(edit, old, settings):
    with pytest.raises(GpufleetError, match=r"daemon.json.*merging would lose"):
        edit(old, settings)
    assert edit(old, settings, replace=list(settings)) == settings


def test_a_pool_that_is_no_network_is_refused(edit):
    with pytest.raises(GpufleetError, match="prefix length"):
        edit({"default-address-pools": [{"base": "10.1.0.0/16"}]}, {"default-address-pools": [{"base": ["x"]}]})


def test_without_dockerd_to_ask_an_unknown_key_draws_a_warning(tmp_path):
    run = Run(check_mode=True)
    edit_settings(run, Docker(root=str(tmp_path)), SettingsRequest({"log-drivr": "local", "default-shm-size": "1G"}))
    assert ["log-drivr is not a key that gpufleet knows" in warning for warning in run.warnings] == [True]
