"""Trying the collection's view of a real machine, without changing it."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._errors import GpufleetError, about
from .._formats import printable, smi_report
from .._host import commands, hardware
from .._rules import hardware_check as rules
from .._rules.doctor import node_text, report
from . import facts
from .doctor import diagnosis


class Outcome(NamedTuple):
    lines: list[str]
    passes: bool
    profile: dict[str, Any] | None = None


def check(timeout: float) -> Outcome:
    found = diagnosis.diagnose(diagnosis.Request(timeout=timeout))
    lines = [node_text.terminal(found), ""]
    # Where the doctor has not asked NVML, nvidia-smi could load the module or make device files.
    if not any(gpu["responding"] for gpu in found["gpus"]):
        return Outcome([*lines, "No GPU answers, so nothing was compared and there is no profile."], False)
    state = facts.gpu_state(timeout)
    if not any(gpu["responding"] for gpu in state["gpus"]):
        return Outcome([*lines, f"gpu_facts got no answer from a GPU: {state['problem']}."], False)
    switches = (device["device_id"] for device in hardware.nvidia_devices() if device["bus_id"] in state["nvswitches"])
    profile = rules.profile(state, next(switches, None), hardware.fabric_bridges())
    try:
        with about("nvidia-smi -q -x"):
            compared = rules.compare(state, smi_report.parse(commands.output(["nvidia-smi", "-q", "-x"], timeout * 3)))
    except GpufleetError as error:
        return Outcome([*lines, f"Nothing was compared: {printable.line(str(error))}"], False, profile)
    lines += [f"DIFFERS {printable.line(text)}" for text in compared.differences]
    if compared.unanswered:
        lines.append(f"Not compared, as nvidia-smi does not say: {', '.join(compared.unanswered)}")
    lines.append(
        f"gpu_facts and nvidia-smi agree on {compared.agreeing} values, and differ on {len(compared.differences)}."
    )
    return Outcome(lines, not (compared.differences or report.errors(found)), profile)
