"""What Enroot needs to pull: the site's logins, and trust in the cluster's registry."""

from __future__ import annotations

import glob
import grp
import os
import stat
import tempfile

from .._base import commands, files, leftovers
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import site_packages
from .._registry.api import registry_rules
from .._system.platform import Platform
from . import config_text
from .config import Config
from .paths import CERTIFICATES, LOGINS


def group_id(name: str) -> int:
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        raise GpufleetError(f"This host has no group {name}. Create it, or change enroot_login_group.") from None


def want_logins(config: Config, folder: str) -> None:
    source = config_text.config_path_with_logins(f"{folder}/{LOGINS}")
    config.want("ENROOT_CONFIG_PATH", source, "the logins of enroot_logins and enroot_ngc_api_key")


def keep_logins(run: Run, folder: str, text: str, group: str) -> None:
    """Write the file with no diff, no backup and no text in the record."""
    path = f"{folder}/{LOGINS}/.credentials"
    if not text:
        if os.path.exists(path) and leftovers.should_prune(run, path) and run.act(f"remove {path}"):
            files.remove(path)
            leftovers.forget(run, {"kind": "file", "name": path})
        return
    gid = group_id(group)
    if files.read(path) == text.encode():
        status = os.stat(path)
        if (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (os.geteuid(), gid, 0o640):
            return

    def give_to_group(staged: str) -> None:
        os.chown(staged, os.geteuid(), gid)
        os.chmod(staged, 0o640)

    files.check_writable(path)
    if run.act(f"write {path}, for the group {group}"):
        run.remember({"kind": "file", "name": path})
        files.make_directory(os.path.dirname(path))
        with files.locked(os.path.dirname(path)):
            # Like no file, or the draft would have the old one's readers for a moment.
            files.replace(path, text.encode(), 0o600, give_to_group, like=f"{path}.none")


def certificates(coming: str) -> list[str]:
    """List those that image_registry has put here, with the one that it is about to."""
    present = map(files.read_text, glob.glob(registry_rules.system_trust_path("*")))
    texts = (text.lstrip("\ufeff").replace("\r\n", "\n").strip() for text in (*present, coming))
    return sorted({f"{text}\n" for text in texts if text})


def want_trust(config: Config, folder: str) -> None:
    if "SSL_CERT_FILE" not in config.sites:  # an older curl would then ignore that file
        value = config_text.quoted(f"{folder}/{CERTIFICATES}:/etc/ssl/certs")
        config.want("SSL_CERT_DIR", value)


def keep_trust(run: Run, platform: Platform, config: Config, folder: str, texts: list[str]) -> None:
    """Keep the certificates under their subjects' hashes, since curl reads no other file of a directory."""
    folder = f"{folder}/{CERTIFICATES}"
    if not texts and not os.path.isdir(folder):
        return
    if texts and (line := config.sites.get("SSL_CERT_FILE") or config.sites.get("SSL_CERT_DIR")):
        run.warnings.append(
            f"{line.place} decides whom Enroot trusts. To pull from the cluster's registry, add the certificates in "
            f"{folder} to the path that this line names."
        )
    present = {f"{folder}/{name}": files.read_text(f"{folder}/{name}") for name in files.names_in(folder)}
    if sorted(present.values()) == texts:
        return
    if texts and not commands.which("openssl"):
        site_packages.ensure(run, ["openssl"], platform.settings.package_lock_timeout, start_services=False)
    if run.check_mode and not (commands.which("openssl") and all("BEGIN CERTIFICATE" in text for text in texts)):
        run.act(f"put the registry's certificate into {folder}")
        return
    hashes = list(map(_subject_hash, texts))
    wanted = {f"{folder}/{one}.{hashes[:index].count(one)}": texts[index] for index, one in enumerate(hashes)}
    for path, text in wanted.items():
        edit_text(run, path, lambda _, text=text: text)  # type: ignore[misc]
    for path in sorted(present.keys() - wanted.keys()):
        remove_text(run, path)


def _subject_hash(certificate: str) -> str:
    if "PRIVATE KEY" in certificate or "BEGIN CERTIFICATE" not in certificate:
        raise GpufleetError(
            "image_registry_certificate must be a certificate's text in PEM, and no key. Give the text of the "
            "registry's server.crt."
        )
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(certificate)
        file.flush()
        return commands.output(["openssl", "x509", "-noout", "-subject_hash", "-in", file.name]).strip()
