"""Makes a node, or an image, trust the registry."""

from __future__ import annotations

from .._base import files
from .._base.config_file import edit_text, editing
from .._base.data import lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from .._engines.api import containerd, cri_client, rancher
from .._system import systemd
from . import leftovers, registry_rules

_REASON = "the registry's certificate"


def ensure(run: Run, address: str, certificate: str, root: str = "/") -> None:
    certificate = certificate.lstrip("\ufeff").replace("\r\n", "\n").strip() + "\n"
    registry_rules.check_address(address)
    if "PRIVATE KEY" in certificate or not (run.check_mode or "BEGIN CERTIFICATE" in certificate):
        raise GpufleetError(
            "image_registry_certificate must be a certificate's text in PEM, and no key. Give the text of the "
            "registry's server.crt."
        )
    system_path = registry_rules.system_trust_path(address)
    for path in [*registry_rules.engine_trust_paths(address), system_path]:
        if root == "/":
            edit_text(run, path, lambda _: certificate)
        else:
            with editing(run, files.under(root, path), root=root) as file:
                file.save(certificate)
    if root == "/":
        leftovers.of_trust(run, address, certificate)
        if systemd.is_running():
            _tell_engines(run, address, certificate, system_path)


def _tell_engines(run: Run, address: str, certificate: str, system_path: str) -> None:
    def restart_reasons(unit: systemd.Unit) -> list[str]:
        # Go reads the system's certificates once.
        is_coming = run.check_mode and system_path in run.written
        return [_REASON] if is_coming or files.changed_at(system_path) > unit.state().started_at else []

    for distribution in rancher.installed():
        for unit in rancher.units_of(distribution):
            if unit.state().active and restart_reasons(unit):
                run.pending.append(
                    f"restarting {unit.name}, which takes {_REASON} at its next restart. Restart it when the node is "
                    "free."
                )
    if containerd.UNIT.state().active and (loaded := cri_client.loaded_config(containerd.STOCK_SOCKET)):
        if folder := (lookup(loaded, ("registry", "configPath")) or "").partition(":")[0]:
            edit_text(run, f"{folder}/{address}/gpufleet.crt", lambda _: certificate)
        if not folder or "hosts.toml" in files.names_in(f"{folder}/{address}"):
            containerd.restart_for(run, lambda: restart_reasons(containerd.UNIT))
