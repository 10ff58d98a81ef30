"""Reading an image, and the node that it is to run on, for the image contract."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from .._base import commands, files, time_limit, versions
from .._base.data import lookup
from .._base.errors import GpufleetError, about
from .._system import engine_programs, facts, hardware, nvml
from .._toolkit.api import cdi, mode_rules, toml_config, toolkit_rules
from . import contract_rules, dockerfile_text, image_config_text, requirement_rules
from .image_config_text import Image

_NODE_KEYS = ("driver", "cuda", "arch", "brand")


def check(options: Mapping[str, Any]) -> dict[str, Any]:
    for name in ("driver", "cuda", "arch", "mesos_version"):
        if options[name] is not None and not re.fullmatch(r"\d{1,9}(\.\d{1,9}){0,2}", options[name], re.ASCII):
            raise GpufleetError(f"{name} is {options[name]!r}. Give a version number.")
    image = _read(options["image"], {name: str(value) for name, value in dict(options["build_args"] or {}).items()})
    node, mode = {name: [options[name]] for name in _NODE_KEYS if options[name]}, options["mode"]
    if not node.keys() & {"driver", "cuda"}:
        node = {**_this_node(), **node}
        mode = mode or _this_nodes_mode(options["runtime"])
    if "cuda" not in node and "driver" in node and (cuda := requirement_rules.cuda_of(node["driver"][0])):
        node["cuda"] = [cuda]
    return contract_rules.check(image, options["runtime"], node, options["mesos_version"], mode)


def _read(source: str, build_args: Mapping[str, str]) -> Image:
    path = f"{source}/Dockerfile" if os.path.isdir(source) and source.startswith((".", "/")) else source
    if os.path.isfile(path):
        text = files.read_text(path)
        with about(path):
            if text.lstrip()[:1] in ("[", "{"):
                return image_config_text.parse(text)
            return dockerfile_text.parse(text, _local, build_args, os.uname().machine)
    if source.startswith((".", "/")):
        raise GpufleetError(f"{path}: no such file. Check the path.")
    refusals: list[str] = []
    if not (image := _local(source, refusals)):
        raise GpufleetError(
            f"{source} is neither a file nor an image that Docker or Podman has here. Pull it, or give the output of "
            f"`skopeo inspect --config`. {' '.join(refusals)}".strip()
        )
    return image


def _local(name: str, refusals: list[str] | None = None) -> Image | None:
    for engine in filter(commands.which, ("docker", "podman")):
        if (result := commands.run([engine, "image", "inspect", "--", name])).ok:
            with about(f"{engine} image inspect {name}"):
                return image_config_text.parse(result.stdout)
        if refusals is not None:
            refusals.append(f"{engine}: {result.tail(1)}")
    return None


def _this_nodes_mode(runtime: str) -> str | None:
    if runtime not in contract_rules.WITH_MODES or not (program := commands.which("nvidia-ctk")):
        return None
    setting = lookup(toml_config.load(toolkit_rules.CONFIG_PATH), ("nvidia-container-runtime", "mode"), "")
    mode = mode_rules.of_runtime(versions.parse(engine_programs.version_of(program)), str(setting))
    if runtime != "docker":
        return mode
    answer = commands.run(["docker", "info", "--format={{.DefaultRuntime}} {{.ServerVersion}}"])
    if not answer.ok or len(words := answer.stdout.split()) != 2:
        return None
    return mode_rules.of_docker(mode, words[0] == "nvidia", versions.parse(words[1]), bool(cdi.spec_files()))


def _this_node() -> dict[str, list[str]]:
    if not (loaded := hardware.loaded_module()):
        return {}
    answer: dict[str, Any] = {}
    with suppress(TimeoutError, GpufleetError):
        answer = time_limit.call(partial(nvml.query, with_health=True), facts.NVML_SECONDS)
    found = {name: sorted({gpu[name] for gpu in answer.get("gpus", [])} - {None}) for name in ("arch", "brand")}
    found |= {"driver": [loaded["version"]], "cuda": [answer.get("cuda_version")]}
    return {name: values for name, values in found.items() if values and all(values)}
