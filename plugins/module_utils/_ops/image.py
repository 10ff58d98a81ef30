"""The last step of an image's build: what its nodes do at first boot, and the manifest."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._errors import GpufleetError
from .._formats import key_value
from .._host import commands, engines, files, kernel, state_file, systemd
from .._rules import toolkit
from . import cdi, cdi_units, driver_boot, image_secrets, platform, units
from .config_file import edit_text, editing, remove_text
from .package_session import session
from .packages import Packages
from .run import Run

MANIFEST, MANIFEST_FORMAT = f"{state_file.DIRECTORY}/image.json", 1
_BOOTED = f"{state_file.DIRECTORY}/first-boot.done"
_FIRST_BOOT = f"""\
# Written by gpufleet. What the build could not do without the hardware. It runs at each boot until it has worked.
[Unit]
Description=Finish the GPU image on its hardware
ConditionPathExists=!{_BOOTED}
After={driver_boot.DEVICES_UNIT}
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
        remove_text(run, MANIFEST)
        return {"manifest": None}
    is_preview = run.check_mode and options["has_changed"]  # of a tree that lacks the earlier roles' work
    with session(run, here) as packages:
        manifest = None if is_preview else _manifest(packages)
    _add_unit(run, "gpufleet-first-boot.service", _FIRST_BOOT + _FIRST_SPEC * options["cdi"])
    remove_text(run, _BOOTED)  # an image that was taken from a node has it
    if here.system.uses_apt and commands.which("sshd"):
        _add_unit(run, "gpufleet-ssh-host-keys.service", _HOST_KEYS)
    if secrets := [path for path in image_secrets.present() if image_secrets.is_per_node(path)]:
        run.warnings.append(
            f"The image came with {', '.join(secrets)}, which all its nodes will share. They were left as they are."
        )
    if manifest is None:
        run.act(f"bring {MANIFEST} up to date")
    else:
        with editing(run, MANIFEST) as file:
            file.save(state_file.dumps(MANIFEST_FORMAT, manifest))
    if (run.actions or options["has_changed"]) and _uses_selinux() and not os.path.exists("/.autorelabel"):
        edit_text(run, "/.autorelabel", lambda _: "\n")  # files made in a chroot have no labels
    return {"manifest": manifest}


def _manifest(packages: Packages) -> dict[str, Any]:
    """Without a time, so that the same content gives the same manifest."""
    here, release = packages.platform, packages.platform.machine().kernel
    if not (module := kernel.nvidia_module(release)):
        raise GpufleetError(f"The image has no NVIDIA module for its kernel {release}. See the driver role's report.")
    return {
        "system": {name: here.os_release.get(name.upper()) for name in ("id", "version_id")},
        "architecture": here.architecture,
        "kernel": release,
        "gpu": here.settings["image_gpu"],
        "driver": {"version": module.version, "modules": module.modules},
        "toolkit": packages.installed.get(toolkit.PACKAGES[0]),
        "engines": {name: engine["version"] for name, engine in engines.installed().items()},
        "packages": dict(sorted(packages.installed.items())),
    }


def _add_unit(run: Run, name: str, text: str) -> None:
    if not systemd.Unit(name).state().enablement.startswith("masked"):
        edit_text(run, f"/etc/systemd/system/{name}", lambda _: text)
        units.bring_up(run, name, start=False)


def _uses_selinux() -> bool:
    return key_value.parse(files.read_text("/etc/selinux/config")).get("SELINUX", "disabled").lower() != "disabled"
