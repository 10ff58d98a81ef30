"""A kernel that an upgrade brings: what stops it, and how it goes again."""

from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._packages import package_files
from ansible_collections.gpufleet.core.plugins.module_utils._packages.package_tool import Change
from ansible_collections.gpufleet.core.plugins.module_utils._system import kernel
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import move, plan, signed_rules, state, trial_boot

from tests.editing import write
from tests.simulated import FAILURE
from tests.unit.upgrade.test_guards_boot import GRUBBY, NEW, OLD, config, grub, here  # noqa: F401

IMAGE = f"linux-image-{NEW}"
pytestmark = pytest.mark.usefixtures("grub")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "grub"


def bringing():
    return state.Upgrade(state.Side("580.1", OLD, None), state.Side("580.2", NEW, None, {IMAGE: "1"}), reboots=True)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, ""),
        ({"grub.cfg": config("gnulinux-simple")}, ""),
        ({"grub.cfg": config("${saved_entry}")}, ""),
        ({"grub.cfg": config("${saved_entry}"), "grubenv": "saved_entry=1>2\n"}, "GRUB's default is 1>2, and not"),
        ({"grub.cfg": config("1>0")}, "GRUB's default is 1>0, and not"),
        ({"grub.cfg": config("gnulinux-simple").replace("gnulinux-simple", f"top-{OLD}")}, f"default is top-{OLD}"),
        ({"grub.cfg": config(end="")}, "cannot be tried once"),
        ({"../node/proc/cmdline": "root=/dev/nfs"}, "not started from the menu"),
    ],
)
def test_grub_must_try_it_once_and_then_make_it_the_default(folder, files, cause):
    for name, text in files.items():
        write(folder / name, text)
    found = trial_boot.obstacle_to_bringing(here(), OLD, NEW)
    assert (cause in found, bool(found)) == (True, bool(cause)), found
    with pytest.raises(GpufleetError, match="can no longer be tried") if cause else nullcontext():
        trial_boot.aim(here(), bringing())


