"""Installs and configures Apptainer on a node or in an image, and pulls the shared images."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile

from .._base import commands, download, files, versions
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import key_value
from .._packages import apt, needs_rules
from .._packages.package_session import session
from .._packages.packages import Packages, epel
from .._system import login_rules
from .._system.platform import Platform
from . import apparmor_text, apptainer_rules, nccl_mount, programs
from .settings import ApptainerSettings

_PROFILE = "/etc/profile.d/gpufleet-apptainer.sh"
_TMPFILES = "/etc/tmpfiles.d/gpufleet-apptainer.conf"
_APPARMOR = "/etc/apparmor.d/gpufleet-apptainer"
_LINK = "/usr/local/bin/singularity"
_NOT_LOADED = re.compile(r"^\.|~$|\.(?:dpkg-\w+|rpmnew|rpmsave|orig|rej)$")
_RESTRICTION = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_MAX_PACKAGE_BYTES = 1 << 30
_PULL_SECONDS = 7200


def ensure(
    run: Run, platform: Platform, settings: ApptainerSettings, mounts_nccl_conf: bool = False
) -> dict[str, bool] | None:
    """`mounts_nccl_conf` is gpu_fabric's wish, which that role could not meet before the program was there."""
    system, architecture = platform.system, platform.architecture
    images = apptainer_rules.images(settings.images)
    is_installed = bool(programs.find()) and not apt.is_half_installed(settings.flavour)
    url = "" if is_installed else apptainer_rules.package_url(system, architecture, settings)
    if platform.lists_needs:
        repositories = [] if is_installed else epel(platform)
        names = [] if is_installed else [url or settings.flavour]
        run.needs.append(needs_rules.of_role(system, architecture, repositories, names, [one.source for one in images]))
        return None
    prefix = programs.family(programs.find() or settings.flavour).upper()
    profile = apptainer_rules.profile(settings.scratch, prefix) if settings.scratch else ""
    if not is_installed:
        with session(run, platform) as packages:
            if not _install(packages, url, settings):
                return None
    elif settings.version:
        _report_other_version(run, settings.version)
    program = programs.find()
    if program and not programs.which("singularity") and run.act(f"link {_LINK}"):
        run.remember({"kind": "file", "name": _LINK})
        os.symlink(program, _LINK)
    _set_scratch(run, settings.scratch, profile)
    if program:
        _allow_user_namespaces(run, program, platform)
    if mounts_nccl_conf and not is_installed:
        nccl_mount.add_to_new(run)
    for image in images:
        if os.path.exists(image.path) and files.peek(f"{image.path}.source") not in ("", image.source):
            run.pending.append(
                f"pulling {image.source}, since {image.path} is from another source, and jobs may be using it. Remove "
                "that file, or name a new path in apptainer_images."
            )
    return {"lacks_images": not platform.is_image and not all(os.path.exists(image.path) for image in images)}


def pull(run: Run, platform: Platform, settings: ApptainerSettings) -> None:
    """Pull the images that are missing. Entering `platform` has set the proxy."""
    logins = login_rules.Logins(settings.ngc_api_key, settings.logins)
    for image in apptainer_rules.images(settings.images):
        login = login_rules.for_registry(image.registry, logins, "apptainer")
        if not os.path.exists(image.path) and run.act(f"pull {image.source} to {image.path}"):
            _pull(image, login, settings.scratch or "/var/tmp")


def _pull(image: apptainer_rules.Image, login: tuple[str, str] | None, scratch: str) -> None:
    program = str(programs.find())
    folder, name = os.path.split(image.path)
    draft = f"{folder}/.{name}.gpufleet-new"
    flags = ["--force", "--no-https"] if image.no_https else ["--force"]
    files.make_directory(folder)
    with files.locked(folder), tempfile.TemporaryDirectory(dir=scratch) as work:
        variables = {"TMPDIR": work, "CACHEDIR": work}
        if login:
            variables["DOCKER_USERNAME"], variables["DOCKER_PASSWORD"] = login
        environment = {f"{programs.family(program).upper()}_{key}": value for key, value in variables.items()}
        try:
            commands.output([program, "pull", *flags, draft, image.source], _PULL_SECONDS, environment)
            os.chmod(draft, 0o755)
            files.replace(f"{image.path}.source", f"{image.source}\n".encode())
            os.rename(draft, image.path)
        finally:
            files.remove(draft)


