"""What nvidia_driver wrote, and is no longer asked for."""

from __future__ import annotations

from .._base import files, leftovers
from .._system import hardware, unit_leftovers
from . import boot, grace, secure_boot
from .survey import Survey

_MODPROBE_FOLDERS = tuple(f"{top}/modprobe.d/" for top in ("/etc", "/lib", "/usr/lib", "/usr/local/lib"))
_IN_USE = "jobs may depend on this service. Once none does, turn it off with `systemctl disable --now`."


def of_module_options(host: Survey, current: list[str]) -> list[str]:
    """Deal with the files of options other than the `current` one, and list those that are pruned."""
    run, asked = host.run, host.settings.module_params.strip()
    pruned = []
    for entry in leftovers.noted(run, "file"):
        path = entry["name"]
        is_for_options = path.startswith(_MODPROBE_FOLDERS) or path == host.settings.module_file
        if not is_for_options or path in (boot.BLOCKLIST_PATH, grace.PATH, *current):
            continue
        serves = not current and asked and files.peek(path) == asked  # in place of a file of our own
        if not serves and leftovers.is_left(entry) and leftovers.should_prune(run, f"the module's options in {path}"):
            boot.mark_options_changed(run)
            leftovers.undo(run, entry)
            pruned.append(path)
    return pruned


def of_the_rest(host: Survey) -> None:
    run = host.run
    if not host.settings.signing_key:
        entry = leftovers.file_entry(run, secure_boot.SETTINGS)
        leftovers.of_file(run, entry, f"the signing key in {secure_boot.SETTINGS}", lambda: _need_of_key(host))
    for unit, is_asked in ((boot.FABRIC_MANAGER, host.machine.fabric), (boot.IMEX, host.imex)):
        if not is_asked:
            unit_leftovers.of_package(run, unit, lambda: None if host.platform.is_image else _IN_USE)


def _need_of_key(host: Survey) -> str | None:
    is_off = not host.machine.secure_boot if host.platform.is_image else hardware.secure_boot() is False
    if is_off:
        return None
    return "with Secure Boot, the next kernel's module would not load. Enrol DKMS's own key, and delete that file."