def test_a_stated_kernel_a_newer_one_and_a_full_disk_are_in_the_way(monkeypatch, tmp_path):
    assert "gpufleet_next_kernel" in trial_boot.obstacle_to_bringing(here(next_kernel=OLD), OLD, NEW)
    assert "a newer kernel" in trial_boot.obstacle_to_bringing(here(), OLD, "6.1-b-amd64")
    monkeypatch.setattr(kernel, "initramfs", lambda _: str(write(tmp_path / "initrd", "x" * 2**20)))
    for free, cause in ((2**21 - 1, "/boot has less than the 2 MiB free that it needs"), (2**21, "")):
        monkeypatch.setattr(trial_boot.shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert trial_boot.obstacle_to_bringing(here(), OLD, NEW) == cause


def test_a_node_without_a_boot_folder_is_not_short_of_room(monkeypatch):
    monkeypatch.setattr(trial_boot.shutil, "disk_usage", Mock(side_effect=FileNotFoundError))
    assert trial_boot._lack_of_room(OLD) == ""


def test_under_grubby_none_is_brought_and_the_sites_is_tried_though_the_hold_is_the_default(node, monkeypatch):
    monkeypatch.setattr(move, "has_module", lambda *_: True)
    node.programs |= {"grubby", "grub2-reboot", "grub2-editenv"}
    node.answer("--default-kernel", f"/boot/vmlinuz-{OLD}\n")
    node.answer("--info=ALL", GRUBBY)
    node.answer("editenv list", lambda: "next_entry=m-new\n" * len(node.called("^grub2-reboot")))
    assert "not started from the menu" in trial_boot.obstacle_to_bringing(here(), OLD, NEW)
    upgrade = bringing()
    upgrade.new.packages = {}
    move._prepare_reboot(Run(), here(), upgrade, "new")
    assert node.called("^grub2-reboot") == ["grub2-reboot m-new"]


def test_an_upgrade_that_has_moved_goes_on_whatever_is_in_the_way_now():
    upgrade = bringing()
    upgrade.has_begun, upgrade.found = True, {"settings": [], "mig": [], "units": []}
    trial_boot.aim(here(next_kernel=OLD), upgrade)
    assert upgrade.new.kernel == NEW


def test_it_stays_the_goal_though_it_is_not_there_yet(monkeypatch):
    monkeypatch.setattr(kernel, "installed", lambda: [OLD])
    upgrade = bringing()
    trial_boot.aim(here(), upgrade)
    assert upgrade.new.kernel == NEW
    upgrade.new.packages = {}
    trial_boot.aim(here(), upgrade)
    assert upgrade.new.kernel == OLD


def test_it_is_not_booted_where_the_default_has_stayed_behind(node, folder, monkeypatch):
    monkeypatch.setattr(move, "has_module", lambda *_: True)
    move._require_default(here(), NEW)
    write(folder / "grub.cfg", config("1>2"))
    with pytest.raises(GpufleetError, match=f"default stays {OLD}"):
        move._prepare_reboot(Run(), here(), bringing(), "new")
    assert not node.called("^grub-reboot")
    write(folder / "grub.cfg", config("gone"))
    with pytest.raises(GpufleetError, match="not clear which entry"):
        move._require_default(here(), NEW)


@pytest.mark.parametrize(("release", "remedy"), [(OLD, "latelink"), (NEW, f"Have the next boot start {OLD}")])
def test_a_missing_signed_module_is_not_left_to_dkms(monkeypatch, release, remedy):
    monkeypatch.setattr(move, "has_module", lambda _, version: version == "580.2")
    move._require_signed_module(release, "580.2", OLD)
    with pytest.raises(GpufleetError, match=remedy):
        move._require_signed_module(release, "580.1", OLD)


@pytest.mark.parametrize(("running", "fails", "is_gone"), [(OLD, False, True), (OLD, True, False), (NEW, False, False)])
def test_it_goes_once_the_old_one_runs_and_the_hold_with_it(node, folder, monkeypatch, running, fails, is_gone):
    present = [OLD, NEW]
    monkeypatch.setattr(kernel, "running", lambda: running)
    monkeypatch.setattr(kernel, "installed", lambda: present)
    node.answer("^dpkg-query", f"{IMAGE} 1 installed\n")
    node.answer(f"^dpkg --remove .* {IMAGE}$", FAILURE if fails else lambda: present.pop())
    trial_boot.hold(run := Run(), OLD)
    assert move._take_kernel_back(run, here(), bringing()) == is_gone
    assert (NEW not in present, not (folder / "custom.cfg").exists(), bool(run.warnings)) == (is_gone, is_gone, fails)


@pytest.mark.parametrize(
    ("name", "is_asked", "complaint"),
    [
        (IMAGE, True, None),
        ("linux-image-generic", True, None),
        (IMAGE, False, "also bring"),
        ("linux-image-7.0-amd64", True, "also bring"),
        ("libnvidia-gl-580:i386", False, "another architecture"),
    ],
)
def test_no_other_kernel_comes(name, is_asked, complaint):
    packages = SimpleNamespace(tool=SimpleNamespace(simulate_exchange=lambda *_: [Change(name, "1")]))
    with pytest.raises(GpufleetError, match=complaint) if complaint else nullcontext():
        assert plan._changes(packages, {name: "1"} if is_asked else {}, [], NEW) == {name: "1"}


def test_the_sites_own_holds_outlast_even_a_failed_install(node, tmp_path):
    write(tmp_path / "new/a.deb", "")
    node.answer("^dpkg-deb --show", "a 2")
    node.answer("^apt-mark showhold", "a\nother\n")
    node.answer("^dpkg --install", FAILURE)
    with pytest.raises(GpufleetError, match="dpkg --install"):
        package_files.install(True, str(tmp_path / "new"), {"a": "2"}, [], 0)
    assert node.calls[-1] == "apt-mark hold a"


@pytest.mark.parametrize(
    ("name", "is_needed"),
    [(IMAGE, True), (f"lustre-client-modules-{NEW}", True), (f"linux-modules-extra-{NEW}", False)],
)
def test_it_needs_its_image_and_the_sites_modules(name, is_needed):
    with pytest.raises(GpufleetError, match=f"No repository offers {name}") if is_needed else nullcontext():
        signed_rules.check_kernel_parts([name], OLD)


@pytest.mark.parametrize(("reboots", "remedy"), [(True, "Ask for the newest"), (False, "Set gpu_upgrade_reboot")])
def test_dkms_may_go_and_does_not_come_in_place_of_signed_modules(reboots, remedy):
    plan._require_still_signed({"nvidia-dkms-570": None, "nvidia-utils-580": "1"}, reboots=reboots)
    with pytest.raises(GpufleetError, match=f"bring nvidia-dkms-580 .*{remedy}"):
        plan._require_still_signed({"nvidia-dkms-580": "1"}, reboots=reboots)
