"""What the controller keeps between runs."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from .._errors import GpufleetError
from .._formats.slurm_document import Document
from .._host import files, slurm_client, state_file
from .._rules import slurm_live, slurm_running
from . import slurm_copies, slurm_trial
from .run import Run

_PATH = f"{state_file.DIRECTORY}/slurm.json"
_FORMAT = 1
_FIELDS = {"digests": list, "unapplied": str, "in_service": list}
_OPTIONAL_FIELDS = {"joining": list, "missed": list, "change": str, "kept": dict, "loaded": dict}


@dataclass
class State:
    digests: list[str] = field(default_factory=list)  # they tell a host's old copy from one that the site has edited
    loaded: dict[str, str] = field(default_factory=dict)  # the hash and text of the slurm.conf last seen in effect
    # The rest lets a run finish one that died.
    unapplied: str = ""
    change: str = ""
    in_service: list[str] = field(default_factory=list)
    joining: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)  # in service until a change of which they got only a part
    kept: dict[str, Any] = field(default_factory=dict)

    def save(self, run: Run) -> None:
        if not run.check_mode:
            files.make_directory(state_file.DIRECTORY)
            files.replace(_PATH, state_file.dumps(_FORMAT, asdict(self)).encode())

    def end_change(self) -> None:
        self.unapplied, self.change, self.in_service, self.kept = "", "", [], {}

    def note_loaded(self, config: str) -> None:
        """If the file is in effect. A later run can then tell a newer edit from what was set with scontrol."""
        if slurm_client.settings(config).get("hash_val") != "Match":
            return
        main = Document(config, slurm_copies.read)
        with slurm_trial.scratch({"slurm.conf": f"{main.flattened()}# so that the hash differs\n"}) as copy:
            try:
                found = slurm_running.other_hash(slurm_client.settings(copy))
            except GpufleetError:  # the copy lacks a certificate, say
                found = None
        self.loaded = {"hash": found, "text": slurm_live.baseline(main)} if found else {}

    def loaded_document(self, running: slurm_running.Running, main: Document) -> Document | None:
        """slurm.conf as the controller has loaded it, where that is known."""
        if running.settings.get("hash_val") == "Match":
            return main
        if self.loaded and self.loaded["hash"] == slurm_running.other_hash(running.settings):
            return Document(main.path, lambda _: self.loaded["text"])
        return None


def load() -> State:
    return State(**(state_file.load(_PATH, _FORMAT, _FIELDS, _OPTIONAL_FIELDS) or {}))


def running(config: str) -> slurm_running.Running:
    if not slurm_client.is_up(config):
        return slurm_running.Running()
    return slurm_running.Running(
        is_up=True,
        jobs=slurm_client.job_constraints(config),
        settings=slurm_client.settings(config),
        nodes=slurm_client.nodes(config),
        partitions=slurm_client.partitions(config),
    )
