"""What a variable that is taken away leaves in daemon.json."""

import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.config_file import ConfigFile
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Activation, Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker import daemon_json, runtime_rules
from ansible_collections.gpufleet.core.plugins.module_utils._engines.docker.installation import Docker
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._engines.settings import EngineSettings
from ansible_collections.gpufleet.core.plugins.module_utils._remove import texts
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.editing import write

SITE = '{\r\n\t"default-shm-size": "128M",\r\n\t"labels": ["rack=4", "tier=a"],\r\n\t"log-opts": {"tag": "x"}\r\n}\r\n'
VARIABLES = [
    {"docker_shm_size": "1G"},
    {"docker_ulimits": {"memlock": -1}},
    {"docker_ulimits": {"memlock": 64, "stack": 8192}},
    {"docker_cgroup_driver": "systemd"},
    {"cdi": False},
    {"default": False},
    {"docker_settings": {"labels": ["tier=b", "gpu=yes"], "log-opts": {"max-size": "1m"}}},
    {"docker_settings": {"features": {"buildkit": True}, "runtimes": {"crun": {"path": "crun"}}}},
    {"docker_settings": {"runtimes": {"nvidia": {"path": "nvidia-container-runtime", "runtimeArgs": ["--debug"]}}}},
]


@pytest.fixture
def file(runs):
    return write(runs.root / "etc/docker/daemon.json", SITE)


def role(runs, version="26.1", in_slurm=False, in_kubernetes=False, **variables):
    asked = EngineSettings(**variables)
    request = RuntimeRequest.for_role(asked, in_slurm=in_slurm, in_kubernetes=in_kubernetes)
    further = runtime_rules.role_settings(asked) if request.present else {}
    return lambda run: daemon_json.edit_runtime(run, Docker(None, str(runs.root), version), request, None, further)


def edit(file, **values):
    file.write_text(json.dumps({**json.loads(file.read_text()), **values}))


def names(leftovers):
    return [one.partition(" in ")[0] for one in leftovers]


def after_removal(runs, file):
    entries = [entry for entry in runs.entries if entry["kind"] == "setting"]
    texts.restore_settings(Run(), str(file), entries, is_ours=False, activation=Activation())
    return file.read_bytes().decode()


def test_a_prune_names_the_keys_that_go(runs, file):
    runs.run(role(runs, docker_shm_size="8g"))
    assert runs.run(role(runs)).digest.notices == []
    assert runs.pruned(role(runs)).digest.notices == [f"the prune includes default-shm-size in {file}"]


@pytest.mark.parametrize("variables", VARIABLES)
def test_the_file_is_as_if_the_variable_had_never_been_set(runs, file, variables):
    runs.run(role(runs))
    plain, entries = file.read_bytes(), runs.entries
    runs.run(role(runs, **variables))
    assert file.read_bytes() != plain
    assert runs.named(role(runs, **variables)) == []
    if variables != {"default": False}:  # which auto takes back by itself
        assert runs.named(role(runs))
    runs.pruned(role(runs))
    assert file.read_bytes() == plain or variables == {"default": False}
    assert json.loads(file.read_bytes()) == json.loads(plain)
    assert sorted(runs.entries, key=lambda entry: entry["key"]) == sorted(entries, key=lambda entry: entry["key"])
    assert after_removal(runs, file) == SITE


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(VARIABLES), st.booleans()), max_size=5), st.sampled_from(VARIABLES))
def test_no_history_shows_after_a_prune(runs, file, history, last):
    def after(steps):
        write(file, SITE)
        runs.record.unlink(missing_ok=True)
        for variables, prunes in steps:
            runs.run(role(runs, **variables), prunes=prunes)
        return json.loads(file.read_text())

    pruned = after([*history, (last, True)])
    assert json.loads(after_removal(runs, file)) == json.loads(SITE)
    if last == {"cdi": False}:  # which Docker 26 has without the key too
        assert pruned.pop("features", {"cdi": False}) == {"cdi": False}
    assert pruned == after([(last, False)])


def test_one_of_several(runs, file):
    runs.run(role(runs, docker_ulimits={"memlock": -1}, docker_settings={"labels": ["a=1", "b=2"]}))
    runs.run(role(runs, docker_ulimits={"memlock": -1, "stack": 8192}))
    edit(file, labels=[*json.loads(file.read_text())["labels"], "theirs=1"])
    work = role(runs, docker_ulimits={"stack": 8192}, docker_settings={"labels": ["b=2"]})
    assert names(runs.named(work)) == ["labels", "default-ulimits.memlock"]
    runs.pruned(work)
    config = json.loads(file.read_text())
    assert (config["labels"], list(config["default-ulimits"])) == (["rack=4", "tier=a", "b=2", "theirs=1"], ["stack"])


