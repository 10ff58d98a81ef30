"""Gives one host the cluster's files and key, or its earlier files back."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ..._base import commands, files, state_file
from ..._base.config_file import edit_text, remove_text, write_binary
from ..._base.errors import GpufleetError
from ..._base.run import Run
from ..._editors import key_value
from .. import copies, daemons, keys
from ..conf import edited_files
from ..default_rules import SENT_HOOKS
from .member_rules import Member
from .plan_rules import Findings, Plan
from .spread_rules import Digests, Privacy

EARLIER = f"{state_file.DIRECTORY}/slurm-earlier.json"  # the files that the last change replaced
_FIRST_UNIT_WITHOUT_LOCAL_FILE = (23, 11)  # Debian's earlier one does not start unless slurm.conf is there
_NFS_SECONDS = 70  # a client may show an old file for a minute


class Delivery:
    """What this host gets of the plan. One outside the play gets the files alone, and only if it has Slurm's."""

    def __init__(self, plan: Plan, member: Member) -> None:
        self.plan, self.member = plan, member
        self.node = plan.nodes.get(member.name) if member.is_in_play else None
        self.config = copies.config_path(member)
        self.have = copies.survey(self.config, plan.texts)
        has_server = daemons.has_config_server()
        self.is_bare = "slurm.conf" not in self.have and not daemons.runs_as_node() and not has_server
        self.joins_configless = bool(
            self.is_bare
            and plan.config_server
            and not member.is_controller
            and self.node
            and self.node.release >= _FIRST_UNIT_WITHOUT_LOCAL_FILE
        )
        has_copies = "slurm.conf" in self.have and not has_server
        keeps_copies = member.is_controller or has_copies or (self.is_bare and not self.joins_configless)
        is_left_alone = self.is_bare and not member.is_in_play and not member.is_controller
        wanted = {} if is_left_alone else {name: copies.digest(text) for name, text in plan.texts.items()}
        self.share = copies.share(plan, member, self.have, wanted, keeps_copies=keeps_copies)
        going = [name for name in plan.deleted if name in self.have and self.have[name].meaning in plan.known]
        follows = keeps_copies and "slurm.conf" not in self.share.foreign  # its own may still need them
        self.changing = [*self.share.written, *(going if follows else ())]

    def check_writable(self) -> list[str]:
        """Refuse files that cannot be written, but list those that are the controller's own, as over NFS."""
        shared = []
        for name in self.changing:
            try:
                files.check_replaceable(copies.path_of(name, self.config), len(self.plan.texts.get(name, "")))
            except GpufleetError:
                stamp = copies.stamp(name, self.config)
                if self.member.is_controller or not stamp or stamp != self.plan.stamps[name]:
                    raise
                shared.append(name)
        if self.changing:
            files.check_replaceable(EARLIER, 0)
        if self.joins_configless:
            files.check_replaceable(_options_file(), 0)
        if self.member.is_in_play and not self.member.is_controller and keys.is_lacking(self.plan.key, self.config):
            files.check_replaceable(keys.path_of(self.plan.key.kind, self.config), 0)
        return shared


def write(run: Run, plan: Plan, member: Member, found: Findings, key: str = "") -> None:
    # Left running, it would find the controller by itself, and could be given a job before it is drained.
    if member.name in plan.nodes and daemons.is_unconfigured() and run.act("stop slurmd, which has no files yet"):
        daemons.NODE.require("stop")
    delivery = Delivery(plan, member)
    if delivery.joins_configless:
        _use_config_server(run, plan.config_server)
    if not member.is_controller:
        _await_shared(run, plan, delivery.config, found.shared)
        names = [name for name in delivery.changing if name not in found.shared]
        if delivery.share.foreign:
            run.pending.append(
                f"updating {', '.join(delivery.share.foreign)}. This host's copy differs from the one on Slurm's "
                "controller, and was left alone. Run again with this host in --limit."
            )
        run.backup = any(_is_hosts_own(plan, name, delivery.have) for name in names if name in plan.texts)
        for name in names:
            privacy = plan.private[name]
            if privacy and name not in delivery.have and not run.check_mode:
                _create_privately(copies.path_of(name, delivery.config), privacy)
        save(run, plan, names, delivery.config)
    if member.is_in_play:
        keys.take(run, plan.key, key, delivery.config, is_controller=member.is_controller)


