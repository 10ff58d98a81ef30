"""The software image: the edits made from the head node, and its place in Bright."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Mapping
from functools import partial

from .._base import files
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import key_value
from .._engines.api import PROGRAM, RuntimeRequest, runtime
from .._image.api import root_directory, root_ssh_keys
from .._kubernetes.api import FROM_MOUNTS
from .._registry.api import registry_rules, trust
from .._system import kernel, machine_rules, platform_rules
from .._system.situation import Situation
from .._toolkit.api import CONFIG_PATH, toml_config
from . import cluster, state
from .change import Change, act, converge
from .cmsh import Cmsh
from .cmsh_text import phrase, word
from .request_rules import Image
from .settings import BrightSettings

_DAEMON = "/cm/local/apps/cmd"
_STOCK_IMAGE = "default-image"


def root_of(settings: BrightSettings) -> str:
    return os.path.normpath(settings.image_root or f"/cm/images/{settings.image}")


def registered(cmsh: Cmsh, settings: BrightSettings) -> dict[str, str] | None:
    images = cmsh.list(["softwareimage"], "name", "path", "kernelversion")
    for name, row in images.items():
        if (name == settings.image) != (os.path.normpath(row["path"]) == root_of(settings)):
            raise GpufleetError(
                f"Bright has the image {name} at {row['path']}. Make bright_image and bright_image_root agree."
            )
    return images.get(settings.image)


def unpack(run: Run, cmsh: Cmsh, settings: BrightSettings, situation: Situation, asked_kernel: str) -> Image:
    root, known = root_of(settings), registered(cmsh, settings)
    if settings.image_tarball:
        root = root_directory.unpack(run, situation, root, settings.image_tarball).get("scratch", root)
    elif not os.path.isdir(root):
        raise GpufleetError(f"{root}: no such directory. Set bright_image_tarball, or bright_image_root.")
    root_directory.check_enterable(root)
    if not os.path.isdir(root_directory.resolve(root, _DAEMON)):
        raise GpufleetError(
            f"{root_of(settings)} has no {_DAEMON}, so Bright could not manage a node that boots it. Make it an image "
            "with cm-create-image (for DGX OS, with --skipdist), and name that in bright_image and bright_image_root."
        )
    installed, is_too_old = kernel.installed(root), _is_too_old(root)
    in_use = known["kernelversion"] if known and known["kernelversion"] in installed else ""
    release = asked_kernel or in_use
    if is_too_old or not release:  # otherwise the build installs it
        release = machine_rules.image_kernel(installed, release, uses_apt=kernel.is_debians(root))
    return Image(root, release, is_too_old)


def _is_too_old(root: str) -> bool:
    try:
        os_release = key_value.parse(files.read_text(f"{root}/etc/os-release", root))
        platform_rules.distribution(os_release, os.uname().machine)
    except GpufleetError:
        return True
    return False


def edit(
    run: Run,
    settings: BrightSettings,
    image: Image,
    registry: registry_rules.Registry | None,
    *,
    default_runtime: bool | None,
) -> None:
    """Make the edits that need the head node's files, or that an old image gets in place of the roles."""
    root, reference = image.root, settings.ssh_keys_from
    run.keeps_record = False  # these files are not the head node's own
    if reference and os.path.normpath(reference) != root:
        root_ssh_keys.install(run, root_ssh_keys.pack(reference), root)
    if registry:
        trust.ensure(run, registry.address, registry.certificate, root)
    if image.is_too_old:
        _edit_old(run, root, is_default=default_runtime)
    if settings.kubernetes and os.path.exists(config := files.under(root, CONFIG_PATH)):
        toml_config.edit(run, config, FROM_MOUNTS, root=root)  # a sync would undo it on a node
    run.keeps_record = True
    run.actions[:] = [action.replace(root, root_of(settings)) for action in run.actions]  # a preview's is a copy


def _edit_old(run: Run, root: str, *, is_default: bool | None) -> None:
    left = "the image is too old for the roles, so it keeps its driver and gets no packages"
    if os.path.exists(root_directory.resolve(root, PROGRAM)):
        runtime.edit(run, "docker", RuntimeRequest(default=is_default), root=root)
    else:
        left += f". It has no {PROGRAM}, so its Docker was left as it is"
    run.warnings.append(f"{root}: {left}.")


