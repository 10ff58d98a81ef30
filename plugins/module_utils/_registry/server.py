"""Runs the registry on its host: one server from which anyone pulls, and one to which the mirror pushes."""

from __future__ import annotations

import os
import pwd
import re
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from .._base import commands, files, state_file
from .._base.config_file import edit_text, write_binary
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import apt, site_packages
from .._system import systemd, units
from .._system.login_rules import Logins
from .._system.settings import SharedSettings
from . import mirror, registry_rules
from .registry_rules import Registry
from .settings import RegistrySettings

_PROGRAMS = ("docker-registry", "registry")
_ADDRESS = f"{registry_rules.DIRECTORY}/address.json"
_PULL_SERVER, _PUSH_SERVER = "gpufleet-registry", "gpufleet-registry-push"
_VALID_DAYS = 3650
_RENEWAL_SECONDS = 30 * 86400
_PREVIEWED_CERTIFICATE = "a new certificate\n"


def ensure(run: Run, shared: SharedSettings, settings: RegistrySettings) -> Registry:
    address, names = _address_and_names(settings.name, settings.port, settings.other_names)
    images = registry_rules.images(settings.images)
    if not os.path.isabs(settings.storage) or settings.port == settings.push_port:
        raise GpufleetError(
            "image_registry_storage must be a whole path, and image_registry_port and image_registry_push_port must "
            "differ."
        )
    ports = {_PULL_SERVER: settings.port, _PUSH_SERVER: settings.push_port}
    for server, port in ports.items():
        if not systemd.Unit(f"{server}.service").state().active and _listens(port):
            raise GpufleetError(
                f"Something else listens on port {port}. Set image_registry_port and image_registry_push_port to free "
                "ports."
            )
    program = _install(run, settings, shared.package_lock_timeout)
    _add_user(run, settings.storage)
    certificate = _certificate(run, registry_rules.CERTIFICATE, registry_rules.KEY, names, registry_rules.USER)
    pusher = _certificate(run, registry_rules.PUSH_CERTIFICATE, registry_rules.PUSH_KEY, [], "root")
    edit_text(run, registry_rules.TRUSTED_PUSHER, lambda _: pusher)
    edit_text(run, f"{registry_rules.PUSH_DIRECTORY}/ca.crt", lambda _: certificate)
    edit_text(run, _ADDRESS, lambda _: state_file.dumps(1, {"address": address}))
    for server, port in ports.items():
        _serve(
            run,
            server,
            program,
            registry_rules.server_config(settings.storage, port, may_push=server == _PUSH_SERVER),
            port,
        )
    target = mirror.Target(f"127.0.0.1:{settings.push_port}", registry_rules.PUSH_DIRECTORY)
    mirror.ensure(run, images, Logins(settings.ngc_api_key, settings.logins), target)
    if shared.wants_enroot:
        mirror.name_hidden_from_enroot(run, images, target)
    return Registry(address, certificate)


def describe() -> Registry:
    """Give the registry that this host serves now."""
    if not (state := state_file.load(_ADDRESS, 1, {"address": str})):
        raise GpufleetError("The registry's host has no registry yet. Run the role image_registry on that host first.")
    return Registry(state["address"], files.read_text(registry_rules.CERTIFICATE))


def preview(name: str, port: int, other_names: list[str]) -> Registry:
    """Give what `ensure` gives for these settings, also in check mode on a host that has no registry yet."""
    address, names = _address_and_names(name, port, other_names)
    is_current = _is_current(registry_rules.CERTIFICATE, registry_rules.KEY, names)
    return Registry(address, files.read_text(registry_rules.CERTIFICATE) if is_current else _PREVIEWED_CERTIFICATE)


def _address_and_names(name: str, port: int, other_names: list[str]) -> tuple[str, list[str]]:
    """Give the registry's address, and the names for its certificate."""
    if not name:
        full_name = socket.getfqdn()
        name = (socket.gethostname() if full_name.startswith("localhost") else full_name).lower()
    address = f"{name}:{port}"
    registry_rules.check_address(address)
    return address, registry_rules.alternative_names([name, "127.0.0.1", *other_names])


