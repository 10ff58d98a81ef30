"""Each host's copy of the cluster's files. A file is named from the folder of slurm.conf, or else by its whole path."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .._base import files
from .._base.errors import GpufleetError
from . import daemons
from .cluster import spread_rules
from .cluster.spread_rules import Digest, Digests, Privacy
from .conf.document_text import Document
from .default_rules import HOOKS, SENT_HOOKS

if TYPE_CHECKING:  # many steps read these files, and few have a plan
    from .cluster.member_rules import Member
    from .cluster.plan_rules import Plan

USUAL = ("gres.conf", "cgroup.conf", *spread_rules.TOPOLOGY_FILES)


def config_path(member: Member) -> str:
    unit = daemons.CONTROLLER if member.is_controller else daemons.NODE
    return member.settings.config_path or daemons.config_path(unit)


def name_of(path: str, config: str) -> str:
    return "slurm.conf" if path == config else path.removeprefix(f"{os.path.dirname(config)}/")


def path_of(name: str, config: str) -> str:
    return config if name == "slurm.conf" else os.path.join(os.path.dirname(config), name)


def read(path: str) -> str | None:
    return files.read_text(path) if os.path.exists(path) else None


def privacy(path: str) -> Privacy | None:
    if not os.path.exists(path) or os.stat(path).st_mode & 0o004:
        return None
    return Privacy(os.stat(path).st_mode & 0o777, Path(path).owner(), Path(path).group())


def digest(text: str) -> Digest:
    meaning = " ".join(re.sub(r"(?<!\\)#.*", "", text).split())
    return Digest(*(hashlib.sha256(one.encode(errors="surrogateescape")).hexdigest()[:16] for one in (text, meaning)))


def stamp(name: str, config: str) -> list[int] | None:
    """Identify a file, or the folder of a missing one, so that two hosts can tell whether they see the same."""
    path = path_of(name, config)
    found = files.stamp(path) or files.stamp(os.path.dirname(path))
    return list(found) if found else None


def planned(name: str, plan: Plan, config: str, cluster: str = "") -> Document:
    return Document(path_of(name, config), lambda path: plan.texts.get(name_of(path, config)), cluster)


def survey(config: str, also: Iterable[str] = ()) -> dict[str, Digest]:
    """Give the digest of each of the cluster's files that this host has."""
    names = (*USUAL, *spread_rules.COMPANIONS, *HOOKS.values(), *SENT_HOOKS.values(), *also)
    paths = [config, *(path_of(name, config) for name in names)]
    with suppress(GpufleetError):  # a broken copy differs from the controller's, which is all that matters here
        main = Document(config, read)
        paths += [*main.texts, *filter(None, [main.get("PlugStackConfig")])]
        for name in ("gres.conf", "cgroup.conf", "topology.conf"):
            paths += Document(path_of(name, config), read, main.get("ClusterName")).texts
    return {name_of(path, config): digest(text) for path in dict.fromkeys(paths) if (text := read(path)) is not None}


def is_hook(name: str) -> bool:
    return name in HOOKS.values()


def share(plan: Plan, member: Member, have: Digests, wanted: Digests, *, keeps_copies: bool) -> spread_rules.Share:
    # No host can have a topology of its own.
    following = [*spread_rules.TOPOLOGY_FILES, *SENT_HOOKS.values()]
    companions = list(plan.companions)
    node = plan.nodes.get(member.name)
    if node and node.has_own_gres:  # the cluster's file now holds its records
        following.append("gres.conf")
    elif member.is_in_play and not node:  # it stops no run, but a slurmd that the inventory omits may read it
        companions.append("gres.conf")
    return spread_rules.share(
        have,
        wanted,
        plan.known,
        companions=companions,
        following=following,
        keeps_copies=keeps_copies,
        overwrites=member.settings.overwrite_node_files or member.is_controller,
    )
