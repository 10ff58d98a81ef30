"""The registry on its host."""

from __future__ import annotations

import os
import pwd
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .._base import commands, files, state_file
from .._base.config_file import edit_text, write_binary
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import apt, site_packages
from .._system import systemd, units
from . import mirror
from . import registry_rules as rules

_PROGRAMS = ("docker-registry", "registry")
_ADDRESS = f"{rules.DIRECTORY}/address.json"
_DAYS, _RENEWAL_SECONDS = 3650, 30 * 86400


def ensure(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    name, port, storage = options["name"] or _own_name(), options["port"], options["storage"]
    rules.check_address(address := f"{name}:{port}")
    names = rules.alternative_names([name, "127.0.0.1", *options["other_names"]])
    images = rules.images(options["images"])
    if not os.path.isabs(storage) or port == options["push_port"]:
        raise GpufleetError("image_registry_storage must be a whole path, and the registry's two ports must differ.")
    servers = {"gpufleet-registry": port, "gpufleet-registry-push": options["push_port"]}
    for server, own_port in servers.items():
        if not systemd.Unit(f"{server}.service").state().active and _listens(own_port):
            raise GpufleetError(f"Something else listens on port {own_port}. Set image_registry_port and _push_port.")
    program = _install(run, options, has_images=bool(images))
    _add_user(run, storage)
    certificate = _certificate(run, rules.CERTIFICATE, rules.KEY, names, rules.USER)
    pusher = _certificate(run, rules.PUSH_CERTIFICATE, rules.PUSH_KEY, [], "root")
    edit_text(run, f"{rules.DIRECTORY}/pusher.crt", lambda _: pusher)
    edit_text(run, f"{rules.PUSH_DIRECTORY}/ca.crt", lambda _: certificate)
    edit_text(run, _ADDRESS, lambda _: state_file.dumps(1, {"address": address}))
    for server, own_port in servers.items():
        _serve(run, server, program, rules.server_config(storage, own_port, own_port != port), own_port)
    mirror.ensure(run, images, options, mirror.Target(f"127.0.0.1:{options['push_port']}", rules.PUSH_DIRECTORY))
    return {"address": address, "certificate": certificate}


def describe(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    if not (state := state_file.load(_ADDRESS, 1, {"address": str})):
        raise GpufleetError("This host has no registry yet. Run image_registry on it first.")
    return {**state, "certificate": files.read_text(rules.CERTIFICATE)}


def _own_name() -> str:
    return (socket.gethostname() if (full := socket.getfqdn()).startswith("localhost") else full).lower()


def _install(run: Run, options: Mapping[str, Any], has_images: bool) -> str:
    usual = "docker-registry" if commands.which("apt-get") else "docker-distribution"
    wanted = [name for name in ("openssl", *["skopeo"] * has_images) if not commands.which(name)]
    is_new = not any(map(commands.which, _PROGRAMS)) or apt.is_half_installed(options["package"] or usual)
    site_packages.ensure(run, wanted + [options["package"] or usual] * is_new, options["lock_timeout"], False)
    if is_new and not run.check_mode:
        units.take_down(run, "docker-registry.service")  # Debian's, which would take the port at the next boot
    return next(filter(None, map(commands.which, _PROGRAMS)), f"/usr/bin/{_PROGRAMS[0]}")


def _add_user(run: Run, storage: str) -> None:
    try:
        pwd.getpwnam(rules.USER)
    except KeyError:
        if run.act(f"add the user {rules.USER}"):
            commands.output(["useradd", "--system", "--no-create-home", "--shell=/sbin/nologin", rules.USER])
    if os.path.isdir(storage) and Path(storage).owner() == rules.USER:
        return
    if files.names_in(storage) not in ([], ["lost+found"]):
        raise GpufleetError(f"{storage} is in use, and is not {rules.USER}'s. Set image_registry_storage to another.")
    if run.act(f"give {storage} to {rules.USER}"):
        files.make_directory(storage)
        shutil.chown(storage, rules.USER)


def _certificate(run: Run, path: str, key: str, names: list[str], owner: str) -> str:
    """It signs itself and can sign nothing else, so a node that trusts it trusts these names alone."""
    shown = commands.run(["openssl", "x509", "-in", path, "-noout", "-text", "-checkend", str(_RENEWAL_SECONDS)])
    present = {name.replace(" Address", "") for name in re.findall(r"(?:DNS|IP Address):[^,\s]+", shown.stdout)}
    if shown.ok and present == set(names) and os.path.exists(key):
        return files.read_text(path)
    if run.check_mode:
        run.act(f"make the certificate {path}")
        return "a new certificate\n"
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
        request = ["-key", key, "-days", str(_DAYS), "-subj", f"/O=gpufleet {owner}", "-config", config.name]
        text = commands.output(["openssl", "req", "-new", "-x509", "-sha256", *request, "-extensions", "x"])
    write_binary(run, path, text.encode(), f"make the certificate {path}")
    return text


def _serve(run: Run, name: str, program: str, config: str, port: int) -> None:
    path, unit = f"{rules.DIRECTORY}/{name}.yml", systemd.Unit(f"{name}.service")
    edit_text(run, path, lambda _: config)
    edit_text(run, f"/etc/systemd/system/{unit.name}", lambda _: rules.unit(program, path))
    state, since, inputs = unit.state(), time.time(), (path, rules.CERTIFICATE, f"{rules.DIRECTORY}/pusher.crt")
    is_behind = any(one in run.written or files.changed_at(one) > state.started_at for one in inputs)
    if state.active and is_behind and run.act(f"restart {unit.name}"):
        unit.require("restart")
    units.bring_up(run, unit.name, start=True)
    if not run.check_mode and not commands.wait_until(partial(_listens, port), 20):
        raise GpufleetError(f"{unit.name} does not listen on port {port}. Its log:\n{unit.log(since)}")


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2):
        return True
    return False
