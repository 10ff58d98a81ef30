"""The software image: the edits made from the head node, and its place in Bright."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Mapping
from typing import Any

from .._base import files
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import key_value
from .._engines.api import PROGRAM, RuntimeRequest, runtime
from .._image.api import image_root, root_ssh_keys
from .._kubernetes.api import FROM_MOUNTS
from .._registry.api import trust
from .._system import kernel, machine_rules, platform_rules
from .._toolkit.api import CONFIG_PATH, toml_config
from . import kernel_settings
from .change import Change, act, converge, load_state, note
from .cmsh import Cmsh
from .cmsh_text import word
from .request_rules import Settings

_DAEMON = "/cm/local/apps/cmd"
_RAMDISK_INPUTS = ("/boot/vmlinuz-{}", "/lib/modules/{}/modules.dep")


def root_of(settings: Settings) -> str:
    return os.path.normpath(settings["image_root"] or f"/cm/images/{settings['image']}")


def registered(cmsh: Cmsh, settings: Settings) -> dict[str, str] | None:
    images = cmsh.list(["softwareimage"], "name", "path", "kernelversion")
    for name, row in images.items():
        if (name == settings["image"]) != (os.path.normpath(row["path"]) == root_of(settings)):
            raise GpufleetError(
                f"Bright has the image {name} at {row['path']}. Make bright_image and bright_image_root agree."
            )
    return images.get(settings["image"])


def unpack(run: Run, cmsh: Cmsh, settings: Settings) -> dict[str, Any]:
    """What there is to know of the image. In a preview that would unpack it, `root` is a copy's."""
    root, known = root_of(settings), registered(cmsh, settings)
    if settings["image_tarball"]:
        source = {"root": root, "tarball": settings["image_tarball"], "sha256": settings["image_sha256"]}
        root = image_root.unpack(run, source).get("scratch", root)
    elif not os.path.isdir(root):
        raise GpufleetError(f"{root}: no such directory. Set bright_image_tarball, or bright_image_root.")
    image_root.check_enterable(root)
    if not os.path.isdir(files.resolve(files.under(root, _DAEMON), root)):
        raise GpufleetError(
            f"{root_of(settings)} has no {_DAEMON}, so Bright could not manage a node that boots it. Make it an image "
            "with cm-create-image (for DGX OS, with --skipdist), and name that in bright_image and bright_image_root."
        )
    installed, in_use = kernel.installed(root), (known or {}).get("kernelversion", "")
    is_too_old = _is_too_old(root)
    release = settings["kernel"] or (in_use if in_use in installed else "")
    if is_too_old or not release:  # otherwise the build installs it
        release = machine_rules.image_kernel(installed, release, kernel.is_debians(root))
    return {"root": root, "kernel": release, "is_too_old": is_too_old}


def _is_too_old(root: str) -> bool:
    try:
        platform_rules.distribution(
            key_value.parse(files.read_text(f"{root}/etc/os-release", root)), os.uname().machine
        )
    except GpufleetError:
        return True
    return False


def edit(run: Run, options: Mapping[str, Any]) -> None:
    settings, root = options["settings"], options["image"]["root"]
    run.keeps_record = False  # these files are not the head node's own
    if (reference := settings["ssh_keys_from"]) and os.path.normpath(reference) != root:
        root_ssh_keys.install(run, root_ssh_keys.pack(reference), root)
    if options["registry"]:
        trust.ensure(run, {**options["registry"], "root": root})
    if options["image"]["is_too_old"]:
        _edit_old(run, root, options["default_runtime"])
    if settings["kubernetes"] and os.path.exists(config := files.under(root, CONFIG_PATH)):
        toml_config.edit(run, config, FROM_MOUNTS, root=root)  # a sync would undo it on a node
    run.keeps_record = True
    run.actions[:] = [action.replace(root, root_of(settings)) for action in run.actions]  # a preview's is a copy


def _edit_old(run: Run, root: str, is_default: bool | None) -> None:
    left = "the image is too old for the roles, so it keeps its driver and gets no packages"
    if os.path.exists(files.resolve(files.under(root, PROGRAM), root)):
        runtime.edit(run, "docker", RuntimeRequest(default=is_default), root=root)
    else:
        left += f". It has no {PROGRAM}, so its Docker was left as it is"
    run.warnings.append(f"{root}: {left}.")


def register(run: Run, cmsh: Cmsh, settings: Settings, image: Mapping[str, Any]) -> None:
    name, release = settings["image"], word(image["kernel"], "The image's kernel")

    def plan() -> Change | None:
        if not (known := registered(cmsh, settings)):
            lines = [f"add {name}", f"set path {root_of(settings)}", f"set kernelversion {release}"]
            return Change(f"register the image {name}", ["softwareimage", *lines])
        lines = ["softwareimage", f"use {name}", f"set kernelversion {release}"]
        return Change(f"have {name} boot {release}", lines) if known["kernelversion"] != release else None

    converge(run, cmsh, plan)
    kernel_settings.ensure(run, cmsh, settings, image)
    digest, lines = _ramdisk_digest(image["root"], release), ["softwareimage", f"use {name}", "createramdisk -w"]
    built = load_state()["ramdisks"]
    is_due = built.get(name) != digest or (run.check_mode and settings["driver_changes"])
    if is_due and act(run, "rebuild its ramdisk", lines):
        cmsh.run(lines, timeout=3600)
        note(ramdisks={**built, name: digest})


def _ramdisk_digest(root: str, release: str) -> str:
    """Of the kernel, its modules and their settings. Bright does not say what its ramdisk was made from."""
    digest, found = hashlib.sha256(release.encode()), []
    for pattern in _RAMDISK_INPUTS:
        found.append(files.resolve(files.under(root, pattern.format(release)), root))
    found += glob.glob(f"{glob.escape(os.path.dirname(found[-1]))}/**/*.ko*", recursive=True)
    for path in sorted(filter(os.path.isfile, found + glob.glob(f"{glob.escape(root)}/etc/modprobe.d/*"))):
        status = os.stat(path)
        digest.update(f"{path} {status.st_size} {0 if path.endswith('.dep') else status.st_mtime_ns}".encode())
    return digest.hexdigest()
