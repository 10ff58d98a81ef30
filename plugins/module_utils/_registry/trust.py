"""Making a node, or an image, trust the registry."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import files
from .._base.config_file import edit_text, editing
from .._base.data import lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from .._engines.api import containerd, cri_client, rancher
from .._system import systemd
from . import registry_rules as rules

_SOCKET = "/run/containerd/containerd.sock"
_REASON = "the registry's certificate"


def ensure(run: Run, options: Mapping[str, Any]) -> None:
    address, root = options["address"], options["root"]
    certificate = options["certificate"].lstrip("\ufeff").replace("\r\n", "\n").strip() + "\n"
    rules.check_address(address)
    if "PRIVATE KEY" in certificate or not (run.check_mode or "BEGIN CERTIFICATE" in certificate):
        raise GpufleetError("image_registry_certificate must be a certificate's text in PEM, and no key.")
    *_, shared = paths = [files.under(root, path) for path in rules.trust_paths(address)]
    for path in paths:
        if root == "/":
            edit_text(run, path, lambda _: certificate)
        else:
            with editing(run, path, root=root) as file:
                file.save(certificate)
    if root != "/" or not systemd.is_running():
        return

    def behind(unit: systemd.Unit) -> list[str]:
        """Go reads the system's certificates once."""
        is_coming = run.check_mode and shared in run.written
        return [_REASON] * (is_coming or files.changed_at(shared) > unit.state().started_at)

    for unit in (unit for name in rancher.installed() for unit in rancher.units_of(name)):
        if unit.state().active and behind(unit):
            run.pending.append(f"{unit.name} takes {_REASON} at its next restart.")
    if containerd.UNIT.state().active and (loaded := cri_client.loaded_config(_SOCKET)):
        if folder := (lookup(loaded, ("registry", "configPath")) or "").partition(":")[0]:
            edit_text(run, f"{folder}/{address}/gpufleet.crt", lambda _: certificate)
        if not folder or "hosts.toml" in files.names_in(f"{folder}/{address}"):
            containerd.restart_for(run, lambda: behind(containerd.UNIT))
