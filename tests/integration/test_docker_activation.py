"""activate, against the real Docker."""

import json
import re

import pytest

from tests.lab.client import running
from tests.playing import module, tasks

PATH = "/etc/docker/daemon.json"
SITE = '{\n\t"log-opts": {"max-file": "4", "max-size": "1m"}\n}\n'
DROP_IN = "/etc/systemd/system/docker.service.d/site.conf"
STACK = {"default-ulimits": {"stack": {"Name": "stack", "Soft": 67108864, "Hard": 67108864}}}
STOPS_DOCKER = {"log-driver": "no-such-driver"}


@pytest.fixture(scope="module")
def host():
    with running("docker", node="none+with-docker") as lab:
        lab["node"].import_probe_image()
        lab["node"].sh("ln -s /usr/sbin/runc /usr/bin/nvidia-container-runtime")
        yield lab["node"]


def reset(node, config=SITE, flags=""):
    node.sh("docker ps -aq | xargs -r docker rm -f || true; rm -rf /run/gpufleet /etc/docker/daemon.json.*")
    node.write(PATH, config)
    node.write(DROP_IN, f'[Service]\nEnvironment="DOCKER_OPTS={flags}"\n')
    node.sh("systemctl daemon-reload; systemctl reset-failed; systemctl restart docker")
    node.sh("docker run -d --init --name job probe sleep 9999")
    node.job, node.daemon = job(node), daemon(node)
    return node


@pytest.fixture
def node(host):
    return reset(host)


def job(node):
    return node.sh("docker inspect -f '{{.State.Running}} {{.State.Pid}}' job")


def daemon(node):
    return node.sh("systemctl show -p InvocationID docker")


def configure(node, *arguments, **options):
    return module(node, "docker_daemon_config", *arguments, **{"activate": True, **options})


def converges(node, **options):
    """The preview names what the run then does, and a second run does nothing."""
    preview = configure(node, "--check", **options).ok()
    real = configure(node, **options).ok()
    assert preview.listed("actions") == real.listed("actions") != []
    assert not configure(node, **options).ok().changed
    return real


def stack_in_container(node):
    return node.sh("docker run --rm probe sh -c 'ulimit -s'")


def test_a_reload_is_used_where_it_is_enough(node):
    settings = {"labels": ["a=1"], "default-shm-size": "1G", "registry-mirrors": ["http://mirror.lab"]}
    converges(node, settings={**settings, "insecure-registries": ["mirror.lab:5000", "10.213.9.9/16"]})
    assert (job(node), daemon(node)) == (node.job, node.daemon)
    assert node.docker_info()["Labels"] == ["a=1"]
    assert "1048576" in node.sh("docker run --rm probe df /dev/shm")

    converges(node, absent=[*settings, "insecure-registries"])
    assert (node.read(PATH), daemon(node)) == (SITE, node.daemon)
    assert not node.docker_info()["Labels"]
    assert "65536" in node.sh("docker run --rm probe df /dev/shm")


def test_a_restart_keeps_containers_alive_and_leaves_live_restore_off(node):
    settings = {**STACK, "exec-opts": ["native.cgroupdriver=cgroupfs"]}
    converges(node, settings=settings)
    assert job(node) == node.job
    node.sh("docker exec job true")
    assert stack_in_container(node) == "65536"
    assert json.loads(node.read(PATH)) == {**json.loads(SITE), **settings}
    info = node.docker_info()
    assert (info["CgroupDriver"], info["LiveRestoreEnabled"]) == ("cgroupfs", False)


def test_an_edit_that_was_never_activated_is_finished(node):
    configure(node, settings=STACK, activate=False).ok()
    assert daemon(node) == node.daemon
    converges(node, settings=STACK)
    assert (stack_in_container(node), job(node)) == ("65536", node.job)


@pytest.mark.parametrize("moment", ["reload", "restart"])
def test_a_run_that_dies_between_edit_and_restart_is_finished(node, moment):
    killer = f'#!/bin/sh\n[ "$1" = {moment} ] && rm "$0" && exec kill -KILL $PPID\nexec /usr/bin/systemctl "$@"\n'
    node.write("/usr/local/bin/systemctl", killer)
    node.sh("chmod +x /usr/local/bin/systemctl")
    assert configure(node, settings=STACK).failure
    assert ("stack" in node.read(PATH), daemon(node)) == (True, node.daemon)
    converges(node, settings=STACK)
    assert (stack_in_container(node), job(node)) == ("65536", node.job)
    assert json.loads(node.read(PATH)) == {**json.loads(SITE), **STACK}
    assert not node.docker_info()["LiveRestoreEnabled"]


@pytest.mark.parametrize(
    ("fault", "cause", "repair"),
    [
        ("cat /dev/zero > /mnt/filler || true", "No space left on device. Free some space", "rm /mnt/filler"),
        ("mount -o remount,ro /mnt", "Read-only file system. Mount", "mount -o remount,rw /mnt"),
    ],
    ids=["full", "read-only"],
)
def test_a_disk_that_takes_no_write_keeps_the_old_file(host, fault, cause, repair):
    options = {"path": "/mnt/daemon.json", "settings": STACK, "activate": False, "backup": True}
    host.sh("umount /mnt || true; mount -t tmpfs -o size=64k small /mnt")
    host.write("/mnt/daemon.json", SITE)
    host.sh(fault)
    assert cause in configure(host, **options).failure
    host.sh(repair)
    assert (host.sh("ls -A /mnt"), host.read("/mnt/daemon.json")) == ("daemon.json", SITE)
    converges(host, **options)


