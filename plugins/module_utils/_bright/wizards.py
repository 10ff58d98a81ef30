"""Bright's set-up tools for Kubernetes and its registry. Each runs unattended only from a file that it has saved."""

from __future__ import annotations

import glob
import os
import shlex
import socket
import tempfile

from .._base import commands, files
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import site_packages
from .._registry.api import mirror, registry_rules
from .._registry.settings import RegistrySettings
from .._system.login_rules import Logins
from .cmsh import Cmsh, program
from .settings import BrightSettings

_KUBERNETES = "cm-kubernetes-setup"
_AUTHORITY = "/cm/local/apps/docker-registry/var/etc/{}-ca.crt"


def kubernetes(run: Run, cmsh: Cmsh, settings: BrightSettings) -> None:
    answers = f"the head node as master, the category {settings.category} as workers, and no plugin of NVIDIA's"
    argv = [_KUBERNETES, "--skip-docker"] if cmsh.is_before_9 else [_KUBERNETES]
    advice = f"Choose {answers}. It reboots the nodes. Then run kubernetes.yml."
    exists = cmsh.list(["kubernetes"], "name") or _set_up(run, argv, settings.kubernetes_config, advice)
    for user, role in settings.kubernetes_users.items():
        argv = [_KUBERNETES, "--add-user", user, "--role", role]
        if not exists:
            run.pending.append(
                f"adding {user} to Kubernetes, which is not set up yet. After the wizard, run again, or run "
                f"`{shlex.join(argv)}`."
            )
        elif not glob.glob(f"{glob.escape(os.path.expanduser(f'~{user}'))}/.kube/config*"):
            _call(run, argv)


def registry(run: Run, cmsh: Cmsh, settings: BrightSettings, mirrored: RegistrySettings, lock_timeout: int) -> None:
    images = registry_rules.images(mirrored.images)
    wizard = "cm-container-registry-setup" if cmsh.version >= (10,) else "cm-docker-registry-setup"
    roles = " ".join(cmsh.list(["device", "use master", "roles"], "name")).lower()
    advice = "An imageupdate then gives the nodes its certificate."
    exists = "registry" in roles or "harbor" in roles or _set_up(run, [wizard], settings.registry_config, advice)
    if images and not exists:
        run.pending.append(
            "pushing image_registry_images, since Bright has no registry yet. Run again after the wizard."
        )
    elif images:
        site_packages.ensure(run, [] if commands.which("skopeo") else ["skopeo"], lock_timeout)
        address = settings.registry_address or f"{socket.gethostname().partition('.')[0].lower()}.cm.cluster:5000"
        registry_rules.check_address(address)
        with tempfile.TemporaryDirectory(prefix="gpufleet-") as trusted:
            # Bright's own authority, and those that the head node's engines trust for that address.
            for number, path in enumerate([_AUTHORITY.format(address), *glob.glob(f"/etc/*/certs.d/{address}/*.crt")]):
                if certificate := files.read(path):
                    files.replace(f"{trusted}/{number}.crt", certificate)
            mirror.ensure(run, images, Logins(mirrored.ngc_api_key, mirrored.logins), mirror.Target(address, trusted))


def _set_up(run: Run, argv: list[str], saved: str, advice: str) -> bool:
    if not saved:
        run.pending.append(
            f"running the wizard `{shlex.join(argv)}`, which needs your answers. Run it on the head node. {advice}"
        )
    elif not os.path.isfile(saved):
        raise GpufleetError(f"{saved}: no such file on the head node. Have {argv[0]} save one there.")
    else:
        _call(run, [*argv, "-c", saved])
    return bool(saved)


def _call(run: Run, argv: list[str]) -> None:
    if run.act(f"run {shlex.join(argv)}"):
        commands.output([program(argv[0]) or argv[0], *argv[1:]], 7200)
