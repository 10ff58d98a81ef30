"""The two checks that try the path, and run only when asked."""

from __future__ import annotations

from .._driver.gpu_checks import is_closed
from .._system.finding_rules import ERROR, Finding, Judgement, Seen, Unchecked, cards

_CUDA_ERRORS = {
    100: "It finds no device. See CUDA_VISIBLE_DEVICES.",
    802: "The system is not initialised. See Fabric Manager.",
    803: "libcuda does not match the driver. Look for a cuda/compat folder in LD_LIBRARY_PATH or ld.so.conf.",
}


def container(seen: Seen) -> Judgement:
    trial, count = seen["container"], len(cards(seen))
    if trial["obstacle"]:
        yield Unchecked(trial["obstacle"])
    elif trial["gpus"] < count:
        summary = f"a container sees {trial['gpus']} of {count} GPUs"
        yield Finding("container.failed", ERROR, summary, [trial["command"], trial["output"]], "Mend what it names.")


def cuda(seen: Seen) -> Judgement:
    status = seen["cuda"]["status"]
    if status is None:
        yield Unchecked("libcuda.so.1 is not installed")
    elif any(is_closed(seen, gpu) for gpu in cards(seen)):
        yield Unchecked("this login may not open every GPU")
    elif status:
        fix = _CUDA_ERRORS.get(status, "See `dmesg`. Reloading the module nvidia_uvm often helps.")
        yield Finding("cuda.failed", ERROR, "CUDA does not start", [f"cuInit returns {status}"], fix)
