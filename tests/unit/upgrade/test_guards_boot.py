"""Which kernel boots next, and what stops a reboot."""

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._system import boot_loader, kernel
from ansible_collections.gpufleet.core.plugins.module_utils._system.platform import Platform
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.situation import Situation
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import move, state, trial_boot

from tests.editing import write
from tests.simulated import PLAIN_SPEC

OLD, NEW = "6.1-amd64", "6.1-cloud-amd64"
ONCE = 'if [ "${next_entry}" ] ; then\n set default="${next_entry}"\n set boot_once=true\nelse\n'
CUSTOM = "if [ -f $prefix/custom.cfg ]; then\n source $prefix/custom.cfg\nfi\n"
GRUBBY = f'index=0\nkernel="/boot/vmlinuz-{NEW}"\ntitle="New"\nid="m-new"\n'
GRUBBY += f'index=1\nkernel="/boot/vmlinuz-{OLD}"\nid="m-old"\n'


def entry(title, identity, release):
    return f"menuentry '{title}' $menuentry_id_option '{identity}' {{\n\tlinux\t/boot/vmlinuz-{release} ro\n}}\n"


def config(default="0", start=ONCE, end=CUSTOM):
    inner = [(NEW, "advanced"), (OLD, "recovery"), (OLD, "advanced")]
    return (
        f'{start} set default="{default}"\nfi\nfunction savedefault {{\n default=9\n}}\n'
        + entry("Debian", "gnulinux-simple", NEW)
        + "submenu 'Advanced options' $menuentry_id_option 'more' {\n"
        + "".join(entry(f"Linux {release} {kind}", f"gnulinux-{release}-{kind}", release) for release, kind in inner)
        + '}\nif [ "$grub_platform" = "efi" ]; then\n'
        + entry("Firmware", "uefi", OLD)
        + "fi\n"
        + entry("Other system", "other", "5.0")
        + end
    )


def here(**settings):
    return Platform(None, "", False, SharedSettings(**settings), Situation(), {})


@pytest.fixture
def grub(node, tmp_path, monkeypatch):
    monkeypatch.setattr(boot_loader, "CONFIGS", [str(tmp_path / "grub/grub.cfg")])
    monkeypatch.setattr(kernel, "running", lambda: OLD)
    monkeypatch.setattr(kernel, "installed", lambda: [OLD, NEW])
    monkeypatch.setattr(state, "PATH", str(tmp_path / "upgrade.json"))
    monkeypatch.setattr(state.state_file, "DIRECTORY", str(tmp_path))
    write(node.root / "proc/cmdline", f"BOOT_IMAGE=/boot/vmlinuz-{OLD} ro")
    return write(tmp_path / "grub/grub.cfg", config()).parent


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, NEW),
        ({"grub.cfg": config("1>2")}, OLD),
        ({"grub.cfg": config("1>2").replace("\n", "\r\n")}, OLD),
        ({"grub.cfg": config(f"Advanced options>Linux {OLD} advanced")}, OLD),
        ({"grub.cfg": config("${saved_entry}")}, NEW),
        ({"grub.cfg": config("${saved_entry}"), "grubenv": f"saved_entry=more>gnulinux-{OLD}-advanced\n###"}, OLD),
        ({"grubenv": "saved_entry=1>2\n"}, NEW),
        ({"grubenv": "next_entry=1>2\n"}, OLD),
        ({"grubenv": "next_entry=1>2\n", "grub.cfg": config(start="if true; then\n")}, NEW),
        ({"custom.cfg": "set default=1", "grub.cfg": config(end="")}, NEW),
        ({"custom.cfg": "set default=1"}, "sets a default entry too"),
        ({"grub.cfg": config("1")}, "names no kernel"),
        ({"grub.cfg": config("2")}, "not clear which entry"),
        ({"grub.cfg": config("gone")}, "not clear which entry"),
        ({"grub.cfg": config("other")}, "5.0, which is not installed"),
        ({"grub.cfg": config(end="set default=1")}, "in 2 ways"),
        ({"grub.cfg": config(end="blscfg")}, "grubby is not installed"),
        ({"grub.cfg": config(end="echo 'a")}, "grub.cfg, line 3"),
    ],
)
def test_grubs_own_settings_say_which_kernel_is_next(grub, files, expected):
    for name, text in files.items():
        write(grub / name, text)
    found, doubt = here().next_boot()
    assert found == expected if expected in (OLD, NEW) else (found, expected in doubt) == (None, True), doubt