def test_what_the_site_had_or_has_changed_since_is_no_leftover(runs, file):
    runs.run(role(runs, docker_shm_size="128M", docker_ulimits={"stack": 8}, docker_settings={"mtu": 9000}))
    edit(file, mtu=1400, **{"default-ulimits": {"stack": {"Name": "stack", "Soft": 4, "Hard": 8}}})
    assert runs.named(role(runs)) == []
    assert runs.pruned(role(runs)).actions == []


def test_a_table_that_we_began_keeps_the_sites_keys(runs, file):
    runs.run(role(runs, docker_settings={"proxies": {"http-proxy": "a"}}))
    edit(file, proxies={"http-proxy": "a", "no-proxy": "b"})
    runs.pruned(role(runs))
    assert json.loads(file.read_text())["proxies"] == {"no-proxy": "b"}


@pytest.mark.parametrize(
    ("sites", "now", "left"),
    [
        ({}, {}, []),
        ({}, {"version": "28.3"}, []),
        ({}, {"in_slurm": True}, ["default-runtime"]),
        ({}, {"in_slurm": True, "in_kubernetes": True}, []),
        ({"default-runtime": "runc", "features": {"cdi": False}}, {}, ["default-runtime", "features.cdi"]),
    ],
)
def test_auto_goes_on_asking(runs, file, sites, now, left):
    edit(file, **sites)
    runs.run(role(runs, default=True, cdi=True))
    assert names(runs.named(role(runs, **now))) == left


def test_absent_keeps_the_settings_that_are_still_given(runs, file):
    runs.run(role(runs, docker_shm_size="1G", docker_settings={"mtu": 9000}))
    assert names(runs.named(role(runs, state="absent", docker_shm_size="1G"))) == ["mtu", "features.cdi"]


def test_another_role_and_the_modules_know_of_no_leftovers(runs, file):
    runs.run(role(runs, docker_shm_size="1G"))
    docker = Docker(None, str(runs.root), "26.1")
    run = runs.run(lambda run: daemon_json.edit_runtime(run, docker, RuntimeRequest(default=True), None), prunes=True)
    assert (run.actions, runs.run(role(runs), prunes=None).digest.leftovers) == ([], [])


def test_what_holds_data_is_pending_and_the_rest_goes(runs, file):
    held = {"data-root": "/big", "features": {"containerd-snapshotter": True}}
    runs.run(role(runs, docker_shm_size="1G", docker_settings=held))
    pending = runs.pruned(role(runs)).pending
    assert names(pending) == ["pruning data-root", "pruning features.containerd-snapshotter"]
    config = json.loads(file.read_text())
    assert (config["data-root"], config["default-shm-size"]) == ("/big", "128M")


@pytest.mark.parametrize("is_written", [False, True])
@pytest.mark.parametrize("is_finished", [False, True])
def test_a_cut_beside_the_write(runs, file, monkeypatch, is_written, is_finished):
    runs.run(role(runs, docker_shm_size="1G", docker_ulimits={"stack": 8}))
    put = ConfigFile.put

    def cut(*arguments):
        if is_written:
            put(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(ConfigFile, "put", cut)
        runs.run(role(runs), prunes=True)
    if is_finished:
        assert len(runs.named(role(runs))) == (0 if is_written else 2)
        runs.pruned(role(runs))
        assert [entry["key"] for entry in runs.entries] == [["runtimes"], ["default-runtime"], ["features"]]
    assert after_removal(runs, file) == SITE


def test_a_record_of_the_first_release(runs, file):
    edit(file, **{"default-shm-size": "1G", "mtu": 9000})
    entries = [
        {"kind": "package", "name": "docker.io", "written": "26.1"},
        {"kind": "setting", "name": str(file), "key": ["default-shm-size"], "earlier": "128M", "written": "1G"},
        {"kind": "setting", "name": str(file), "key": ["mtu"], "written": 1500, "replaced": [9000]},
    ]
    write(runs.record, json.dumps({"format": 1, "entries": entries}))
    assert names(runs.named(role(runs))) == ["default-shm-size", "mtu"]
    runs.pruned(role(runs))
    assert (json.loads(runs.record.read_text())["format"], runs.entries[0]) == (1, entries[0])
    assert json.loads(after_removal(runs, file)) == json.loads(SITE)


def test_a_damaged_record_stops_only_a_prune(runs, file):
    runs.run(role(runs, docker_shm_size="1G"))
    runs.record.write_text("{")
    assert runs.run(role(runs)).digest.leftovers == []
    with pytest.raises(GpufleetError, match=r"record\.json, line 1"):
        runs.run(role(runs), prunes=True)
