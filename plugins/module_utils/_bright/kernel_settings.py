"""An image's kernel modules and parameters. Without the modules, its ramdisk finds no disk and no network."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from .._base import files
from .._base.run import Run
from . import cluster
from .change import Change, converge
from .cmsh import Cmsh
from .cmsh_text import phrase, word
from .request_rules import Settings

_STOCK_IMAGE = "default-image"


def ensure(run: Run, cmsh: Cmsh, settings: Settings, image: Mapping[str, Any]) -> None:
    """An image that has no modules gets both from the image that the nodes boot now."""
    modules, parameters = {}, ""
    if not _modules(cmsh, settings["image"]) and (reference := _reference(cmsh, settings)):
        theirs, built = _modules(cmsh, reference), _built(image["root"], image["kernel"])
        is_coming = run.check_mode and not built
        modules = {name: text for name, text in theirs.items() if is_coming or name.replace("-", "_") in built}
        if lacking := [name for name in theirs if name not in modules]:
            run.warnings.append(f"Of the modules of {reference}, {image['kernel']} has no {', '.join(lacking)}.")
        parameters = cmsh.get(["softwareimage", f"use {reference}"], "kernelparameters")
    modules = {**dict.fromkeys(settings["kernel_modules"], ""), **modules}
    converge(run, cmsh, partial(_plan, cmsh, settings, modules, parameters))


def _plan(cmsh: Cmsh, settings: Settings, modules: Mapping[str, str], references: str) -> Change | None:
    name, lines = settings["image"], []
    place = ["softwareimage", f"use {name}"]
    present = cmsh.get(place, "kernelparameters") if name in cmsh.list(place[:1], "name") else ""
    wanted = (present or references).split()
    wanted += [one for one in settings["kernel_parameters"].split() if one not in wanted]
    if wanted != present.split():
        lines.append(f"set kernelparameters {phrase(' '.join(wanted), 'The kernel parameters')}")
    listed = _modules(cmsh, name)
    if lacking := {module: text for module, text in modules.items() if module not in listed}:
        lines.append("kernelmodules")
    for module, text in lacking.items():
        lines.append(f"add {word(module, 'A kernel module')}")
        lines += [f"set parameters {phrase(text, f'The module {module}')}", ".."] if text else [".."]
    return Change(f"give {name} its kernel modules and parameters", [*place, *lines]) if lines else None


def _reference(cmsh: Cmsh, settings: Settings) -> str | None:
    categories, images = cmsh.list(["category"], "name", "softwareimage"), cmsh.list(["softwareimage"], "name")
    sources = (settings["category"], cluster.base_category(cmsh, settings))
    candidates = [*(categories[name]["softwareimage"] for name in sources if name in categories), _STOCK_IMAGE]
    return next((name for name in candidates if name != settings["image"] and name in images), None)


def _modules(cmsh: Cmsh, image: str) -> dict[str, str]:
    """With their parameters. None, in a preview, of an image that is yet to be registered."""
    if image not in cmsh.list(["softwareimage"], "name"):
        return {}
    rows = cmsh.list(["softwareimage", f"use {image}", "kernelmodules"], "name", "parameters")
    return {name: row["parameters"] for name, row in rows.items()}


def _built(root: str, release: str) -> set[str]:
    folder = files.resolve(files.under(root, f"/lib/modules/{release}"), root)
    paths = glob.glob(f"{glob.escape(folder)}/**/*.ko*", recursive=True)
    return {os.path.basename(path).partition(".ko")[0].replace("-", "_") for path in paths}