def save(run: Run, plan: Plan, names: Collection[str], config: str) -> None:
    texts = {copies.path_of(name, config): plan.texts[name] for name in names if name not in plan.deleted}
    deleted = [copies.path_of(name, config) for name in names if name in plan.deleted]
    scripts = [copies.path_of(n, config) for n in names if copies.is_hook(n) or n in SENT_HOOKS.values()]
    others = {path: text for path, text in texts.items() if path not in scripts}
    if not run.check_mode:
        keep_earlier(plan.change, {**others, **dict.fromkeys(deleted)})
    for path in scripts:  # first, since slurm.conf names them
        if files.read(path) != (content := texts[path].encode(errors="surrogateescape")):
            write_binary(run, path, content, f"write {path}", mode=0o755)
    with edited_files.opened(run) as group:
        group.save(others)
    for path in deleted:  # last, since the earlier slurm.conf needs them
        remove_text(run, path)


def restore(run: Run, plan: Plan, member: Member, found: Findings) -> None:
    put_back(run, plan.change)


def put_back(run: Run, change: str) -> None:
    """Restore the files that `change` has replaced. One that has been edited since stays."""
    for path, (earlier, written) in _load_earlier(change).items():
        if copies.read(path) == written:
            with edited_files.opened(run) as group:
                if earlier is None:
                    group.remove(path)
                else:
                    group.save({path: earlier})
                    if written is None and os.path.basename(path) in SENT_HOOKS.values():
                        os.chmod(path, 0o755)


def _load_earlier(change: str) -> dict[str, Any]:
    stored = state_file.load(EARLIER, 1, {"change": str, "files": dict})
    if stored and not all(isinstance(pair, list) and len(pair) == 2 for pair in stored["files"].values()):
        raise state_file.damaged(EARLIER, 1)
    return dict(stored["files"]) if stored and stored["change"] == change else {}


def keep_earlier(change: str, texts: Mapping[str, str | None]) -> None:
    """Store the files that are about to change, since the run that has to go back may be a later one."""
    present = {path: copies.read(path) for path in texts}
    if not (changing := [path for path in texts if present[path] != texts[path]]):
        return
    kept = _load_earlier(change)
    for path in changing:
        is_ours = path in kept and kept[path][1] == present[path]
        kept[path] = [kept[path][0] if is_ours else present[path], texts[path]]
    files.make_directory(state_file.DIRECTORY)
    files.replace(EARLIER, state_file.dumps(1, {"change": change, "files": kept}).encode(), mode=0o600)


def _await_shared(run: Run, plan: Plan, config: str, names: Collection[str]) -> None:
    def have_come() -> bool:
        return all(copies.read(copies.path_of(name, config)) == plan.texts.get(name) for name in names)

    if not run.check_mode and not commands.wait_until(have_come, _NFS_SECONDS, 1):
        raise GpufleetError(
            f"This host's {', '.join(names)} is read-only, and still differs from the copy on Slurm's controller. "
            "Check the mount, or update the file yourself."
        )


def _is_hosts_own(plan: Plan, name: str, have: Digests) -> bool:
    """Say whether the host's copy differs from the controller's, if only in its comments."""
    if name not in have or copies.is_hook(name):
        return False
    return have[name].text not in [copies.digest(text or "").text for text in (plan.texts[name], plan.before[name])]


def _create_privately(path: str, privacy: Privacy) -> None:
    files.make_directory(os.path.dirname(path))
    files.replace(path, b"", privacy.mode)
    with suppress(LookupError):  # it stays root's
        shutil.chown(path, privacy.owner, privacy.group)


def _options_file() -> str:
    return f"/etc/{'sysconfig' if os.path.isdir('/etc/yum.repos.d') else 'default'}/slurmd"


def _use_config_server(run: Run, server: str) -> None:
    def change(text: str) -> str:
        options = f"{key_value.parse(text).get('SLURMD_OPTIONS', '')} --conf-server={server}".strip()
        return key_value.with_value(text, "SLURMD_OPTIONS", f'"{options}"')

    edit_text(run, _options_file(), change)
