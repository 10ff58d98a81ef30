"""Variables that are taken away, on a node with the site's own daemon.json and a running container. In order."""

import json

import pytest

from tests.lab import cuts, engines
from tests.lab.client import running
from tests.playing import play, site

PATH, RECORD = "/etc/docker/daemon.json", "/var/lib/gpufleet/record.json"
TOOLKIT, OPTIONS = "/etc/nvidia-container-runtime/config.toml", "/etc/modprobe.d/site-nvidia.conf"
SITE = '{\n\t"labels": ["rack=4"],\n\t"log-opts": {"max-file": "4", "max-size": "1m"}\n}\n'
OTHER = {"other": {"path": "/usr/sbin/runc"}}
ASKED = {
    "gpu_runtime_docker_shm_size": "1G",
    "gpu_runtime_docker_ulimits": {"stack": 67108864},
    "gpu_runtime_docker_settings": {"labels": ["gpu=yes"], "log-opts": {"max-size": "9m"}, "runtimes": OTHER},
    "nvidia_container_toolkit_settings": {"nvidia-container-runtime": {"log-level": "debug"}},
    "gpu_config_settings": [{"gpus": [0], "power_limit": 300}],
    "gpu_config_mig": [{"devices": [7], "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}],
}


@pytest.fixture(scope="module")
def lab():
    with running("prune", a="hgx-h100+with-docker") as lab:
        node = lab["a"]
        node.write(PATH, SITE)
        node.sh("systemctl restart docker")
        node.import_probe_image()
        node.sh("docker run -d --init --name job probe sleep 9999")
        lab.job = job(node)
        site(lab).ok()
        lab.plain = state(node)
        yield lab


def job(node):
    return node.sh("docker inspect -f '{{.State.Running}} {{.State.Pid}}' job")


def state(node):
    in_container = node.sh("docker run --rm probe sh -c 'ulimit -s; df /dev/shm | tail -1'").split()[:3]
    info = node.docker_info()
    daemon = info["Labels"], sorted(info["Runtimes"]), info["DefaultRuntime"], info["LiveRestoreEnabled"]
    return node.read(PATH), node.read(TOOLKIT), in_container, daemon, node.sh("nvidia-smi -L"), job(node)


def left(played):
    return sorted(line.removeprefix("Left over: ") for line in played.listed("summary") if line.startswith("Left over"))


def of_docker(node):
    return [entry["key"] for entry in json.loads(node.read(RECORD))["entries"] if entry["name"] == PATH]


def test_leftovers_are_named_and_left(lab):
    node = lab["a"]
    assert left(site(lab, **ASKED).ok()) == []
    asked = state(node)
    played = site(lab).ok()
    keys = ("default-shm-size", "default-ulimits.stack", "labels", "log-opts.max-size", "runtimes.other")
    others = [f"nvidia-container-runtime.log-level in {TOOLKIT}", "power_limit of GPU 0", "the MIG layout of GPU 7"]
    assert left(played) == sorted([*(f"{key} in {PATH}" for key in keys), *others])
    assert "no longer asked for, and left until you run with gpufleet_prune" in played.output
    assert state(node) == asked != lab.plain


def test_a_role_that_the_run_does_not_do_has_no_leftovers(lab):
    played = site(lab, "--tags", "nvidia_driver,gpu_runtime", gpufleet_prune=True, gpu_runtime_engines=["podman"]).ok()
    assert (played.changed, left(played)) == (False, [])


def test_the_prune_does_what_its_preview_says_and_spares_a_runtime_in_use(lab):
    node = lab["a"]
    node.sh("docker create --name parked --runtime other probe true")
    before = node.fingerprint()
    preview = site(lab, "--check", "--diff", gpufleet_prune=True).ok()
    assert node.fingerprint() == before
    assert '-\t"default-shm-size": "1G"' in preview.output
    played = site(lab, gpufleet_prune=True).ok()
    assert preview.listed("actions") == played.listed("actions")
    assert "set GPU 0: power_limit from 300 to 700" in played.listed("actions")
    assert [line.rpartition(": ")[2] for line in played.listed("pending")] == ["parked"]
    node.sh("docker start parked; docker rm -f parked")


def test_then_the_node_is_as_if_nothing_had_been_asked(lab):
    node = lab["a"]
    actions = site(lab, gpufleet_prune=True).ok().listed("actions")
    assert actions == [f"edit {PATH}", "reload docker.service for runtimes"]
    assert (state(node), job(node)) == (lab.plain, lab.job)
    assert sorted(of_docker(node)) == [["default-runtime"], ["features"], ["runtimes"]]
    played = site(lab).ok()
    assert (played.changed, left(played), played.listed("pending")) == (False, [], [])
    assert "gpu:" not in node.read(RECORD)


def test_a_cut_between_the_edit_and_the_reload_is_finished_by_any_run(lab):
    node, tags = lab["a"], ("--tags", "gpu_runtime")
    site(lab, *tags, gpu_runtime_docker_shm_size="1G").ok()
    cuts.arm(node, at="^reload docker")
    assert site(lab, *tags, gpufleet_prune=True).status
    assert (node.read(PATH), state(node) == lab.plain) == (lab.plain[0], False)
    assert site(lab, *tags).ok().listed("actions") == ["reload docker.service for default-shm-size"]
    assert (state(node), len(of_docker(node))) == (lab.plain, 3)


def test_a_user_who_is_no_longer_named(lab):
    node, tags = lab["a"], ("--tags", "gpu_runtime")
    engines.rootless_docker(node)
    own = "/home/admin/.config/docker/daemon.json"
    asked = {"gpu_runtime_rootless_users": ["admin"], "gpu_runtime_cdi": False}
    assert left(site(lab, *tags, **asked).ok()) == []
    assert "nvidia" in node.read(own)
    assert left(site(lab, *tags, gpu_runtime_cdi=False).ok()) == [f"the nvidia runtime in {own}"]
    played = site(lab, *tags, gpufleet_prune=True).ok()
    assert "as admin: reload docker.service for default-runtime, runtimes" in played.listed("actions")
    assert (json.loads(node.read(own)), node.read(PATH)) == ({}, lab.plain[0])


def test_whole_files_and_units(lab):
    node, tags = lab["a"], ("--tags", "nvidia_driver,nvidia_container_toolkit,gpu_health")
    metrics = "/var/lib/prometheus/node-exporter/gpufleet.prom"
    node.write(OPTIONS, sites := "options nvidia NVreg_EnableMSI=1\n")
    options = {"nvidia_driver_module_file": OPTIONS, "nvidia_driver_module_params": "options nvidia NVreg_EnableMSI=0"}
    site(lab, *tags, **options).ok()
    node.sh(f"rm /run/gpufleet/module-options-changed; systemctl start gpufleet-health.service; test -s {metrics}")
    off = {"gpufleet_health": False, "nvidia_container_toolkit_cdi": False}
    played = site(lab, *tags, **off).ok()
    some = {f"the module's options in {OPTIONS}", "gpufleet-health.timer", "gpufleet-cdi-boot.service", metrics}
    assert (played.changed, some - set(left(played))) == (False, set())
    played = site(lab, *tags, **off, gpufleet_prune=True).ok()
    assert "the module's options have changed" in played.listed("pending")[0]
    assert node.read(OPTIONS).strip() == sites.strip()
    remains = (
        f"find /etc/systemd/system /etc/gpufleet {metrics.rpartition('/')[0]} | grep -E 'health|-gate|cdi-b|prom$'"
    )
    assert node.sh(f"{remains} || true") == ""
    again = site(lab, *tags, **off).ok()
    assert (again.changed, left(again)) == (False, [])


def test_remove_still_restores_the_rest(lab):
    play(lab.inventory, "playbooks/remove.yml").ok()
    assert (lab["a"].read(PATH), job(lab["a"])) == (SITE, lab.job)
