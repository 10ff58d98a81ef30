"""What this run has learnt of each host, so that no role reads another's variables.

Each task has a process of its own, so the notes are files, in the folder that Ansible removes when the run ends.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible import constants

from ..module_utils._base import shapes
from ..module_utils._system.situation import Progress


@dataclass
class HostNotes:
    python: str = ""  # empty where it has none, or has not been looked at
    host_name: str = ""  # empty until it has been looked at
    is_supported: bool = False  # its system is one that the roles serve, and it has a Python
    family: str = ""  # of its distribution, once that is known to be supported
    is_image: bool = False
    has_gpu_config: bool = False
    skip: str = ""  # why the roles for GPUs leave it alone
    is_taken: bool = False  # by an upgrade or a removal
    progress: Progress = field(default_factory=Progress)
    standings: dict[str, dict[str, Any]] = field(default_factory=dict)  # of "driver" and "toolkit", for the agreement
    agreed: dict[str, str] | None = None  # their versions, once the host has had to choose
    present: dict[str, str] | None = None  # their versions, once it has answered lock.yml
    needs: list[dict[str, Any]] = field(default_factory=list)  # for needs.yml
    verdict: dict[str, Any] | None = None  # the doctor's, from the end of the node's own step
    slurm_description: dict[str, Any] | None = None  # from there too


def load(host: str, in_image: bool = False) -> HostNotes:
    """Read a host's notes. Under Bright one name is the head node and an image, which `in_image` chooses."""
    file = _host_path(host, in_image)
    notes: HostNotes = shapes.load(HostNotes, json.loads(file.read_bytes())) if file.exists() else HostNotes()
    return notes


def save(host: str, in_image: bool, notes: HostNotes) -> None:
    store(_host_path(host, in_image), shapes.as_data(notes))


def store(file: Path, data: object) -> None:
    """Write JSON in one step, since other tasks may be reading the file."""
    draft = path(f"draft-{os.getpid()}")
    draft.write_text(json.dumps(data), encoding="ascii")
    draft.replace(file)


def mark(event: str) -> bool:
    """Note something that holds for the whole run, and say whether it is new."""
    try:
        path(f"event-{event}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def is_marked(event: str) -> bool:
    return path(f"event-{event}").exists()


def _host_path(host: str, in_image: bool) -> Path:
    return path(f"{'image' if in_image else 'host'}-{host}")


def path(name: str) -> Path:
    """Give the place of a file that lasts as long as the run."""
    folder = Path(constants.DEFAULT_LOCAL_TMP, "gpufleet-notes")
    folder.mkdir(exist_ok=True)
    return folder / quote(name, safe="")