def _install(run: Run, settings: RegistrySettings, lock_timeout: int) -> str:
    """Install what is missing, and give the registry's program."""
    package = settings.package or ("docker-registry" if commands.which("apt-get") else "docker-distribution")
    tools = ["openssl", "skopeo"] if settings.images else ["openssl"]
    wanted = [tool for tool in tools if not commands.which(tool)]
    is_new = not any(map(commands.which, _PROGRAMS)) or apt.is_half_installed(package)
    if is_new:
        wanted.append(package)
    site_packages.ensure(run, wanted, lock_timeout, start_services=False)
    if is_new and not run.check_mode:
        units.take_down(run, "docker-registry.service")  # Debian's, which would take the port at the next boot
    return next(filter(None, map(commands.which, _PROGRAMS)), f"/usr/bin/{_PROGRAMS[0]}")


def _add_user(run: Run, storage: str) -> None:
    try:
        pwd.getpwnam(registry_rules.USER)
    except KeyError:
        if run.act(f"add the user {registry_rules.USER}"):
            commands.output(["useradd", "--system", "--no-create-home", "--shell=/sbin/nologin", registry_rules.USER])
    if os.path.isdir(storage) and Path(storage).owner() == registry_rules.USER:
        return
    if files.names_in(storage) not in ([], ["lost+found"]):
        raise GpufleetError(
            f"{storage} is in use, and is not {registry_rules.USER}'s. Set image_registry_storage to an empty or new "
            "directory."
        )
    if run.act(f"give {storage} to {registry_rules.USER}"):
        files.make_directory(storage)
        shutil.chown(storage, registry_rules.USER)


def _is_current(path: str, key: str, names: list[str]) -> bool:
    shown = commands.run(["openssl", "x509", "-in", path, "-noout", "-text", "-checkend", str(_RENEWAL_SECONDS)])
    present = {name.replace(" Address", "") for name in re.findall(r"(?:DNS|IP Address):[^,\s]+", shown.stdout)}
    return shown.ok and present == set(names) and os.path.exists(key)


def _certificate(run: Run, path: str, key: str, names: list[str], owner: str) -> str:
    """Keep or make a certificate. It can sign no other, so a node that trusts it trusts these names alone."""
    if _is_current(path, key, names):
        return files.read_text(path)
    if run.check_mode:
        run.act(f"make the certificate {path}")
        if not (os.path.exists(path) and os.path.exists(key)):
            return _PREVIEWED_CERTIFICATE
        # From this a node's preview tells which of the addresses that it trusts will be gone.
        listed = " ".join(name.partition(":")[2] for name in names)
        return f"a new certificate for {listed}\nwith the key of\n{files.read_text(path)}"
    if not os.path.exists(key):
        fresh = commands.output(["openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1"])
        files.make_directory(os.path.dirname(key))
        files.remove(path)
        files.replace(key, fresh.encode(), mode=0o600)
    shutil.chown(key, owner)
    uses = f"serverAuth\nsubjectAltName={','.join(names)}" if names else "clientAuth"
    with tempfile.NamedTemporaryFile("w") as config:  # OpenSSL 1.0 has no flag for extensions
        config.write(f"[req]\ndistinguished_name=n\n[n]\n[x]\nbasicConstraints=CA:FALSE\nextendedKeyUsage={uses}\n")
        config.flush()
        request = ["-key", key, "-days", str(_VALID_DAYS), "-subj", f"/O=gpufleet {owner}", "-config", config.name]
        text = commands.output(["openssl", "req", "-new", "-x509", "-sha256", *request, "-extensions", "x"])
    write_binary(run, path, text.encode(), f"make the certificate {path}")
    return text


def _serve(run: Run, name: str, program: str, config: str, port: int) -> None:
    path = f"{registry_rules.DIRECTORY}/{name}.yml"
    unit = systemd.Unit(f"{name}.service")
    edit_text(run, path, lambda _: config)
    edit_text(run, f"/etc/systemd/system/{unit.name}", lambda _: registry_rules.unit(program, path))
    state = unit.state()
    since = time.time()
    inputs = (path, registry_rules.CERTIFICATE, registry_rules.TRUSTED_PUSHER)
    is_behind = any(one in run.written or files.changed_at(one) > state.started_at for one in inputs)
    if state.active and is_behind and run.act(f"restart {unit.name}", interrupts=True):
        unit.require("restart")
    units.bring_up(run, unit.name, start=True)
    if not run.check_mode and not commands.wait_until(partial(_listens, port), 20):
        raise GpufleetError(f"{unit.name} does not listen on port {port}. Its log:\n{unit.log(since)}")


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2):
        return True
    return False
