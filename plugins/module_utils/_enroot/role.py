"""Installs and configures Enroot on a node or in an image."""

from __future__ import annotations

from .._base import commands, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import apt, needs_rules
from .._packages.packages import epel
from .._system import gpu_rules, hardware
from .._system.platform import Platform
from . import config_text, hooks, installation, installer, logins_text, namespaces, registries, source_rules, storage
from .config import Config
from .installation import Installation
from .settings import EnrootSettings

_DEPENDENCIES = ["curl", "gawk", "jq", "parallel", "squashfs-tools", "zstd"]


def ensure(run: Run, platform: Platform, settings: EnrootSettings, certificate: str = "") -> None:
    """`certificate` is that of the cluster's registry, if the run knows it."""
    source_rules.check(settings)
    if not platform.lists_needs:  # which names the files to take the checksums of
        source_rules.check_checksums(settings)
    if settings.cache_days < 0:
        raise GpufleetError(f"enroot_cache_days is {settings.cache_days}. Give 0 or more.")
    values, logins = config_text.asked_values(settings.settings), logins_text.credentials(settings)
    present = None if apt.is_half_installed(*installer.PACKAGES) else installation.find()
    hooks.check(settings.hooks, present)
    is_other_version = present and settings.version not in ("", present.version)
    if platform.lists_needs:
        _list_needs(run, platform, settings, is_needed=not present or bool(is_other_version))
        return
    if logins:
        registries.group_id(settings.login_group)
    is_moved = bool(present and is_other_version and installer.change_version(run, platform, settings, present))
    enroot = present if present and not is_moved else installation.packaged(settings.version)
    if enroot.version and versions.parse(enroot.version) < source_rules.FIRST_WITH_DROP_INS:
        run.pending.append(
            f"configuring Enroot, since its version {enroot.version} does not read enroot.conf.d. Set a newer "
            "enroot_version."
        )
        return
    certificates = registries.certificates(certificate)
    config = Config(run, enroot.folder)
    place = storage.choose(run, platform, settings, config, is_new=not present)
    for key, source in config_text.user_paths(place).items() if place else ():
        config.want(key, source, f"enroot_storage for {key}" if settings.storage else "")
    if logins:
        registries.want_logins(config, enroot.folder)
    if certificates and "SSL_CERT_FILE" not in values:
        registries.want_trust(config, enroot.folder)
    config.want_values(values)

    def configure() -> None:
        storage.ensure(run, settings, place)
        config.save()

    if present:
        configure()
    # Before the package, or a run that is cut short would leave what looks like an Enroot with the site's own paths.
    elif not installer.install(run, platform, settings, configure):
        return
    _complete(run, platform, settings, enroot, is_previewed=run.check_mode and (is_moved or not present))
    registries.keep_logins(run, enroot.folder, logins, settings.login_group)
    registries.keep_trust(run, platform, config, enroot.folder, certificates)
    storage.name_risks(run, platform, config, place)


def _complete(run: Run, platform: Platform, settings: EnrootSettings, enroot: Installation, is_previewed: bool) -> None:
    hooks.enable(run, enroot, settings.hooks, is_previewed=is_previewed)
    hooks.for_fabric(run, enroot, is_wanted=platform.settings.fabric)
    if not is_previewed:  # the package brings its own profile
        namespaces.allow(run, platform, enroot)
    if not platform.is_image:
        namespaces.report_switches(run)
    is_coming = run.check_mode and platform.situation.progress.installs_toolkit
    if not (is_coming or commands.which("nvidia-container-cli")) and _has_gpus(platform):
        run.pending.append(
            "giving GPUs to Enroot's containers, since nvidia-container-cli is missing. Run the role "
            "nvidia_container_toolkit, or install libnvidia-container-tools."
        )


def _has_gpus(platform: Platform) -> bool:
    return bool(platform.settings.image_gpu if platform.is_image else gpu_rules.gpus(hardware.nvidia_devices()))


def _list_needs(run: Run, platform: Platform, settings: EnrootSettings, *, is_needed: bool) -> None:
    system, architecture = platform.system, platform.architecture
    names = source_rules.package_names(settings.flavour, settings.caps)
    urls = [file.url for file in source_rules.package_files(names, system.uses_apt, architecture, settings)]
    others = ["libcap2-bin", "bsdmainutils"] if system.uses_apt else ["libcap"]
    packages = [*urls, *_DEPENDENCIES, *others] if is_needed else []
    run.needs.append(needs_rules.of_role(system, architecture, epel(platform) if is_needed else [], packages))
