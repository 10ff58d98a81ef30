"""One version for a run, the lock, a node that is behind it, and the toolkit's hold. The tests build on each other."""

import json

import pytest
import yaml

from tests import imaging
from tests.lab import images
from tests.lab.client import running
from tests.playing import driver_role, play, site

NODES = {"big": "hgx-h100", "small": "l4", "rocky": "l4+rocky9", "late": "l4", "adopted": "l4+with-driver"}
OLD, SHARED, NEWEST, ROCKYS = "595.45.04", "595.71.05", "595.112.07", "580.196.07"
BOTH_ROLES = ("--tags", "nvidia_driver,nvidia_container_toolkit")
PIN_FILE, LOCK_LIST = "/etc/apt/preferences.d/gpufleet-nvidia-container-toolkit", "/etc/dnf/plugins/versionlock.list"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running("oneversion", **NODES) as lab:
        lab.extra = tmp_path_factory.mktemp("inventory") / "hosts.json"
        lab.extra.write_text(json.dumps({"el": {"hosts": {"rocky": {}}}}))
        lab.lock = lab.inventory.parent / "group_vars/all/gpufleet_lock.yml"
        yield lab


def provide(lab, hosts, *arguments, **variables):
    return site(lab, "-i", lab.extra, "--limit", hosts, *BOTH_ROLES, *arguments, **variables)


def lock(lab, *arguments):
    return play(lab.inventory, "playbooks/lock.yml", "-i", lab.extra, *arguments)


def pin(lab, driver, toolkit):
    content = {"driver": driver, "toolkit": toolkit, "groups": {"el": {"driver": ROCKYS}}, "format": 1}
    lab.lock.parent.mkdir(parents=True, exist_ok=True)
    lab.lock.write_text(yaml.safe_dump({"gpufleet_lock": content}))


def versions(node):
    return node.sh("grep -oE '[0-9]{3}(\\.[0-9]+){2}' /proc/driver/nvidia/version | head -1"), toolkit(node)


def toolkit(node):
    name = "nvidia-container-toolkit"
    return node.sh(f"dpkg-query -W -f '${{Version}}' {name} | grep . || rpm -q --qf '%{{VERSION}}-1' {name} || true")


def steps(played, host):
    return [result["step"] for result in played.of(host).results if result["step"] in ("node.provision", "node.role")]


def test_new_nodes_get_the_newest_that_all_can_have_as_the_preview_said(lab):
    def installs(played, host):
        return [action for action in played.of(host).listed("actions") if action.startswith("install")]

    before = lab["small"].fingerprint()
    preview = provide(lab, "big,small,rocky", "--check").ok()
    assert lab["small"].fingerprint() == before
    real = provide(lab, "big,small,rocky").ok()
    assert [versions(lab[name]) for name in ("big", "small", "rocky")] == [
        (SHARED, "1.20.2-1"),
        (SHARED, "1.20.2-1"),
        (ROCKYS, "1.20.2-1"),
    ]
    assert preview.of("small").listed("actions") == real.of("small").listed("actions")
    for name in ("big", "rocky"):
        assert installs(preview, name) == installs(real, name) != []


def test_a_later_node_follows_the_others_who_pay_nothing(lab):
    preview = driver_role(lab, "late,adopted", "--check").ok()
    assert f"nvidia-kernel-open-dkms={SHARED}-1" in " ".join(preview.of("late").listed("actions"))
    assert (len(steps(preview, "late")), len(steps(preview, "adopted"))) == (2, 1)


def test_the_lock_is_by_group_and_changes_no_node(lab):
    dead = lab.extra.with_name("dead.json")
    dead.write_text(json.dumps({"all": {"hosts": {"dead": {"ansible_ssh_args": "-oProxyCommand=false"}}}}))
    before = {name: lab[name].fingerprint() for name in ("small", "rocky")}
    preview = lock(lab, "--check", "--diff", "--limit", "small").ok()
    assert (f'+  driver: "{SHARED}"' in preview.output, lab.lock.exists()) == (True, False)
    played = lock(lab, "-i", dead)
    assert (played.status, "the fleet's versions: dead" in played.output) == (0, True), played.output
    written = {"driver": SHARED, "toolkit": "1.20.2", "groups": {"el": {"driver": ROCKYS}}, "format": 1}
    assert yaml.safe_load(lab.lock.read_text()) == {"gpufleet_lock": written}
    assert not lock(lab, "--limit", "small").ok().changed
    assert {name: lab[name].fingerprint() for name in before} == before


