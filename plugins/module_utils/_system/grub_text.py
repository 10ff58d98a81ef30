"""Which kernel a grub.cfg starts. What grub-mkconfig writes is understood, and anything else is an error."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .._base.errors import ContentError
from .._base.text import assignments

_ID_FLAGS = ("$menuentry_id_option", "--id")
_SAVED = ("${saved_entry}", "$saved_entry")
_ONCE = ("${next_entry}", "$next_entry")


@dataclass
class Entry:
    title: str
    identity: str = ""
    is_conditional: bool = False  # GRUB may leave it out, and count the later ones differently
    kernel: str = ""
    inner: list[Entry] = field(default_factory=list)


@dataclass
class Menu:
    entries: list[Entry]
    defaults: list[str]
    boots_once: bool  # it heeds grub-reboot
    reads_custom: bool  # it ends by reading custom.cfg
    uses_bls: bool


def parse(text: str) -> Menu:
    top = Entry("")
    open_blocks = [top]
    conditions = 0
    defaults = []
    for number, words in _commands(text):
        here = open_blocks[-1]
        if words[0] in ("menuentry", "submenu") and words[1:]:
            flags = dict(zip(words, words[1:]))
            identity = next((flags[flag] for flag in _ID_FLAGS if flag in flags), "")
            here.inner.append(Entry(words[1], identity, is_conditional=conditions > 0))
            open_blocks.append(here.inner[-1])
        elif words[-1] == "{":
            open_blocks.append(Entry(""))
        elif words[0] == "}":
            if here is top:
                raise ContentError("this brace closes nothing", number)
            open_blocks.pop()
        elif words[0] in ("linux", "linuxefi", "linux16") and words[1:]:
            here.kernel = words[1].partition("/vmlinuz-")[2]
        elif here is top and (named := re.fullmatch(r"(?:set )?default=(.*)", " ".join(words))):
            defaults.append(named[1])
        if words[0] == "if":
            conditions += 1
        if words[-1] == "fi":
            conditions -= 1
    return Menu(
        top.inner,
        list(dict.fromkeys(default for default in defaults if default not in _ONCE)),
        boots_once=any(default in _ONCE for default in defaults) and "boot_once=true" in text,
        reads_custom=bool(re.search(r"^\s*source \S*/custom\.cfg", text, re.M)),
        uses_bls=bool(re.search(r"^\s*blscfg\b", text, re.M)),
    )


def _commands(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.splitlines(), 1):
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise ContentError("a quotation goes on past this line", number) from error
        if words:
            yield number, words


def environment(text: str) -> dict[str, str]:
    return assignments(line for line in text.splitlines() if not line.startswith("#"))


def default_kernel(menu: Menu, saved: Mapping[str, str]) -> str:
    if len(menu.defaults) != 1:
        raise ContentError(f"it sets its default entry in {len(menu.defaults)} ways")
    return kernel_of(menu, (saved.get("saved_entry") or "0") if menu.defaults[0] in _SAVED else menu.defaults[0])


def kernel_of(menu: Menu, choice: str) -> str:
    """Find an entry's kernel. `choice` has a number, a title or an id for each level, with > between them."""
    entry = Entry("", inner=menu.entries)
    for step in choice.split(">"):
        entry = _chosen(entry.inner, step, choice)
    if not entry.kernel:
        raise ContentError(f"its entry {choice!r} names no kernel")
    return entry.kernel


def _chosen(entries: Sequence[Entry], step: str, choice: str) -> Entry:
    if step.isdecimal():
        leading = entries[: int(step) + 1]
        found = [] if any(entry.is_conditional for entry in leading) else leading[int(step) :]
    else:
        found = [entry for entry in entries if step in (entry.identity, entry.title)]
    if not found:
        raise ContentError(f"it is not clear which entry {choice!r} is")
    return found[0]


def choice_of(entries: Sequence[Entry], kernel: str) -> str | None:
    """Name the first entry with that kernel in its own id, which stays right when other kernels come and go."""
    for entry in entries:
        if entry.kernel == kernel and kernel in entry.identity and "recovery" not in entry.identity:
            return entry.identity
        if inner := choice_of(entry.inner, kernel):
            return f"{entry.identity or entry.title}>{inner}"
    return None
