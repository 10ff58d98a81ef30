"""Configures the rootless Dockers of the users whom gpu_runtime names, and deals with those that it once did."""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable, Collection
from functools import partial

from ..._base import as_user, files, leftover_rules, leftovers, time_limit
from ..._base.data import same
from ..._base.errors import GpufleetError
from ..._base.run import Activation, Run
from ..._editors import json_text
from ..request_rules import RuntimeRequest
from ..settings import EngineSettings
from . import daemon_json
from .installation import RootlessDocker
from .leftovers import Pruner

_IN_A_HOME = "/.config/docker/daemon.json"
_HOME_SECONDS = 5  # it may be on a server that hangs


def configure(run: Run, settings: EngineSettings, request: RuntimeRequest, activation: Activation | None) -> None:
    for user in settings.rootless_users:
        _call_as(run, user, lambda own: daemon_json.edit_runtime(own, RootlessDocker(), request, activation))
    if not settings.engines or "docker" in settings.engines:
        _of_other_users(run, settings.rootless_users, activation)


def _of_other_users(run: Run, asked: Collection[str], activation: Activation | None) -> None:
    """Deal with the rootless Dockers of the users whom gpu_runtime_rootless_users no longer names."""
    paths = dict.fromkeys(entry["name"] for entry in leftovers.noted(run, "setting"))
    for path in (path for path in paths if path.endswith(_IN_A_HOME)):
        try:
            user = time_limit.call(partial(_owner, path.removesuffix(_IN_A_HOME)), _HOME_SECONDS)
            if user and user not in asked:
                _call_as(run, user, partial(_prune_all, path=path, activation=activation))
        except (GpufleetError, TimeoutError) as error:
            if run.prunes:
                run.pending.append(f"pruning {path}: {str(error) or 'its folder does not answer.'}")


def _owner(home: str) -> str:
    """Name the user whose home this is, if there still is one."""
    try:
        account = pwd.getpwuid(os.stat(home).st_uid)
    except (FileNotFoundError, KeyError):
        return ""
    return account.pw_name if os.path.realpath(account.pw_dir) == os.path.realpath(home) else ""


def _call_as(run: Run, user: str, work: Callable[[Run], object]) -> None:
    """Work as a user, who cannot read the record."""
    entries = leftovers.noted(run, "setting")

    def with_record(own: Run) -> None:
        own.prunes, own.noted = run.prunes, entries
        work(own)

    as_user.call(run, user, "/", with_record)


def _prune_all(run: Run, path: str, activation: Activation | None) -> None:
    present = json_text.parse(files.read_text(path, strict=True))
    entries = [entry for entry in leftovers.noted(run, "setting") if entry["name"] == path]
    has_leftovers = not same(leftover_rules.without_ours(entries, present), present)
    is_unsettled = any(entry.get("is_pruning") for entry in entries)
    if has_leftovers and not run.prunes:
        run.digest.leftovers.append(f"the nvidia runtime in {path}")
    elif has_leftovers or is_unsettled:
        docker = RootlessDocker(path)
        pruner = Pruner(run, docker, lambda config: (config, RuntimeRequest()))
        daemon_json.edit(run, docker, lambda config: (pruner.prune(config, config), pruner.file.unsettled), activation)
        pruner.file.settle()
