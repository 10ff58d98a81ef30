"""Trying the collection's view of a real machine, without changing it."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base import commands, printable
from .._base.errors import GpufleetError, about
from .._system import facts, hardware
from . import diagnosis, hardware_check_rules, report_rules, report_text, smi_text


class Outcome(NamedTuple):
    lines: list[str]
    profile: dict[str, Any] | None = None
    passes: bool = False


def check(timeout: float) -> Outcome:
    found = diagnosis.diagnose(diagnosis.Request(timeout=timeout))
    lines = [report_text.terminal(found), ""]
    # Where the doctor has not asked NVML, nvidia-smi could load the module or make device files.
    if not any(gpu["responding"] for gpu in found["gpus"]):
        return Outcome([*lines, "No GPU answers, so nothing was compared and there is no profile."])
    state = facts.gpu_state(timeout)
    if not any(gpu["responding"] for gpu in state["gpus"]):
        return Outcome([*lines, f"gpu_facts got no answer from a GPU: {state['problem']}."])
    switches = (device["device_id"] for device in hardware.nvidia_devices() if device["bus_id"] in state["nvswitches"])
    profile = hardware_check_rules.profile(state, next(switches, None), hardware.fabric_bridges())
    try:
        with about("nvidia-smi -q -x"):
            smi = smi_text.parse(commands.output(["nvidia-smi", "-q", "-x"], timeout * 3))
    except GpufleetError as error:
        return Outcome([*lines, f"Nothing was compared: {printable.line(str(error))}"], profile)
    compared = hardware_check_rules.compare(state, smi)
    lines += [f"DIFFERS {printable.line(text)}" for text in compared.differences]
    if compared.unanswered:
        lines.append(f"Not compared, as nvidia-smi does not say: {', '.join(compared.unanswered)}")
    lines.append(
        f"gpu_facts and nvidia-smi agree on {compared.agreeing} values, and differ on {len(compared.differences)}."
    )
    return Outcome(lines, profile, passes=not (compared.differences or report_rules.errors(found)))