def test_without_grub_only_a_sole_kernel_or_the_sites_word_is_sure(node, grub, monkeypatch):
    (grub / "grub.cfg").unlink()
    assert "there is no" in here().next_boot()[1]
    write(node.root / "proc/cmdline", "root=/dev/nfs")
    assert "GRUB has not started" in here().next_boot()[1]
    with pytest.raises(GpufleetError, match=r"not rebooted, since .* gpufleet_next_kernel"):
        trial_boot.goal(here(), OLD)
    assert trial_boot.goal(here(next_kernel=NEW), OLD) == NEW
    with pytest.raises(GpufleetError, match="Name one of"):
        here(next_kernel="9").next_boot()
    monkeypatch.setattr(kernel, "installed", lambda: [OLD])
    assert trial_boot.goal(here(), OLD) == OLD


def test_grubby(node, grub):
    node.programs |= {"grubby", "grub2-reboot", "grub2-editenv"}
    node.answer("--default-kernel", f"/boot/vmlinuz-{NEW}\n")
    node.answer("--info=ALL", GRUBBY)
    assert trial_boot.goal(here(), OLD) == NEW
    trial_boot.hold(Run(), OLD)
    trial_boot.boot_once(Run(), NEW)
    assert node.called("set-default|reboot") == [f"grubby --set-default=/boot/vmlinuz-{OLD}", "grub2-reboot m-new"]
    trial_boot.boot_once(Run(), OLD)
    assert node.calls[-1] == "grub2-reboot m-old"
    node.answer("editenv list", "next_entry=m-old\n")
    assert boot_loader.next_kernel() == OLD


def test_a_hold_keeps_the_sites_lines_and_is_not_the_sites_default(grub):
    custom = write(grub / "custom.cfg", sites := entry("Rescue", "rescue", OLD))
    trial_boot.hold(Run(), OLD)
    assert f"default='more>gnulinux-{OLD}-advanced'" in custom.read_text()
    assert (boot_loader.next_kernel(), trial_boot.goal(here(), OLD)) == (OLD, NEW)
    trial_boot.keep(Run(), NEW)
    assert (custom.read_text(), boot_loader.next_kernel()) == (sites, NEW)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (config(end=""), "cannot be tried once"),
        (config(start="if true; then\n"), "cannot be tried once"),
        (config().replace(f"gnulinux-{OLD}-advanced", "x"), "no way back"),
        (config().replace("'more'", '"it\'s"'), "no way back"),
    ],
)
def test_a_kernel_that_cannot_be_tried_once_is_refused_before_the_drain(grub, text, complaint):
    write(grub / "grub.cfg", text)
    with pytest.raises(GpufleetError, match=complaint):
        trial_boot.goal(here(), OLD)


@pytest.mark.parametrize(
    ("side", "new", "settings", "facts", "outcome"),
    [
        ("new", NEW, {}, {}, "once"),
        ("old", NEW, {}, {}, "held"),
        ("new", NEW, {"next_kernel": NEW}, {}, "plain"),
        ("new", NEW, {}, {"driver": None, "has_module": False}, "once"),
        ("new", NEW, {}, {"has_module": False}, "has no module"),
        ("new", NEW, {}, {"container": True}, "has work again"),
        ("new", NEW, {}, {"is_deaf": True}, f"starts kernel {OLD}, and not {NEW}"),
        ("new", OLD, {}, {}, f"starts kernel {NEW}, and not {OLD}"),
        ("new", OLD, {}, {"by_network": True}, "is not known"),
    ],
)
def test_an_upgrades_reboot(node, grub, monkeypatch, side, new, settings, facts, outcome):
    monkeypatch.setattr(move, "has_module", lambda *_: facts.get("has_module", True))
    if "is_deaf" not in facts:
        node.answer("^grub-reboot", lambda: write(grub / "grubenv", f"next_entry={node.calls[-1].split()[1]}") and "")
    if "container" in facts:
        node.start_in_podman("web", PLAIN_SPEC)
    if "by_network" in facts:
        write(node.root / "proc/cmdline", "")
    version = facts.get("driver", "595.1")
    found = state.Upgrade(state.Side(version, OLD, None), state.Side(version, new, None), reboots=True)
    if outcome in ("once", "held", "plain"):
        move._prepare_reboot(Run(), here(**settings), found, side)
        steps = ((grub / "custom.cfg").exists(), bool(node.called("^grub-reboot")))
        assert steps == (outcome != "plain", outcome == "once")
    else:
        with pytest.raises(GpufleetError, match=outcome):
            move._prepare_reboot(Run(), here(**settings), found, side)


def test_the_kernel_that_has_come_up_is_the_goal(grub, monkeypatch):
    move._require_kernel(OLD)
    upgrade = state.Upgrade(state.Side(None, OLD, None), state.Side(None, NEW, None), reboots=True)
    monkeypatch.setattr(state, "require", lambda: upgrade)
    with pytest.raises(GpufleetError, match=f"come up with kernel {OLD}, and not {NEW}"):
        move.bring_up(Run(), here(), "new", 0, [])
