"""Each host's copy of the cluster's files. A file is named from the folder of slurm.conf, or else by its whole path."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._base import files
from .._base.errors import GpufleetError
from . import daemons
from .cluster import spread_rules
from .cluster.plan_rules import Plan
from .conf.document_text import Document
from .default_rules import HOOKS, SENT_HOOKS

USUAL = ("gres.conf", "cgroup.conf", *spread_rules.TOPOLOGY_FILES)


def config_path(host: Mapping[str, Any]) -> str:
    return str(
        host["config_path"] or daemons.config_path(daemons.CONTROLLER if host["is_controller"] else daemons.NODE)
    )


def controllers_path(cluster: Mapping[str, Any]) -> str:
    return config_path({"config_path": cluster["config_path"], "is_controller": True})


def name_of(path: str, config: str) -> str:
    return "slurm.conf" if path == config else path.removeprefix(f"{os.path.dirname(config)}/")


def path_of(name: str, config: str) -> str:
    return config if name == "slurm.conf" else os.path.join(os.path.dirname(config), name)


def read(path: str) -> str | None:
    return files.read_text(path) if os.path.exists(path) else None


def privacy(path: str) -> list[Any] | None:
    """The mode, owner and group of a file that not all may read."""
    if not os.path.exists(path) or os.stat(path).st_mode & 0o004:
        return None
    return [os.stat(path).st_mode & 0o777, Path(path).owner(), Path(path).group()]


def digests(text: str) -> list[str]:
    """Of the text, and of what it says without its comments and spacing."""
    said = " ".join(re.sub(r"(?<!\\)#.*", "", text).split())
    return [hashlib.sha256(one.encode(errors="surrogateescape")).hexdigest()[:16] for one in (text, said)]


def stamp(name: str, config: str) -> list[int] | None:
    """The same on two hosts only if they see one file, or for a file that is not there yet, one folder."""
    path = path_of(name, config)
    found = files.stamp(path) or files.stamp(os.path.dirname(path))
    return list(found) if found else None


def planned(name: str, plan: Plan, config: str, cluster: str = "") -> Document:
    return Document(path_of(name, config), lambda path: plan.texts.get(name_of(path, config)), cluster)


def survey(config: str, also: Iterable[str] = ()) -> dict[str, list[str]]:
    names = (*USUAL, *spread_rules.COMPANIONS, *HOOKS.values(), *SENT_HOOKS.values(), *also)
    paths = [config, *(path_of(name, config) for name in names)]
    with suppress(GpufleetError):  # a broken copy differs from the controller's, which is all that matters here
        main = Document(config, read)
        paths += [*main.texts, *filter(None, [main.get("PlugStackConfig")])]
        for name in ("gres.conf", "cgroup.conf", "topology.conf"):
            paths += Document(path_of(name, config), read, main.get("ClusterName")).texts
    return {name_of(path, config): digests(text) for path in dict.fromkeys(paths) if (text := read(path)) is not None}


def is_hook(name: str) -> bool:
    return name in HOOKS.values()


def share(
    plan: Plan, host: Mapping[str, Any], have: spread_rules.Digests, wanted: spread_rules.Digests, keeps_copies: bool
) -> spread_rules.Share:
    following = [*spread_rules.TOPOLOGY_FILES, *SENT_HOOKS.values()]
    companions, node = list(plan.companions), plan.nodes.get(host["name"])
    if node and node["has_own_gres"]:  # the cluster's file now holds its records
        following.append("gres.conf")
    elif host["is_in_play"] and not node:  # it stops no run, but a slurmd that the inventory omits may read it
        companions.append("gres.conf")
    return spread_rules.share(
        have,
        wanted,
        plan.known,
        companions=companions,
        following=following,
        keeps_copies=keeps_copies,
        overwrites=host["overwrite_node_files"] or host["is_controller"],
    )