def test_a_directory_that_the_user_cannot_write_is_named(host):
    host.sh("mkdir -p /srv/own; echo 'a = 1' > /srv/own/a.toml; chown -R admin /srv/own; chmod 555 /srv/own")
    steps = [{"gpufleet.core.toml_config": {"path": "/srv/own/a.toml", "settings": {"a": 2}}}]
    failure = tasks(host.lab.inventory, host.name, steps, become=False).failure
    assert ("Permission denied. Run with become" in failure, host.read("/srv/own/a.toml")) == (True, "a = 1\n")


def test_the_runtime_comes_and_goes_without_a_restart(node):
    module(node, "container_runtime", default=True, activate=True).ok()
    assert node.docker_info()["DefaultRuntime"] == "nvidia"
    node.sh("docker run -d --init --name user probe sleep 9999")
    assert "in use by user" in module(node, "container_runtime", state="absent", activate=True).failure
    node.sh("docker rm -f user")
    module(node, "container_runtime", state="absent", activate=True).ok()
    info = node.docker_info()
    assert (info["DefaultRuntime"], "nvidia" in info["Runtimes"]) == ("runc", False)
    assert (node.read(PATH), job(node), daemon(node)) == (SITE, node.job, node.daemon)


def test_a_runtime_that_a_flag_defines_survives(host):
    node = reset(host, flags="--add-runtime sandbox=/usr/sbin/runc")
    module(node, "container_runtime", activate=True).ok()
    assert {"nvidia", "sandbox"} <= node.docker_info()["Runtimes"].keys()
    assert job(node) == node.job


def test_a_default_runtime_that_is_not_installed_is_refused(host):
    node = reset(host, '{"runtimes": {"nvidia": {"path": "/gone"}}}')
    assert "/gone is not installed" in module(node, "container_runtime", default=True, activate=True).failure
    assert "default-runtime" not in node.read(PATH)


@pytest.mark.parametrize("config", [SITE, '{"live-restore": true, "log-opts": {"max-size": "1m"}}'], ids=["off", "on"])
def test_a_config_that_stops_docker_is_rolled_back(host, config):
    node = reset(host, config)
    failure = configure(node, settings=STOPS_DOCKER).failure
    assert "earlier file was restored, and Docker runs" in failure
    assert "no-such-driver" in failure.partition("Docker's log")[2]
    assert (node.read(PATH), job(node)) == (config, node.job)
    assert node.docker_info()["LiveRestoreEnabled"] is ("live-restore" in config)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"no-such-key": 1}, "dockerd rejects the result.*no-such-key"), ({"hosts": ["fd://"]}, "flag -H")],
)
@pytest.mark.parametrize("arguments", [(), ("--check",)])
def test_what_docker_would_reject_is_never_written(host, settings, cause, arguments):
    before = host.sh(f"cat {PATH} || true")
    assert re.search(cause, configure(host, *arguments, settings=settings).failure)
    assert host.sh(f"cat {PATH} || true") == before


def pending(node, settings):
    played = configure(node, settings=settings).ok()
    assert (job(node), daemon(node)) == (node.job, node.daemon)
    again = configure(node, settings=settings).ok()
    assert not again.changed
    (reason,) = again.listed("pending")
    assert played.listed("pending") == [reason]
    return reason


def test_a_network_change_waits_for_an_idle_host_or_for_leave(node):
    settings = {"bip": "10.214.0.1/24", "labels": ["a=1"]}
    assert "job cannot be carried across a change of bip" in pending(node, settings)
    assert node.docker_info()["Labels"] == ["a=1"]
    converges(node, settings=settings, allow_container_stop=True)
    assert "10.214.0.1/24" in node.sh("ip address show docker0")


def test_the_sites_own_unapplied_edit_is_not_set_off(node):
    node.write(PATH, '{"data-root": "/var/lib/containers/docker"}')
    assert "data-root" in pending(node, STACK)


def test_a_restart_waits_where_it_is_unknown_what_docker_has_loaded(node):
    node.write(PATH, '{"iptables": false}')
    assert "edited by other means" in pending(node, STACK)


def test_a_job_that_is_attached_to_its_container_is_spared(node):
    node.sh(
        "systemd-run docker run --init --name attached probe sleep 9999; until docker top attached; do sleep .2; done"
    )
    assert "a docker command is running" in pending(node, STACK)


def test_a_program_that_is_attached_through_the_api_is_spared(node):
    node.sh("cp /usr/bin/docker /root/runner; systemd-run /root/runner exec job sleep 9999; sleep 1")
    assert "a client is attached to job" in pending(node, STACK)


def test_live_restore_is_not_turned_on_against_the_sites_word(host):
    assert "turns live-restore off" in pending(reset(host, '{"live-restore": false}'), STACK)


def test_a_service_that_would_restart_with_docker_is_spared(node):
    node.sh("systemd-run --unit near -p Requires=docker.service sleep 9999")
    node.sh("systemd-run --unit far -p BindsTo=near.service sleep 9999")
    try:
        assert "far.service, near.service" in pending(node, STACK)
    finally:
        node.sh("systemctl stop near")


def test_a_stopped_docker_stays_stopped(node):
    node.sh("systemctl stop docker")
    assert "is stopped" in configure(node, settings=STACK).ok().listed("pending")[0]
    assert node.attempt("systemctl is-active docker").stdout == "inactive\n"
