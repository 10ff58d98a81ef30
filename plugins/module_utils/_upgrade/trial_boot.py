"""Booting a new kernel once, while the old one stays the default. So any later reset brings the old one back."""

from __future__ import annotations

from .._base import commands, files
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import marked_block
from .._system import boot_loader, grub_text
from .._system.platform import Platform


def goal(platform: Platform, old: str) -> str:
    """Name the kernel that the site's settings boot, and refuse one that cannot be tried."""
    new, doubt = platform.next_boot(heeds_hold=False)
    if new is None:
        raise GpufleetError(f"This node is not rebooted, since {doubt}.")
    if new != old and is_possible(platform):
        for release in (old, new):
            _choice(release)
    return new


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
