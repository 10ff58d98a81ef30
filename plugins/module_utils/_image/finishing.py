"""The last step of an image's build: what its nodes do at first boot, and the manifest."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._base import commands, files, state_file
from .._base.config_file import edit_text, editing, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._driver.api import package_rules
from .._editors import key_value
from .._packages import image_secrets
from .._packages.package_session import session
from .._system import node_tool, platform, systemd, units
from .._system.own_names import DEVICES_UNIT
from .._toolkit.api import cdi, cdi_units
from . import image_conditions, image_identity, image_manifest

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


def finish(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    here = platform.enter(options["platform"])
    if not here.is_image:
        raise GpufleetError(
            "This host is not an image, so nothing was changed. Use the connection gpufleet.core.chroot."
        )
    if not options["has_driver"]:
        remove_text(run, image_manifest.PATH)
        return {"manifest": None}
    manifest, is_preview = None, run.check_mode and options["has_changed"]  # of a tree without the roles' work
    with session(run, here) as packages:
        if not is_preview:
            image_manifest.align(run, packages)
            manifest = image_manifest.describe(packages, options["stated"])
            image_manifest.warn_of_bare_kernels(run, manifest)
        is_brights = bool(package_rules.brights(packages.installed))
    if not is_brights:  # whose module is compiled later in the boot
        _add_unit(run, _FIRST_BOOT_UNIT, _FIRST_BOOT + _FIRST_SPEC * options["cdi"])
    remove_text(run, _BOOTED)  # an image that was taken from a node has it
    if here.system.uses_apt and commands.which("sshd"):
        _add_unit(run, "gpufleet-ssh-host-keys.service", _HOST_KEYS)
    if not options["has_tool"]:
        node_tool.install(run, options["tool"])
    if is_preview:
        run.act("have the GPU units skip themselves on other hardware")
    else:
        image_conditions.ensure(run, here, [_FIRST_BOOT_UNIT])
    image_identity.ensure(run, here.settings.image_strip, options["keeps_munge_key"])
    if manifest is None:
        run.act(f"bring {image_manifest.PATH} up to date")
    else:
        with editing(run, image_manifest.PATH) as file:
            file.save(state_file.dumps(image_manifest.FORMAT, manifest))
    if (run.actions or options["has_changed"]) and _uses_selinux() and not os.path.exists("/.autorelabel"):
        edit_text(run, "/.autorelabel", lambda _: "\n")  # files made in a chroot have no labels
    return {"manifest": manifest}


def _add_unit(run: Run, name: str, text: str) -> None:
    if not systemd.Unit(name).state().enablement.startswith("masked"):
        edit_text(run, f"/etc/systemd/system/{name}", lambda _: text)
        units.bring_up(run, name, start=False)


def _uses_selinux() -> bool:
    return key_value.parse(files.read_text("/etc/selinux/config")).get("SELINUX", "disabled").lower() != "disabled"
