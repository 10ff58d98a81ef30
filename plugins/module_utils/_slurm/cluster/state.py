"""Stores what the controller keeps between runs."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from ..._base import files, state_file
from ..._base.errors import GpufleetError
from ..._base.run import Run
from .. import client, copies, running_rules, trial
from ..conf.document_text import Document
from . import live_rules
from .plan_rules import Activation, Kept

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
    kept: Kept = field(default_factory=Kept)

    @property
    def owed_activation(self) -> Activation:
        return Activation[self.unapplied.upper() or "NONE"]

    def owe(self, activation: Activation) -> None:
        self.unapplied = activation.name.lower() if activation else ""

    def save(self, run: Run) -> None:
        if not run.check_mode:
            files.make_directory(state_file.DIRECTORY)
            files.replace(_PATH, state_file.dumps(_FORMAT, asdict(self)).encode())

    def end_change(self) -> None:
        self.unapplied = self.change = ""
        self.in_service = []
        self.kept = {}

    def note_loaded(self, config: str) -> None:
        """Note slurm.conf if it is in effect, so that a later run can tell an edit from a change by scontrol."""
        if client.settings(config).get("hash_val") != "Match":
            return
        main = Document(config, copies.read)
        with trial.scratch({"slurm.conf": f"{main.flattened()}# so that the hash differs\n"}) as copy:
            try:
                found = running_rules.other_hash(client.settings(copy))
            except GpufleetError:  # the copy lacks a certificate, say
                found = None
        self.loaded = {"hash": found, "text": live_rules.baseline(main)} if found else {}

    def loaded_document(self, running: running_rules.Running, main: Document) -> Document | None:
        """Give slurm.conf as the controller has loaded it, where that is known."""
        if running.settings.get("hash_val") == "Match":
            return main
        if self.loaded and self.loaded["hash"] == running_rules.other_hash(running.settings):
            return Document(main.path, lambda _: self.loaded["text"])
        return None


def load() -> State:
    return State(**(state_file.load(_PATH, _FORMAT, _FIELDS, _OPTIONAL_FIELDS) or {}))


def running(config: str) -> running_rules.Running:
    if not client.is_up(config):
        return running_rules.Running()
    return running_rules.Running(
        is_up=True,
        jobs=client.job_constraints(config),
        settings=client.settings(config),
        nodes=client.nodes(config),
        partitions=client.partitions(config),
    )
