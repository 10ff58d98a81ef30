"""Trying the path for real: CUDA, and a container."""

from __future__ import annotations

import ctypes
import os
import shlex
from typing import Any

from .._base import commands

_GPU_FLAGS = {"docker": ("--gpus", "all"), "podman": ("--device", "nvidia.com/gpu=all", "--security-opt=label=disable")}


def cuda() -> dict[str, Any]:
    """It makes no context, and so takes no memory from a job."""
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    try:
        return {"status": ctypes.CDLL("libcuda.so.1").cuInit(0)}
    except OSError:
        return {"status": None}


def container(image: str, timeout: float) -> dict[str, Any]:
    refusals = []
    for engine in filter(commands.which, _GPU_FLAGS):
        found = commands.run([engine, "image", "inspect", "--format={{.Id}}", "--", image], timeout)
        if found.ok:
            return _run(engine, found.stdout.strip(), timeout)
        refusals.append(f"{engine}: {found.tail(1)}")
    return {"obstacle": f"no engine has the image {image}, and none is pulled. {' '.join(refusals)}"}


def _run(engine: str, image: str, timeout: float) -> dict[str, Any]:
    name = f"gpufleet-doctor-{os.urandom(4).hex()}"
    argv = [engine, "run", "--rm", f"--name={name}", "--network=none", *_GPU_FLAGS[engine]]
    argv += ["--env=NVIDIA_DRIVER_CAPABILITIES=utility", "--entrypoint=nvidia-smi", image, "-L"]
    result = commands.run(argv, timeout)
    if result.status == commands.TIMED_OUT:
        commands.run([engine, "rm", "--force", name], timeout)
    count = sum(line.startswith("GPU ") for line in result.stdout.splitlines())
    return {"obstacle": None, "command": shlex.join(argv), "gpus": count, "output": result.tail(4)}
