"""The last step of an image's build: what its nodes do at first boot, and the manifest."""

from __future__ import annotations

import os
from typing import Any

from .._base import commands, files, state_file
from .._base.config_file import edit_text, editing, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import package_rules
from .._editors import key_value
from .._packages import image_secrets
from .._packages.package_session import session
from .._system import node_tool, systemd, units
from .._system.own_names import DEVICES_UNIT
from .._system.platform import Platform
from .._toolkit.api import cdi, cdi_units
from . import identity, manifest, unit_conditions

_LEAVE_THE_PACKAGES = {"gpu_config", "image_registry"}  # roles whose changes do not outdate what is described
_FIRST_BOOT_UNIT = "gpufleet-first-boot.service"
_BOOTED = f"{state_file.DIRECTORY}/first-boot.done"
_FIRST_BOOT = f"""\
# Written by gpufleet. What the build could not do without the hardware. It runs at each boot until it has worked.
[Unit]
Description=Finish the GPU image on its hardware
ConditionPathExists=!{_BOOTED}
After={DEVICES_UNIT}
Before=docker.service containerd.service crio.service podman-restart.service

[Install]
WantedBy=multi-user.target

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=300
ExecStartPost=touch {_BOOTED}
ExecStart=nvidia-smi -L
"""
_FIRST_SPEC = f"""\
Environment=NVIDIA_CTK_CDI_OUTPUT_FILE_PATH={cdi_units.SPEC_PATH}
EnvironmentFile=-{cdi.ENV_PATH}
ExecStart=nvidia-ctk cdi generate --output=${{NVIDIA_CTK_CDI_OUTPUT_FILE_PATH}}
"""
_HOST_KEYS = f"""\
# Written by gpufleet. Debian and Ubuntu make these keys only when sshd is installed, and an image must not hold any.
[Unit]
Description=Create this node's SSH host keys
ConditionPathExistsGlob=!{image_secrets.SSH_HOST_KEYS}_key
After=cloud-init.service cloud-init-network.service
Before=ssh.service

[Service]
Type=oneshot
ExecStart=ssh-keygen -A

[Install]
WantedBy=multi-user.target ssh.service
"""


def finish(
    run: Run,
    platform: Platform,
    stated: dict[str, Any],
    *,
    has_driver: bool,
    makes_cdi_spec: bool,
    keeps_munge_key: bool,
) -> dict[str, Any]:
    """Finish the image. `stated` are the variables for the manifest."""
    if not platform.is_image:
        raise GpufleetError(
            "This host is not an image, so nothing was changed. Use the connection gpufleet.core.chroot."
        )
    if not has_driver:
        remove_text(run, manifest.PATH)
        return {"manifest": None}
    has_changed = bool(platform.situation.progress.changed - _LEAVE_THE_PACKAGES)
    lacks_previewed_work = run.check_mode and has_changed
    described = None
    with session(run, platform) as packages:
        if not lacks_previewed_work:
            manifest.align(run, packages)
            described = manifest.describe(packages, stated)
            manifest.warn_of_bare_kernels(run, described)
        has_brights_driver = bool(package_rules.bright_package(packages.installed))
    if not has_brights_driver:  # whose module is compiled later in the boot
        _add_unit(run, _FIRST_BOOT_UNIT, _FIRST_BOOT + _FIRST_SPEC if makes_cdi_spec else _FIRST_BOOT)
    remove_text(run, _BOOTED)  # an image that was taken from a node has it
    if platform.system.uses_apt and commands.which("sshd"):
        _add_unit(run, "gpufleet-ssh-host-keys.service", _HOST_KEYS)
    if not (platform.settings.health or platform.settings.image_slurm):  # whose roles have installed it
        node_tool.install(run, platform.situation.progress)
    if lacks_previewed_work:
        run.act("have the GPU units skip themselves on other hardware")
    else:
        unit_conditions.ensure(run, platform, _FIRST_BOOT_UNIT)
    identity.ensure(run, strips=platform.settings.image_strip, keeps_munge_key=keeps_munge_key)
    if described is None:
        run.act(f"bring {manifest.PATH} up to date")
    else:
        with editing(run, manifest.PATH) as file:
            file.save(state_file.dumps(1, described))
    if (run.actions or has_changed) and _uses_selinux() and not os.path.exists("/.autorelabel"):
        edit_text(run, "/.autorelabel", lambda _: "\n")  # files made in a chroot have no labels
    return {"manifest": described}


def _add_unit(run: Run, name: str, text: str) -> None:
    if not systemd.Unit(name).state().enablement.startswith("masked"):
        edit_text(run, f"/etc/systemd/system/{name}", lambda _: text)
        units.bring_up(run, name, start=False)


def _uses_selinux() -> bool:
    return key_value.parse(files.read_text("/etc/selinux/config")).get("SELINUX", "disabled").lower() != "disabled"
