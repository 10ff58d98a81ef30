"""Which compute mode a job asks for, and which devices are its own."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._editors import hostlist

NUMBERS = {"default": 0, "prohibited": 2, "exclusive": 3}  # NVML's
FEATURE = "gpumode_"
_SPELLINGS = {
    **dict.fromkeys(("0", "default", "shared"), "default"),
    **dict.fromkeys(("2", "prohibited"), "prohibited"),
    **dict.fromkeys(("1", "3", "exclusive", "exclusive_process", "exclusive_thread"), "exclusive"),
}


def asked(environment: Mapping[str, str]) -> str | None:
    """Give the mode as the user typed it. The SPANK plugin comes before the comment, and that before a constraint."""
    comment = re.findall(r"(?<![\w-])gpumode\s*=\s*([\w-]*)", environment.get("SLURM_JOB_COMMENT", ""), re.I)
    constraints = environment.get("SLURM_JOB_CONSTRAINTS", "")
    # Of alternatives, the user has not chosen one.
    features = [] if "|" in constraints else re.findall(rf"(?<![\w!-]){FEATURE}(\w+)", constraints)
    return environment.get("SPANK_GPU_MODE") or [None, *features, *comment][-1]


def mode_of(text: str) -> str | None:
    return _SPELLINGS.get(text.strip().lower().replace("-", "_"))


def gpu_devices(report: str) -> list[str]:
    """List the devices that `slurmd -G` prints, as Slurm numbers them. A MIG instance has several files."""
    listed = re.findall(r"Gres Name=gpu .*?File=(\S+)", report)
    return [device for text in listed for device in ([text] if "nvidia-cap" in text else hostlist.expand(text))]


def job_minors(positions: str, report: str) -> list[int] | None:
    """Turn SLURM_JOB_GPUS, places in Slurm's list of devices, into minors. Give None if one is no whole GPU."""
    files = gpu_devices(report)
    places = [int(place) if place.isdigit() else len(files) for place in positions.split(",")]
    matches = [re.fullmatch(r"/dev/nvidia(\d+)", files[place]) if place < len(files) else None for place in places]
    return [int(match[1]) for match in matches if match] if all(matches) else None
