"""User namespaces for Enroot alone. No switch of the whole host is ever moved."""

from __future__ import annotations

import os
import re
import tempfile

from .._apptainer.api import apparmor_text
from .._base import commands, files, versions
from .._base.config_file import edit_text, remove_text
from .._base.run import Run
from .._system import sysfs
from .._system.platform import Platform
from .installation import Installation
from .paths import PROFILE, PROFILES

_POLICY = """\
# Written by gpufleet. Ubuntu lets only programs with such a profile use user namespaces.
abi <abi/4.0>,
include <tunables/global>

profile gpufleet-enroot "{0}" flags=(unconfined) {{
  userns,
}}
"""
_NOT_LOADED = re.compile(r"^\.|~$|\.(?:dpkg-\w+|rpmnew|rpmsave|orig|rej)$")
_SWITCHES = {"user.max_user_namespaces": 2, "user.max_mnt_namespaces": 2, "kernel.unprivileged_userns_clone": 1}


def _sysctl(name: str) -> str:
    return files.peek(sysfs.at(f"/proc/sys/{name.replace('.', '/')}"))


def report_switches(run: Run) -> None:
    for name, least in _SWITCHES.items():
        if (value := _sysctl(name)).isdigit() and int(value) < least:
            run.pending.append(
                f"letting users start containers, since the sysctl {name} is {value}, which forbids their namespaces. "
                "The role takes that value for your policy. To use Enroot here, raise the value in /etc/sysctl.d."
            )


def allow(run: Run, platform: Platform, enroot: Installation) -> None:
    """Give a build from source, or an old package, the AppArmor profile that Enroot's packages now bring."""
    is_ubuntu_since_24 = platform.system.family == "ubuntu" and versions.parse(platform.system.release) >= (24,)
    is_restricted = platform.is_image or _sysctl("kernel.apparmor_restrict_unprivileged_userns") != "0"
    if not (is_ubuntu_since_24 and is_restricted and os.path.isdir(PROFILES)):
        return
    program, path = f"{enroot.program}-nsenter", f"{PROFILES}/{PROFILE}"
    text = _POLICY.format(program)
    loaded = "" if platform.is_image else files.peek(sysfs.at("/sys/kernel/security/apparmor/profiles"))
    names = [name for name in files.names_in(PROFILES) if not _NOT_LOADED.search(name)]
    attached = [name for name in names if apparmor_text.attaches(files.peek(f"{PROFILES}/{name}"), program)]
    disabled = [name for name in attached if name in files.names_in(f"{PROFILES}/disable")]
    if set(attached) - {PROFILE, *disabled}:  # with two, the kernel attaches neither
        if PROFILE in loaded and run.act("unload gpufleet's AppArmor profile for Enroot"):
            with tempfile.NamedTemporaryFile("w") as policy:  # its file may be gone already
                policy.write(text)
                policy.flush()
                commands.output(["apparmor_parser", "--remove", policy.name])
        remove_text(run, path)
    elif disabled:
        run.pending.append(
            f"letting users start containers, since {PROFILES}/disable/{disabled[0]} turns off the AppArmor profile "
            "that lets Enroot make namespaces. The role takes that link for your policy. To use Enroot here, delete "
            "that link, and reload apparmor."
        )
    else:
        is_new = edit_text(run, path, lambda _: text)
        if loaded and (is_new or PROFILE not in loaded) and run.act("load that AppArmor profile"):
            commands.output(["apparmor_parser", "--replace", path])
