"""The plan of one change to a cluster, which the controller makes and every host carries out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass
class Plan:
    """Files go by the names that `slurm_copies` gives them."""

    change: str  # the same for every run that works on this change
    has_work: bool
    is_new: bool
    is_up: bool  # a controller answers
    needs_idle: bool
    activation: str  # restart, reconfigure, or empty
    concerns_all: bool  # the hosts outside the play too
    texts: dict[str, str]
    before: dict[str, str | None]
    companions: list[str]
    known: list[str]  # the digest of all that the controller's files have ever said
    private: dict[str, list[Any] | None]  # the mode, owner and group of a file that not all may read
    stamps: dict[str, list[int] | None]  # by which a host tells that it sees the controller's own file
    key: dict[str, str]
    hands_out_key: bool
    kept: dict[str, Any]  # see slurm_live
    drops_epilog: bool
    controller: str  # its address
    config_server: str
    nodes: dict[str, dict[str, Any]]  # by inventory name

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Plan:
        return cls(**options["plan"])