def _install(packages: Packages, url: str, settings: ApptainerSettings) -> bool:
    """Install from a repository or from `url`, and say whether that was allowed."""
    name, version = settings.flavour, settings.version
    packages.assume_sources_cleared()
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        label = ""
        if version and not settings.package_url and (exact := _offered(packages, name, version)):
            request = exact
        elif version and not url:
            raise GpufleetError(
                f"No repository offers {name} {version}, and its project has no package for this system. "
                "Leave apptainer_version unset, or set apptainer_package_url."
            )
        elif url and (settings.package_url or version or not packages.offers(name)):
            content = download.fetch(url, _MAX_PACKAGE_BYTES, mirror="apptainer_package_url")
            digest = hashlib.sha256(content).hexdigest()
            if settings.package_sha256.lower() not in ("", digest):
                raise GpufleetError(
                    f"{url} has the checksum {digest}, so it was not installed. Check apptainer_package_sha256."
                )
            os.chmod(scratch, 0o755)  # apt reads it as its own user
            request = f"{scratch}/{name}.{'deb' if packages.platform.system.uses_apt else 'rpm'}"
            files.replace(request, content)
            label = url
        else:
            packages.require_offers([name], "Enable one that does, or set apptainer_package_url")
            request = name
        if not packages.may_install([request]):
            return False
        packages.install([request], label=label)
        return True


def _offered(packages: Packages, name: str, version: str) -> str | None:
    """Give the request for a package at this version, if a repository has it."""
    packages.offer_from_epel([name])
    return next(
        (f"{name}={one.version}" for one in packages.offers(name) if versions.find(one.version) == version), None
    )


def _report_other_version(run: Run, asked: str) -> None:
    present = versions.find(commands.run([str(programs.find()), "--version"]).stdout)
    if present != asked:  # it is not replaced, since jobs may be using it
        run.pending.append(
            f"installing apptainer_version {asked}, since {present} is installed, and jobs may be using it. Remove "
            "that version, and run again."
        )


def _set_scratch(run: Run, scratch: str, profile: str) -> None:
    if not scratch:
        for path in (_PROFILE, _TMPFILES):
            remove_text(run, path)
        return
    if os.path.isdir(scratch) and os.stat(scratch).st_mode & 0o1777 != 0o1777:
        raise GpufleetError(
            f"{scratch} is not writable by all. Run chmod 1777 on it, or set another apptainer_scratch."
        )
    edit_text(run, _PROFILE, lambda _: profile)
    edit_text(run, _TMPFILES, lambda _: f"# Written by gpufleet.\nd {scratch} 1777 root root -\n")
    if not os.path.isdir(scratch) and run.act(f"create {scratch}"):
        files.make_directory(scratch, 0o1777)


def _allow_user_namespaces(run: Run, program: str, platform: Platform) -> None:
    """Give a build from source the AppArmor profile that the projects' own packages bring."""
    is_ubuntu_since_24 = platform.system.family == "ubuntu" and versions.parse(platform.system.release) >= (24,)
    is_restricted = is_ubuntu_since_24 and (platform.is_image or files.peek(_RESTRICTION) != "0")
    if not is_restricted or not os.path.isdir(os.path.dirname(_APPARMOR)):
        return
    built = key_value.parse(commands.output([program, "buildcfg"]))
    starter = f"{built['LIBEXECDIR']}/{programs.family(program)}/bin/starter"
    loaded = files.peek("/sys/kernel/security/apparmor/profiles")
    if _has_other_profile(starter):  # with two, the kernel attaches neither
        if "gpufleet-apptainer" in loaded and run.act("unload gpufleet's AppArmor profile"):
            _unload(starter)
        remove_text(run, _APPARMOR)
        return
    is_new = edit_text(run, _APPARMOR, lambda _: apptainer_rules.apparmor_profile(starter))
    if loaded and (is_new or "gpufleet-apptainer" not in loaded) and run.act("load that AppArmor profile"):
        commands.output(["apparmor_parser", "--replace", _APPARMOR])


def _has_other_profile(starter: str) -> bool:
    folder = os.path.dirname(_APPARMOR)
    disabled = [os.path.basename(_APPARMOR), *files.names_in(f"{folder}/disable")]
    names = [name for name in files.names_in(folder) if name not in disabled and not _NOT_LOADED.search(name)]
    programs = {starter, os.path.realpath(starter)}
    return any(
        apparmor_text.attaches(files.peek(f"{folder}/{name}"), program) for name in names for program in programs
    )


def _unload(starter: str) -> None:
    with tempfile.NamedTemporaryFile("w") as policy:  # its file may be gone already
        policy.write(apptainer_rules.apparmor_profile(starter))
        policy.flush()
        commands.output(["apparmor_parser", "--remove", policy.name])
