"""Asking GRUB which kernel it starts next. Each function raises where it cannot tell."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .._base import commands, files
from .._base.errors import GpufleetError, about
from .._editors import marked_block
from . import grub_text, kernel, sysfs

CONFIGS = ("/boot/grub/grub.cfg", "/boot/grub2/grub.cfg")
HOLD_TITLE = "the last kernel that worked"


class Grub(NamedTuple):
    folder: str
    menu: grub_text.Menu

    @property
    def custom_path(self) -> str:
        return f"{self.folder}/custom.cfg"


def next_kernel(*, heeds_hold: bool = True) -> str:
    """Tell which kernel boots next; without `heeds_hold`, as the site's own settings have it."""
    running, installed = kernel.running(), kernel.installed()
    if {*installed} <= {running}:
        return running
    if "BOOT_IMAGE=" not in files.peek(sysfs.at("/proc/cmdline")):
        raise GpufleetError("GRUB has not started this kernel")
    chosen = _by_grubby() if uses_grubby() else _by_files(grub(), heeds_hold=heeds_hold)
    if chosen not in installed:
        raise GpufleetError(f"GRUB's choice is {chosen or 'no kernel'}, which is not installed")
    return chosen


def uses_grubby() -> bool:
    return bool(commands.which("grubby"))


def grub() -> Grub:
    if not (path := next(filter(os.path.exists, CONFIGS), None)):
        raise GpufleetError(f"there is no {CONFIGS[0]}")
    with about(path):
        return Grub(os.path.dirname(path), grub_text.parse(files.read_text(path)))


def _by_files(own: Grub, *, heeds_hold: bool) -> str:
    saved = grub_text.environment(files.read_text(f"{own.folder}/grubenv"))
    with about(own.custom_path):
        custom = files.read_text(own.custom_path) if own.menu.reads_custom else ""
        sites = marked_block.replaced(custom, HOLD_TITLE, [])
        if grub_text.parse(sites).defaults:
            raise GpufleetError(f"{own.custom_path} sets a default entry too")
        held = grub_text.parse(custom).defaults if heeds_hold else []
    with about(f"{own.folder}/grub.cfg"):
        if own.menu.uses_bls:
            raise GpufleetError("GRUB takes its entries from /boot/loader, and grubby is not installed")
        if own.menu.boots_once and saved.get("next_entry"):
            return grub_text.kernel_of(own.menu, saved["next_entry"])
        return grub_text.kernel_of(own.menu, held[0]) if held else grub_text.default_kernel(own.menu, saved)


def _by_grubby() -> str:
    saved = grub_text.environment(commands.output(["grub2-editenv", "list"]))
    if once := saved.get("next_entry"):
        return next((one["kernel"] for one in grubby_entries() if once in (one["index"], one["id"], one["title"])), "")
    return commands.output(["grubby", "--default-kernel"]).strip().partition("vmlinuz-")[2]


def grubby_entries() -> list[dict[str, str]]:
    entries = []
    for block in re.split(r"^(?=index=)", commands.output(["grubby", "--info=ALL"]), flags=re.M)[1:]:
        fields = {name: value.strip('"') for name, value in grub_text.environment(block).items()}
        entries.append({"id": "", "title": "", **fields, "kernel": fields.get("kernel", "").partition("vmlinuz-")[2]})
    return entries


def held_kernel_file() -> str | None:
    """Find the file in which a hold of ours overrides the site's default."""
    paths = (f"{os.path.dirname(config)}/custom.cfg" for config in CONFIGS)
    return next((path for path in paths if HOLD_TITLE in files.peek(path)), None)
