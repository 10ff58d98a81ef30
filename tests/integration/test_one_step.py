"""site.yml as an ordinary citizen of Ansible: tags, async, the journal and mistyped variables, tested in order."""

import json

import pytest

from tests.lab.client import running
from tests.playing import play, site, tasks

WRAPPER = [{"ansible.builtin.import_playbook": "gpufleet.core.site", "tags": ["gpus"]}]


@pytest.fixture(scope="module")
def lab():
    with running("one-step", a="l4+with-docker", b="none") as lab:
        yield lab


def journal(node):
    return node.sh("journalctl --sync; journalctl -q -t gpufleet -o cat").splitlines()


def mentions(played, *words):
    return [any(word in action for action in played.listed("actions")) for word in words]


def test_a_wrong_shared_variable_stops_the_run_before_any_change(lab):
    before = lab["a"].fingerprint()
    assert "Set gpufleet_health to a value of the type bool" in site(lab, gpufleet_health="enabled").failure
    assert lab["a"].fingerprint() == before


def test_a_mistyped_variable_draws_one_warning_for_all_hosts(lab):
    played = site(lab, "--check", nvidia_driver_version=580, gpu_config_setings=[]).ok()
    said = " ".join(played.output.split())
    for typo, nearest in (
        ("nvidia_driver_version", "nvidia_driver_package_version"),
        ("gpu_config_setings", "gpu_config_settings"),
    ):
        assert said.count(f"{typo} is no variable of gpufleet, and is ignored. The nearest is {nearest}.") == 1
    assert journal(lab["a"]) == []


@pytest.mark.parametrize(
    ("arguments", "done"),
    [
        ("--tags nvidia_driver", [True, False, False, False]),
        ("--tags gpu_runtime,nvidia_container_toolkit", [False, True, True, False]),
        ("--skip-tags nvidia_container_toolkit,gpu_runtime", [True, False, False, True]),
        ("--tags gpufleet_prepare", [False] * 4),
        ("--tags slurm_gpu", [False] * 4),
    ],
)
def test_tags_choose_the_roles(lab, arguments, done):
    played = site(lab, "--check", *arguments.split()).ok()
    assert mentions(played, "kernel module", "nvidia-container-toolkit=", "daemon.json", "gpufleet-gate") == done


def test_the_tags_of_a_users_own_playbook(lab, tmp_path):
    (wrapper := tmp_path / "wrapper.yml").write_text(json.dumps(WRAPPER))
    played = play(lab.inventory, wrapper, "--check", "--tags", "gpus", "--skip-tags", "gpu_health").ok()
    assert mentions(played, "kernel module", "daemon.json", "gpufleet-gate") == [True, True, False]
    assert play(lab.inventory, wrapper, "--tags", "other", "-vvv").commands_on(lab["a"].address) == 0


def test_each_change_is_in_the_journal(lab):
    played = site(lab, "--tags", "nvidia_driver").ok()
    assert mentions(played, "install nvidia-") == [True]
    assert journal(lab["a"]) == played.listed("actions")


def test_a_detached_step_outlives_its_connection(lab):
    node, earlier = lab["a"], journal(lab["a"])
    # Each login is ended once, as soon as the step has begun to change the node.
    cut = (
        "until journalctl -q -t gpufleet | grep -q toolkit; do sleep 0.05; done; pkill sshd-session; touch /run/was-cut"
    )
    node.sh(f"systemd-run --quiet sh -c '{cut}'")
    played = site(lab, gpufleet_async_timeout=600).ok()
    assert node.sh("ls /run/was-cut")
    assert journal(node) == earlier + played.listed("actions")
    node.import_probe_image()
    assert "L4" in node.sh("docker run --rm --gpus all probe nvidia-smi -L")


def test_an_unchanged_node_takes_the_probe_and_one_module_run(lab):
    played = site(lab, "-vvv").ok()
    assert (played.changed, played.commands_on(lab["a"].address), played.commands_on(lab["b"].address)) == (False, 2, 1)
    facts = next(result["ansible_facts"] for result in played.of("a").results if "ansible_facts" in result)
    assert facts["gpufleet"]["state"] == "ready"


def test_a_variable_may_refer_to_the_facts_and_to_a_default(lab):
    variables = {
        "count": "{{ ansible_facts.gpufleet.gpus | default([]) | length }}",
        "gpu_config_settings": "{{ [{'power_limit': 300}] if count | int > 0 else [] }}",
        "gpu_health_interval": "{{ 1000 + ansible_facts.gpufleet.count }}",
        "gpufleet_expected_gpus": "{{ ansible_facts.gpufleet.count }}",
        "gpufleet_drain_timeout": "{{ gpufleet_package_lock_timeout * 2 }}",
        "gpufleet_doctor_directory": "{{ not_set_for_this_playbook }}",
    }
    site(lab, **variables).ok()
    count = len(lab["a"].sh("nvidia-smi -L").splitlines())
    assert json.loads(lab["a"].read("/etc/gpufleet/gpus.json"))["settings"] == [{"power_limit": 300}]
    assert f"OnActiveSec={1000 + count}" in lab["a"].read("/etc/systemd/system/gpufleet-health.timer")
    assert f"--gpus={count}" in lab["a"].read("/etc/gpufleet/health.env")
    assert not site(lab, **variables).ok().changed
    site(lab, "--tags", "gpu_doctor", **variables).ok()
    site(lab).ok()


def test_a_role_that_is_used_twice(lab):
    role = {"include_role": {"name": "gpufleet.core.gpu_config"}}
    steps = [{**role, "vars": {"gpu_config_settings": settings}} for settings in ([{"power_limit": 300}], [])]
    changes = [one for one in tasks(lab.inventory, "a", steps).ok().listed("actions") if "gpus.json" in one]
    assert changes == ["create /etc/gpufleet/gpus.json", "remove /etc/gpufleet/gpus.json"]


def test_a_detached_step_that_takes_too_long_says_what_to_do(lab):
    node = lab["a"]
    node.sh("systemd-run --quiet -u holder flock /run/gpufleet/steps sleep 60")
    failure = site(lab, gpufleet_async_timeout=2).failure
    node.sh("systemctl stop holder")
    assert "with a higher gpufleet_async_timeout" in failure


def test_a_fault_is_seen_whatever_the_last_run_found(lab):
    lab["a"].sh("chmod 600 /dev/nvidiactl; rm /etc/gpufleet/health.env")
    played = site(lab)
    assert played.listed("actions") == ["create /etc/gpufleet/health.env"]
    assert "devices.restricted" in [
        one["id"] for result in played.results if "report" in result for one in result["report"]["findings"]
    ]
