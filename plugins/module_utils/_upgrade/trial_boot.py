"""Booting a new kernel once, while the old one stays the default. So any later reset brings the old one back."""

from __future__ import annotations

import os
import shutil

from .._base import commands, files
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import marked_block
from .._system import boot_loader, grub_text, kernel, machine_rules, sysfs
from .._system.platform import Platform
from . import signed_rules
from .state import Upgrade


def goal(platform: Platform, old: str) -> str:
    """Name the kernel that the site's settings boot, and refuse one that cannot be tried."""
    new, doubt = platform.next_boot(heeds_hold=False)
    if new is None:
        raise GpufleetError(f"This node is not rebooted, since {doubt}.")
    if new != old and is_possible(platform):
        for release in (old, new):
            _choice(release)
    return new


def brought_kernel(upgrade: Upgrade) -> list[str]:
    """List the packages of the kernel that the upgrade installs, if it does."""
    return signed_rules.of_kernel(upgrade.new.packages.keys() - upgrade.old.packages.keys(), upgrade.new.kernel)


def aim(platform: Platform, upgrade: Upgrade) -> None:
    """Have the upgrade end on the site's kernel, unless it brings one of its own, which must then still be bootable."""
    if not brought_kernel(upgrade):
        upgrade.new.kernel = goal(platform, upgrade.old.kernel)
    elif not upgrade.has_moved and (cause := obstacle_to_bringing(platform, upgrade.old.kernel, upgrade.new.kernel)):
        raise GpufleetError(
            f"Kernel {upgrade.new.kernel} can no longer be tried, since {cause}. Mend that, and run upgrade.yml again."
        )


def obstacle_to_bringing(platform: Platform, old: str, new: str) -> str:
    """Say why a kernel that is yet to be installed could not be tried once, and then become the default."""
    if not is_possible(platform):
        return "gpufleet_next_kernel states another kernel"
    if "BOOT_IMAGE=" not in files.peek(sysfs.at("/proc/cmdline")) or boot_loader.uses_grubby():
        return "this node is not started from the menu that update-grub writes"
    if machine_rules.next_kernel("", [*kernel.installed(), new], None, uses_apt=True) != new:
        return "a newer kernel is installed"
    try:
        _choice(old)
        own = boot_loader.grub()
        saved = grub_text.environment(files.read_text(f"{own.folder}/grubenv")).get("saved_entry") or "0"
    except GpufleetError as error:
        return str(error).partition(". ")[0].rstrip(".")
    first = own.menu.entries[0]
    defaults = [saved if "saved_entry" in default else default for default in own.menu.defaults]
    if old in first.identity or defaults not in (["0"], [first.identity], [first.title]):
        return f"GRUB's default is {', '.join(defaults)}, and not the newest kernel"
    return _lack_of_room(old)


def _lack_of_room(release: str) -> str:
    """Take the running kernel's files for the size of another's. The initramfs is there twice while it is rebuilt."""
    initramfs = kernel.initramfs(release) or ""
    paths = list(filter(os.path.exists, (f"/boot/vmlinuz-{release}", initramfs, initramfs)))
    needed = sum(map(os.path.getsize, paths))
    if paths and shutil.disk_usage("/boot").free < needed:
        return f"/boot has less than the {needed >> 20} MiB free that it needs"
    return ""


def is_possible(platform: Platform) -> bool:
    """Say whether we steer the boot loader, as we do not where the site states the next kernel."""
    return not platform.settings.next_kernel


def hold(run: Run, release: str) -> None:
    """Make a kernel the default, with no one-shot boot ahead of it."""
    if boot_loader.uses_grubby():
        _set_by_grubby(run, release)
    else:
        # Not through /etc/default/grub: update-grub would also bring in edits that the site has not applied.
        lines = ['if [ -z "${boot_once}" ]; then', f"  set default='{_choice(release)}'", "fi"]
        path = boot_loader.grub().custom_path
        edit_text(run, path, lambda text: marked_block.replaced(text, boot_loader.HOLD_TITLE, lines))
    _forget_one_shot()


def boot_once(run: Run, release: str) -> None:
    if run.act(f"have GRUB start kernel {release} once"):
        commands.output([_tool("reboot"), _choice(release)], 300)


def keep(run: Run, release: str) -> None:
    """Let the site's own default, which is `release`, count again."""
    if boot_loader.uses_grubby():
        _set_by_grubby(run, release)
    elif path := boot_loader.held_kernel_file():
        rest = marked_block.replaced(files.read_text(path), boot_loader.HOLD_TITLE, [])
        if rest:
            edit_text(run, path, lambda _: rest)
        else:
            remove_text(run, path)
    _forget_one_shot()


def _forget_one_shot() -> None:
    """Clear the one-shot entry, which GRUB cannot do itself on LVM, RAID or Btrfs."""
    place = "-" if boot_loader.uses_grubby() else f"{boot_loader.grub().folder}/grubenv"
    commands.output([_tool("editenv"), place, "unset", "next_entry"])


def _set_by_grubby(run: Run, release: str) -> None:
    if run.act(f"make kernel {release} the default"):
        commands.output(["grubby", f"--set-default=/boot/vmlinuz-{release}"], 300)


def _choice(release: str) -> str:
    if boot_loader.uses_grubby():
        found = next((one["id"] for one in boot_loader.grubby_entries() if one["kernel"] == release), None)
    else:
        own = boot_loader.grub()
        if not (own.menu.boots_once and own.menu.reads_custom):
            raise GpufleetError(
                f"{own.folder}/grub.cfg lacks the stock lines for next_entry or custom.cfg, so a kernel cannot be "
                "tried once. Restore them, or set gpufleet_next_kernel to boot it for good."
            )
        found = grub_text.choice_of(own.menu.entries, release)
    if not found or "'" in found:
        raise GpufleetError(
            f"GRUB's menu has no entry for kernel {release}, so there would be no way back. Run update-grub, or set "
            "gpufleet_next_kernel to boot the new one for good."
        )
    return found


def _tool(name: str) -> str:
    return f"grub2-{name}" if commands.which(f"grub2-{name}") else f"grub-{name}"
