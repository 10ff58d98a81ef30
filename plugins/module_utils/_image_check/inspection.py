"""Reads an image, and the node that it is to run on, for the image contract."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .._base import commands, files, time_limit, versions
from .._base.data import lookup
from .._base.errors import GpufleetError, about
from .._system import engine_programs, facts, hardware, nvml
from .._system.fact_types import NvmlAnswer
from .._toolkit.api import cdi, mode_rules, toml_config, toolkit_rules
from . import contract_rules, dockerfile_text, image_config_text, requirement_rules
from .image_config_text import Image


class Request(NamedTuple):
    """Without `driver` and `cuda`, the image is to run on this node."""

    image: str
    runtime: str
    mesos_version: str = contract_rules.LAST_MESOS
    driver: str | None = None
    cuda: str | None = None
    arch: str | None = None
    brand: str | None = None
    mode: str | None = None
    build_args: Mapping[str, object] | None = None


def check(request: Request) -> contract_rules.Verdict:
    numbers = {"driver": request.driver, "cuda": request.cuda, "arch": request.arch}
    for name, value in {**numbers, "mesos_version": request.mesos_version}.items():
        if value is not None and not re.fullmatch(r"\d{1,9}(\.\d{1,9}){0,2}", value, re.ASCII):
            raise GpufleetError(f"{name} is {value!r}. Give a version number, such as 12.2.")
    image = _read(request.image, {name: str(value) for name, value in dict(request.build_args or {}).items()})
    node = {name: [value] for name, value in {**numbers, "brand": request.brand}.items() if value}
    mode = request.mode
    if not (request.driver or request.cuda):
        node = {**_this_node(), **node}
        mode = mode or _this_nodes_mode(request.runtime)
    if "cuda" not in node and "driver" in node and (cuda := requirement_rules.cuda_of(node["driver"][0])):
        node["cuda"] = [cuda]
    return contract_rules.check(image, request.runtime, node, request.mesos_version, mode)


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
    program = commands.which("nvidia-ctk")
    if runtime not in contract_rules.WITH_MODES or not program:
        return None
    setting = lookup(toml_config.load(toolkit_rules.CONFIG_PATH), ("nvidia-container-runtime", "mode"), "")
    mode = mode_rules.of_runtime(versions.parse(engine_programs.version_of(program)), str(setting))
    if runtime != "docker":
        return mode
    answer = commands.run(["docker", "info", "--format={{.DefaultRuntime}} {{.ServerVersion}}"])
    words = answer.stdout.split()
    if not answer.ok or len(words) != 2:
        return None
    default_runtime, version = words
    return mode_rules.of_docker(
        mode,
        nvidia_is_default=default_runtime == "nvidia",
        docker=versions.parse(version),
        has_spec=bool(cdi.spec_files()),
    )


def _this_node() -> dict[str, list[str]]:
    if not (loaded := hardware.loaded_module()):
        return {}
    answer: NvmlAnswer = {}
    with suppress(TimeoutError, GpufleetError):
        answer = time_limit.call(partial(nvml.query, with_health=True), facts.NVML_SECONDS)
    gpus = answer.get("gpus", [])
    found = {
        "arch": {gpu["arch"] for gpu in gpus},
        "brand": {gpu["brand"] for gpu in gpus},
        "driver": {loaded["version"]},
        "cuda": {answer.get("cuda_version")},
    }
    return {name: sorted(filter(None, values)) for name, values in found.items() if any(values)}
