"""The two checks that try the path for real, and are made only on request: CUDA, and a container."""

from __future__ import annotations

import ctypes
import os
import shlex
from typing import NamedTuple

from .._base import commands
from .._driver.gpu_checks import closed_cards
from .._system.check_rules import ERROR, Check, Finding, Judgement, Probe, Unchecked
from .._system.seen_rules import Seen

_CUDA_ERRORS = {
    100: "CUDA finds no device. See whether `nvidia-smi -L` lists the GPUs for this user, and look in `dmesg`.",
    802: "The NVLink fabric is not ready. See Fabric Manager's log with `journalctl -u nvidia-fabricmanager`.",
    803: "libcuda does not match the driver. Look for a cuda/compat folder in LD_LIBRARY_PATH or ld.so.conf.",
}
_GPU_FLAGS = {"docker": ("--gpus", "all"), "podman": ("--device", "nvidia.com/gpu=all", "--security-opt=label=disable")}


class CudaTrial(NamedTuple):
    status: int


def _try_cuda(seen: Seen) -> CudaTrial | None:
    """Initialise CUDA. That makes no context, and so takes no memory from a job."""
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    try:
        return CudaTrial(ctypes.CDLL("libcuda.so.1").cuInit(0))
    except OSError:
        return None


def _judge_cuda(seen: Seen) -> Judgement:
    if not (trial := seen.get(CudaTrial)):
        yield Unchecked("libcuda.so.1 is not installed")
    elif len(closed_cards(seen)) == len(seen.cards):
        yield Unchecked("this login may open no GPU")
    elif trial.status:
        fix = _CUDA_ERRORS.get(trial.status, "See `dmesg`. Reloading the module nvidia_uvm often helps.")
        yield Finding("cuda.failed", ERROR, "CUDA does not start", [f"cuInit returns {trial.status}"], fix)


class ContainerTrial(NamedTuple):
    obstacle: str = ""  # why none was started
    command: str = ""
    gpus: int = 0
    output: str = ""


def _try_container(seen: Seen) -> ContainerTrial:
    if seen.request.is_preview:
        return ContainerTrial(obstacle="check mode starts no container")
    image, timeout = str(seen.request.container), seen.request.timeout
    refusals = []
    for engine in filter(commands.which, _GPU_FLAGS):
        found = commands.run([engine, "image", "inspect", "--format={{.Id}}", "--", image], timeout)
        if found.ok:
            return _run_container(engine, found.stdout.strip(), timeout)
        refusals.append(f"{engine}: {found.tail(1)}")
    return ContainerTrial(obstacle=f"no engine has the image {image}. Pull it first. {' '.join(refusals)}")


def _run_container(engine: str, image: str, timeout: float) -> ContainerTrial:
    name = f"gpufleet-doctor-{os.urandom(4).hex()}"
    argv = [engine, "run", "--rm", f"--name={name}", "--network=none", *_GPU_FLAGS[engine]]
    argv += ["--env=NVIDIA_DRIVER_CAPABILITIES=utility", "--entrypoint=nvidia-smi", image, "-L"]
    result = commands.run(argv, timeout)
    if result.status == commands.TIMED_OUT:
        commands.run([engine, "rm", "--force", name], timeout)
    count = sum(line.startswith("GPU ") for line in result.stdout.splitlines())
    return ContainerTrial(command=shlex.join(argv), gpus=count, output=result.tail(4))


def _judge_container(seen: Seen) -> Judgement:
    trial = seen[ContainerTrial]
    if trial.obstacle:
        yield Unchecked(trial.obstacle)
    elif trial.gpus < len(seen.cards):
        summary = f"a container sees {trial.gpus} of {len(seen.cards)} GPUs"
        fix = "Run the command above yourself, and correct what it reports."
        yield Finding("container.failed", ERROR, summary, [trial.command, trial.output], fix)


CHECKS = (
    Check(
        "cuda",
        _judge_cuda,
        faults=["failed"],
        probes=[Probe(_try_cuda, CudaTrial, "CUDA")],
        causes=["devices", "fabric"],
        proof_if=lambda request: request.cuda,
    ),
    Check(
        "container",
        _judge_container,
        faults=["failed"],
        probes=[Probe(_try_container, ContainerTrial, "the container")],
        causes=["cdi", "engines", "cgroups"],
        proof_if=lambda request: bool(request.container),
    ),
)
