"""Gathers everything that gpu_facts reports."""

from __future__ import annotations

from .._base import time_limit
from .._base.errors import GpufleetError
from . import engine_programs, gpu_rules, hardware, nvml
from .fact_types import Facts, GpuState, NvmlAnswer

NVML_SECONDS = 20


def as_result(timeout: float = NVML_SECONDS) -> dict[str, dict[str, Facts]]:
    return {"ansible_facts": {"gpufleet": gather(timeout)}}


def gather(timeout: float = NVML_SECONDS) -> Facts:
    programs = time_limit.Call(engine_programs.installed, engine_programs.SECONDS)  # while the driver is asked
    return {**gpu_state(timeout), "secure_boot": hardware.secure_boot(), "engines": programs.result()}


def gpu_state(timeout: float = NVML_SECONDS) -> GpuState:
    # NVML creates missing device files and can load the module, so these come first and decide whether it is called.
    devices = hardware.nvidia_devices()
    device_files = hardware.device_files()
    module = hardware.loaded_module()
    count = len(gpu_rules.gpus(devices))
    answer: NvmlAnswer = {}
    state = "not_loaded" if count else "no_gpu"
    problem = None
    if module and count:
        try:
            answer = time_limit.call(nvml.query, timeout)
            state, problem = gpu_rules.driver_state(answer, count)
        except TimeoutError:
            state, problem = "hung", f"NVML gave no answer within {timeout:g} s"
        except GpufleetError as error:
            state, problem = "error", f"NVML: {error}"
    return {
        "state": state,
        "problem": problem,
        "count": count,
        "gpus": gpu_rules.gpus(devices, answer.get("gpus", [])),
        "nvswitches": gpu_rules.nvswitches(devices),
        "device_files": device_files,
        "driver": {
            "version": module["version"] if module else None,
            "modules": module["modules"] if module else None,
            "nvml_version": answer.get("nvml_version"),
            "cuda_version": answer.get("cuda_version"),
        },
    }