@pytest.mark.parametrize(
    ("driver", "toolkit_version", "hosts", "fault"),
    [
        (SHARED, "1.18.9", "late,small", "asks for toolkit 1.18.9"),
        ("595.99.01", "1.20.2", "late,small,adopted", "asks for driver 595.99.01"),
        (595.1, "1.20.2", "late", "needs quotes"),
    ],
)
def test_a_lock_that_cannot_be_met_is_refused_by_name_before_any_change(lab, driver, toolkit_version, hosts, fault):
    pin(lab, driver, toolkit_version)
    before = {name: lab[name].fingerprint() for name in hosts.split(",")}
    played = provide(lab, hosts)
    for name in before:
        failure = played.of(name).failure
        assert (failure.startswith(str(lab.lock)), fault in failure) == (True, True), failure
        assert lab[name].fingerprint() == before[name]


def test_an_image_goes_by_the_lock(lab):
    root = images.fresh("oneversion", "image", is_captured=True)
    pin(lab, OLD, "1.18.9")
    before = imaging.fingerprint(root / "etc/apt")
    settings = {"gpu": "l4", "gpu_runtime_install_docker": False}
    assert f"{lab.lock} asks for toolkit 1.18.9" in imaging.build(lab, root, "-i", lab.extra, **settings).failure
    assert imaging.fingerprint(root / "etc/apt") == before
    pin(lab, OLD, "1.19.1")
    actions = " ".join(imaging.build(lab, root, "-i", lab.extra, "--check", **settings).ok().listed("actions"))
    assert (f"open-dkms={OLD}-1" in actions, "nvidia-container-toolkit=1.19.1-1" in actions) == (True, True), actions


def test_a_new_node_gets_the_locks_versions_and_the_others_are_told_to_upgrade(lab):
    pin(lab, OLD, "1.19.1")
    played = provide(lab, "late,small,adopted,rocky").ok()
    assert (versions(lab["late"]), versions(lab["small"])) == ((OLD, "1.19.1-1"), (SHARED, "1.20.2-1"))
    driver = f"moving the driver from {SHARED} to {OLD}, as {lab.lock} asks. Run upgrade.yml."
    its_toolkit = f"moving the toolkit from 1.20.2-1 to 1.19.1, as {lab.lock} asks. Run upgrade.yml."
    assert played.of("small").listed("pending") == [driver, its_toolkit]
    assert played.of("adopted").listed("pending")[0] == driver
    assert played.of("rocky").listed("pending") == [its_toolkit]
    assert len(steps(played, "late")) == 1


def test_a_variable_outranks_the_lock_and_the_hold_follows_it(lab):
    played = provide(lab, "late,rocky", nvidia_container_toolkit_version="1.19.0", nvidia_driver_branch=595).ok()
    assert played.of("rocky").listed("pending") == [
        f"moving the driver from {ROCKYS} to branch 595, as nvidia_driver_branch asks. Run upgrade.yml."
    ]
    lab["late"].sh("apt-get dist-upgrade -y")
    lab["rocky"].sh("dnf -y upgrade --exclude='kernel*'")
    assert (versions(lab["late"]), versions(lab["rocky"])) == ((OLD, "1.19.0-1"), (ROCKYS, "1.19.0-1"))


def test_latest_stops_at_what_all_can_have_and_lets_the_toolkit_go(lab):
    latest = {"nvidia_driver_package_state": "latest", "nvidia_container_toolkit_version": "latest"}
    played = provide(lab, "big,late,rocky", nvidia_driver_skip_reboot=False, **latest).ok()
    assert (versions(lab["late"]), toolkit(lab["rocky"])) == ((SHARED, "1.20.2-1"), "1.20.2-1")
    assert f"driver {NEWEST} is on offer, but {SHARED} is the newest that all hosts can have" in played.output
    assert (len(steps(played, "big")), played.of("big").changed) == (1, False)
    lab["late"].sh(f"test ! -e {PIN_FILE}")
    locks = lab["rocky"].read(LOCK_LIST)
    assert ("container" in locks, ROCKYS in locks) == (False, True)


def test_removal_takes_the_hold_along(lab):
    lab["small"].sh(f"test -e {PIN_FILE}")
    play(lab.inventory, "playbooks/remove.yml", "-i", lab.extra, "--limit", "small").ok()
    lab["small"].sh(f"test ! -e {PIN_FILE}")
