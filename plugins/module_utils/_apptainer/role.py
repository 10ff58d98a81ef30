"""The apptainer role's work on a node or in an image."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any

from .._base import commands, download, files, versions
from .._base.config_file import edit_text, remove_text
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import key_value
from .._packages import apt, needs_rules
from .._packages.package_session import session
from .._packages.packages import Packages, epel
from .._system import platform
from . import apparmor_text
from . import apptainer_rules as rules

_PROFILE, _TMPFILES = "/etc/profile.d/gpufleet-apptainer.sh", "/etc/tmpfiles.d/gpufleet-apptainer.conf"
_APPARMOR, _LINK = "/etc/apparmor.d/gpufleet-apptainer", "/usr/local/bin/singularity"
_NOT_LOADED = re.compile(r"^\.|~$|\.(?:dpkg-\w+|rpmnew|rpmsave|orig|rej)$")
_RESTRICTION = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_MAX_PACKAGE_BYTES, _PULL_SECONDS = 1 << 30, 7200


def program() -> str | None:
    """Debian's own `singularity` is a game."""
    found = commands.which("apptainer") or commands.which("singularity")
    return None if not found or "/games/" in found else found


def ensure(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    here, images = platform.enter(options["platform"]), rules.images(options["images"])
    is_there = bool(program()) and not apt.is_half_installed(options["flavour"])
    url = "" if is_there else rules.package_url(here.system, here.architecture, options)
    if here.lists_needs:
        names, sources = [url or options["flavour"]] * (not is_there), [image.source for image in images]
        return {"needs": needs_rules.of_role(here.system, here.architecture, epel(here) * bool(names), names, sources)}
    is_apptainer = "apptainer" in os.path.basename(program() or options["flavour"])
    profile = (
        rules.profile(options["scratch"], "APPTAINER" if is_apptainer else "SINGULARITY") if options["scratch"] else ""
    )
    if is_there and options["version"]:
        _say_other_version(run, options["version"])
    if not is_there:
        with session(run, here) as packages:
            if not _install(packages, url, options):
                return {}
    if (found := program()) and "/games/" in (commands.which("singularity") or "/games/") and run.act(f"link {_LINK}"):
        run.remember({"kind": "file", "name": _LINK})
        os.symlink(found, _LINK)
    _set_scratch(run, options["scratch"], profile)
    if found:
        _allow_user_namespaces(run, found, here)
    for image in images:
        if os.path.exists(image.path) and files.peek(f"{image.path}.source") not in ("", image.source):
            run.pending.append(
                f"{image.path} is from another source, and jobs may be using it. Remove it, or name a new path."
            )
    return {"lacks_images": not here.is_image and not all(os.path.exists(image.path) for image in images)}


def pull(run: Run, options: Mapping[str, Any]) -> None:
    platform.enter(options["platform"])
    for image in rules.images(options["images"]):
        login = rules.login(image, options)
        if os.path.exists(image.path) or not run.act(f"pull {image.source} to {image.path}"):
            continue
        tool, folder = str(program()), os.path.dirname(image.path)
        prefix = "APPTAINER" if "apptainer" in os.path.basename(tool) else "SINGULARITY"
        files.make_directory(folder)
        draft = f"{folder}/.{os.path.basename(image.path)}.gpufleet-new"
        with files.locked(folder), tempfile.TemporaryDirectory(dir=options["scratch"] or "/var/tmp") as scratch:
            settings = {
                "TMPDIR": scratch,
                "CACHEDIR": scratch,
                **dict(zip(("DOCKER_USERNAME", "DOCKER_PASSWORD"), login or ())),
            }
            argv = [tool, "pull", "--force", *["--no-https"] * image.no_https, draft, image.source]
            try:
                commands.output(argv, _PULL_SECONDS, {f"{prefix}_{name}": value for name, value in settings.items()})
                os.chmod(draft, 0o755)
                files.replace(f"{image.path}.source", f"{image.source}\n".encode())
                os.rename(draft, image.path)
            finally:
                files.remove(draft)


def _install(packages: Packages, url: str, options: Mapping[str, Any]) -> bool:
    name = options["flavour"]
    packages.assume_tended()
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        is_by_version = options["version"] and not options["package_url"]
        if is_by_version and (exact := _offered(packages, name, options["version"])):
            request, url = exact, ""
        elif options["version"] and not url:
            raise GpufleetError(
                f"No repository offers {name} {options['version']}, and its project has no package for this system. "
                "Leave apptainer_version unset, or set apptainer_package_url."
            )
        elif url and (options["package_url"] or options["version"] or not packages.offers(name)):
            content = download.fetch(url, _MAX_PACKAGE_BYTES)
            if options["package_sha256"].lower() not in ("", digest := hashlib.sha256(content).hexdigest()):
                raise GpufleetError(
                    f"{url} has the checksum {digest}, so it was not installed. Check apptainer_package_sha256."
                )
            os.chmod(scratch, 0o755)  # apt reads it as its own user
            request = f"{scratch}/{name}.{'deb' if packages.platform.system.uses_apt else 'rpm'}"
            files.replace(request, content)
        else:
            packages.require_offers([name], "Enable one that does, or set apptainer_package_url")
            request, url = name, ""
        if may := packages.may_install([request]):
            packages.install([request], label=url)
        return may


def _offered(packages: Packages, name: str, version: str) -> str | None:
    """The request for it at that version, if a repository has it."""
    packages.offer_from_epel([name])
    return next(
        (f"{name}={one.version}" for one in packages.offers(name) if versions.find(one.version) == version), None
    )


def _say_other_version(run: Run, asked: str) -> None:
    """Jobs may be using it."""
    if (present := versions.find(commands.run([str(program()), "--version"]).stdout)) != asked:
        run.pending.append(f"apptainer_version {asked}, since {present} is installed. Remove that, and run again.")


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


def _allow_user_namespaces(run: Run, tool: str, here: platform.Platform) -> None:
    """The projects' own packages bring a profile. Builds from source do not."""
    is_ubuntu_since_24 = here.system.family == "ubuntu" and versions.parse(here.system.release) >= (24,)
    if not (
        is_ubuntu_since_24
        and (here.is_image or files.peek(_RESTRICTION) != "0")
        and os.path.isdir(os.path.dirname(_APPARMOR))
    ):
        return
    built = key_value.parse(commands.output([tool, "buildcfg"]))
    starter = (
        f"{built['LIBEXECDIR']}/{'apptainer' if 'apptainer' in os.path.basename(tool) else 'singularity'}/bin/starter"
    )
    loaded = files.peek("/sys/kernel/security/apparmor/profiles")
    if _has_other_profile(starter):  # with two, the kernel attaches neither
        if "gpufleet-apptainer" in loaded and run.act("unload gpufleet's AppArmor profile"):
            _unload(starter)
        remove_text(run, _APPARMOR)
        return
    is_new = edit_text(run, _APPARMOR, lambda _: rules.apparmor_profile(starter))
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
        policy.write(rules.apparmor_profile(starter))
        policy.flush()
        commands.output(["apparmor_parser", "--remove", policy.name])
