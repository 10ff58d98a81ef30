"""Asks and changes GPUs, under a time limit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from .._base import time_limit
from .._base.errors import GpufleetError
from .._system import hardware, nvml_control

_SECONDS = 120


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    about = f"GPU {arguments[0]}" if arguments else "NVML"
    try:
        return time_limit.call(partial(function, *arguments), _SECONDS)
    except TimeoutError:
        raise GpufleetError(f"{about} gave no answer within {_SECONDS} s. Run `gpufleet doctor`.") from None
    except GpufleetError as error:
        raise GpufleetError(
            f"{about}: {error}. Run with become, and check that no other program uses the GPU."
        ) from error


def read() -> list[dict[str, Any]]:
    if not hardware.loaded_module():
        raise GpufleetError("The driver is not loaded, so no GPU can be set. Run `gpufleet doctor`.")
    return list(call(nvml_control.gpus))


def is_busy(gpu: dict[str, Any]) -> bool:
    return bool(gpu["is_busy"] or hardware.gpu_users(gpu["minor"]))
