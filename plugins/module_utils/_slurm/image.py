"""Sets Slurm up in an image, whose nodes have no names yet."""

from __future__ import annotations

import os
import re

from .._base import files
from .._base.config_file import edit_text, remove_text, write_binary
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import key_value
from .._system import units
from .._system.own_names import DEVICES_UNIT, TOOL
from .._system.platform import Platform
from . import copies, daemons, munge_key
from .cluster.member_rules import Member, Supplies
from .conf import gres_edit, gres_request_rules
from .default_rules import HOOKS
from .job_mode import hook_rules
from .settings import BootSettings, ClusterSettings, HostSettings

GRES_UNIT = "gpufleet-slurm-gres.service"
_GRES_TEXT = """\
# Written by gpufleet.
[Unit]
Description=Describe this node's GPUs to Slurm
ConditionPathExists=!{path}
After={devices}
Before=slurmd.service

[Service]
Type=oneshot
TimeoutStartSec=180
ExecStart={tool} slurm gres --path {path} --autodetect {method}

[Install]
WantedBy=multi-user.target
"""
_DROP_IN_PATH = "/etc/systemd/system/slurmd.service.d/gpufleet-stateless.conf"
_DROP_IN = """\
# Written by gpufleet. The controller or the key may be late, and Debian 12's unit insists on a local slurm.conf.
[Unit]
ConditionPathExists=
Wants=network-online.target munge.service
After=network-online.target remote-fs.target munge.service

[Service]
Restart=on-failure
RestartSec=10
"""
_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?"


def check(boot: BootSettings) -> None:
    munge_key.check(boot)
    if not re.fullmatch(rf"(?:{_SERVER}(?:,{_SERVER})*)?", boot.config_server, re.ASCII):
        raise GpufleetError(f"slurm_gpu_config_server is {boot.config_server!r}. Write it like head or head:6817.")


def ensure(
    run: Run,
    platform: Platform,
    member: Member,
    supplies: Supplies,
    *,
    cluster: ClusterSettings,
    boot: BootSettings,
    key: str,
) -> None:
    """Install Slurm's node daemon, and have each boot give it its files and its key."""
    from .installer import Installer  # late, since other features want only GRES_UNIT

    Installer(run, platform, member, supplies).ensure(None, wants_spank=cluster.spank)
    if platform.lists_needs:
        return
    config = copies.config_path(member)
    is_configless = bool(cluster.configless or boot.config_server or daemons.has_config_server())
    if is_configless:
        _make_configless(run, platform, config, boot.config_server, member.settings)
    else:
        _give_gres(run, config, member.settings)
    if is_configless or munge_key.is_fetched(boot):
        edit_text(run, _DROP_IN_PATH, lambda _: _DROP_IN)
    else:
        remove_text(run, _DROP_IN_PATH)
    munge_key.arrange(run, boot, key)
    _give_hooks(run, cluster)


def _make_configless(run: Run, platform: Platform, config: str, server: str, settings: HostSettings) -> None:
    units.take_down(run, GRES_UNIT)
    remove_text(run, f"/etc/systemd/system/{GRES_UNIT}")
    if settings.declares_gpus:
        run.warnings.append(
            "slurm_gpu_gpus has no effect on a configless image. Declare the nodes' GPUs in the files on Slurm's "
            "controller."
        )
    if os.path.exists(config):
        run.warnings.append(
            f"The image has {config}, which Slurm's commands read in place of the file from Slurm's controller. Remove "
            "it from the image."
        )
    if not server:
        if not daemons.has_config_server():
            run.warnings.append(
                "slurm_gpu_config_server is not set, so nodes will look for Slurm's controller in the DNS record "
                "_slurmctld._tcp. Set the variable unless you have that record."
            )
        return
    path = "/etc/default/slurmd" if platform.system.uses_apt else "/etc/sysconfig/slurmd"
    if daemons.flags(daemons.NODE).get("--conf-server") != server:
        edit_text(run, path, lambda text: _with_server(text, server))
    if not run.check_mode and daemons.flags(daemons.NODE).get("--conf-server") != server:
        raise GpufleetError(
            f"slurmd's unit does not heed SLURMD_OPTIONS in {path}. Add --conf-server={server} to the unit's command "
            "line."
        )


def _with_server(text: str, server: str) -> str:
    others = re.sub(r"--conf-server[= ]\s*\S+", "", key_value.parse(text).get("SLURMD_OPTIONS", "")).strip()
    value = re.sub(r'["\\]', r"\\\g<0>", f"{others} --conf-server={server}".strip())
    return key_value.with_value(text, "SLURMD_OPTIONS", f'"{value}"')


def _give_gres(run: Run, config: str, settings: HostSettings) -> None:
    path = copies.path_of("gres.conf", config)
    if settings.declares_gpus:
        nodes = {gres_request_rules.THIS_FILES_NODE: settings.gpus}
        gres_edit.edit(run, gres_edit.Request(path, nodes=nodes, autodetect=settings.autodetect))
        return
    text = _GRES_TEXT.format(path=path, devices=DEVICES_UNIT, tool=TOOL, method=settings.autodetect)
    edit_text(run, f"/etc/systemd/system/{GRES_UNIT}", lambda _: text)
    units.bring_up(run, GRES_UNIT, start=False)


def _give_hooks(run: Run, cluster: ClusterSettings) -> None:
    """Write the prolog and epilog. A node that rejoins by itself would be drained for lack of them."""
    for key, path in HOOKS.items():
        if files.read(path) != (script := hook_rules.script(key, cluster, None, finds_site=True).encode()):
            write_binary(run, path, script, f"write {path}", mode=0o755)