def register(run: Run, cmsh: Cmsh, settings: BrightSettings, image: Image) -> None:
    name, release = settings.image, word(image.kernel, "The image's kernel")

    def plan() -> Change | None:
        if not (known := registered(cmsh, settings)):
            lines = [f"add {name}", f"set path {root_of(settings)}", f"set kernelversion {release}"]
            return Change(f"register the image {name}", ["softwareimage", *lines])
        lines = ["softwareimage", f"use {name}", f"set kernelversion {release}"]
        return Change(f"have {name} boot {release}", lines) if known["kernelversion"] != release else None

    converge(run, cmsh, plan)
    _ensure_modules(run, cmsh, settings, image)
    digest, ramdisks = _ramdisk_digest(image.root, release), state.load().ramdisks
    lines = ["softwareimage", f"use {name}", "createramdisk -w"]
    is_due = ramdisks.get(name) != digest or (run.check_mode and image.driver_changes)
    if is_due and act(run, "rebuild its ramdisk", lines):
        cmsh.run(lines, timeout=3600)
        state.update(run, ramdisks={**ramdisks, name: digest})


def _ramdisk_digest(root: str, release: str) -> str:
    """Hash the kernel, its modules and their settings, since Bright does not say what its ramdisk was made from."""
    index = root_directory.resolve(root, f"/lib/modules/{release}/modules.dep")
    inputs = [root_directory.resolve(root, f"/boot/vmlinuz-{release}"), index, *_module_files(os.path.dirname(index))]
    inputs += glob.glob(f"{glob.escape(root)}/etc/modprobe.d/*")
    digest = hashlib.sha256(release.encode())
    for path in sorted(filter(os.path.isfile, inputs)):
        status = os.stat(path)
        digest.update(f"{path} {status.st_size} {0 if path.endswith('.dep') else status.st_mtime_ns}".encode())
    return digest.hexdigest()


def _ensure_modules(run: Run, cmsh: Cmsh, settings: BrightSettings, image: Image) -> None:
    """Set the image's kernel modules and parameters. Without the modules, its ramdisk finds no disk and no network.

    An image that has no modules gets both from the image that the nodes boot now.
    """
    modules, parameters = {}, ""
    if not _modules(cmsh, settings.image) and (reference := _reference(cmsh, settings)):
        theirs = _modules(cmsh, reference)
        paths = _module_files(root_directory.resolve(image.root, f"/lib/modules/{image.kernel}"))
        built = {os.path.basename(path).partition(".ko")[0].replace("-", "_") for path in paths}
        is_coming = run.check_mode and not built
        modules = {name: text for name, text in theirs.items() if is_coming or name.replace("-", "_") in built}
        if lacking := [name for name in theirs if name not in modules]:
            run.warnings.append(
                f"Of the modules of {reference}, {image.kernel} has no {', '.join(lacking)}. Check that the nodes can "
                "boot without those modules."
            )
        parameters = cmsh.get(["softwareimage", f"use {reference}"], "kernelparameters")
    modules = {**dict.fromkeys(settings.kernel_modules, ""), **modules}
    converge(run, cmsh, partial(_plan_modules, cmsh, settings, modules, parameters))


def _plan_modules(cmsh: Cmsh, settings: BrightSettings, modules: Mapping[str, str], inherited: str) -> Change | None:
    name = settings.image
    lines = []
    place = ["softwareimage", f"use {name}"]
    present = cmsh.get(place, "kernelparameters") if name in cmsh.list(["softwareimage"], "name") else ""
    wanted = (present or inherited).split()
    wanted += [one for one in settings.kernel_parameters.split() if one not in wanted]
    if wanted != present.split():
        lines.append(f"set kernelparameters {phrase(' '.join(wanted), 'The kernel parameters')}")
    listed = _modules(cmsh, name)
    if lacking := {module: text for module, text in modules.items() if module not in listed}:
        lines.append("kernelmodules")
    for module, text in lacking.items():
        lines.append(f"add {word(module, 'A kernel module')}")
        lines += [f"set parameters {phrase(text, f'The module {module}')}", ".."] if text else [".."]
    return Change(f"give {name} its kernel modules and parameters", [*place, *lines]) if lines else None


def _reference(cmsh: Cmsh, settings: BrightSettings) -> str | None:
    categories, images = cluster.images_by_category(cmsh), cmsh.list(["softwareimage"], "name")
    sources = (settings.category, cluster.base_category(cmsh, settings))
    candidates = [*(categories[name] for name in sources if name in categories), _STOCK_IMAGE]
    return next((name for name in candidates if name != settings.image and name in images), None)


def _modules(cmsh: Cmsh, image: str) -> dict[str, str]:
    """List an image's modules with their parameters. In a preview, one that is yet to be registered has none."""
    if image not in cmsh.list(["softwareimage"], "name"):
        return {}
    rows = cmsh.list(["softwareimage", f"use {image}", "kernelmodules"], "name", "parameters")
    return {name: row["parameters"] for name, row in rows.items()}


def _module_files(folder: str) -> list[str]:
    return glob.glob(f"{glob.escape(folder)}/**/*.ko*", recursive=True)
