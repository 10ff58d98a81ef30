"""An image's kernel modules and parameters. Without the modules, its ramdisk finds no disk and no network."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from functools import partial

from .._base.run import Run
from .._image.api import root_directory
from . import cluster
from .change import Change, converge
from .cmsh import Cmsh
from .cmsh_text import phrase, word
from .request_rules import Image
from .settings import BrightSettings

_STOCK_IMAGE = "default-image"


def ensure(run: Run, cmsh: Cmsh, settings: BrightSettings, image: Image) -> None:
    """Set both. An image that has no modules also gets those, and the parameters, of the one that the nodes boot."""
    modules, parameters = {}, ""
    if not _modules(cmsh, settings.image) and (reference := _reference(cmsh, settings)):
        theirs, built = _modules(cmsh, reference), _built(image.root, image.kernel)
        is_coming = run.check_mode and not built
        modules = {name: text for name, text in theirs.items() if is_coming or name.replace("-", "_") in built}
        if lacking := [name for name in theirs if name not in modules]:
            run.warnings.append(f"Of the modules of {reference}, {image.kernel} has no {', '.join(lacking)}.")
        parameters = cmsh.get(["softwareimage", f"use {reference}"], "kernelparameters")
    modules = {**dict.fromkeys(settings.kernel_modules, ""), **modules}
    converge(run, cmsh, partial(_plan, cmsh, settings, modules, parameters))


def _plan(cmsh: Cmsh, settings: BrightSettings, modules: Mapping[str, str], inherited: str) -> Change | None:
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


def _built(root: str, release: str) -> set[str]:
    folder = root_directory.resolve(root, f"/lib/modules/{release}")
    paths = glob.glob(f"{glob.escape(folder)}/**/*.ko*", recursive=True)
    return {os.path.basename(path).partition(".ko")[0].replace("-", "_") for path in paths}
