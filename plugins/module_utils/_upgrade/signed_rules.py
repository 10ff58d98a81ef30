"""How Canonical's signed modules, their kernel and the metapackages of both belong together.

A package of modules is for one kernel, and needs one version of the driver. Its own version is its kernel's, with
+1, +2 and so on where it was built again for a later driver. A metapackage names one such package, or one kernel.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .._base import versions
from .._base.errors import GpufleetError
from .._driver.api import package_rules

_RELEASE = r"\d+\.\d+\.\d+"  # in the name of a package for one kernel
_MODULES = re.compile(r"(?P<stem>linux-modules-nvidia-\d{3}(?:-server)?(?:-open)?-)(?P<tail>.+)")
_PARTS = re.compile(r"linux-(?:modules|objects)-nvidia-\d{3}-.*|linux-signatures-nvidia-.*")


class Record(NamedTuple):
    """One version of a package that is on offer."""

    name: str
    version: str
    depends: str

    def needs(self, name: str) -> bool:
        return name in re.split(r"[\s,|]+", self.depends)


class Build(NamedTuple):
    """The signed modules of one driver for one kernel."""

    kernel: str
    driver: str
    record: Record


def records(text: str) -> list[Record]:
    """Parse what `apt-cache show` gives, the newest first. One with no file is installed, and not on offer."""
    stanzas = (dict(re.findall(r"^([\w-]+): (.*)", stanza, re.M)) for stanza in text.split("\n\n"))
    found = {Record(one["Package"], one["Version"], one.get("Depends", "")) for one in stanzas if "Filename" in one}
    return sorted(found, key=lambda record: (versions.dpkg_order(record.version), record), reverse=True)


def stem(installed: Mapping[str, str], running: str, branch: str) -> str:
    """Give how the names of that branch's modules start, in the node's series and of its kind."""
    found = [match for match in map(_MODULES.fullmatch, sorted(installed)) if match]
    own = max(found, key=lambda match: match["tail"] == running)
    return re.sub(r"\d{3}", branch, own["stem"], count=1)


def _tail(name: str, start: str) -> str:
    """Give the kernel or the flavour in the name of modules, if they are of that series and kind."""
    match = _MODULES.fullmatch(name)
    return match["tail"] if match and match["stem"] == start else ""


def builds(offered: Sequence[Record], start: str) -> list[Build]:
    found = []
    for record in offered:
        needed = re.search(r"nvidia-kernel-common-[\w-]+ \([<>]?= ([^)]+)\)", record.depends)
        if re.match(_RELEASE, release := _tail(record.name, start)) and needed:
            found.append(Build(release, versions.find(needed[1]) or "", record))
    return found


def followers(installed: Collection[str]) -> list[str]:
    """List the installed metapackages of modules."""
    found = filter(None, map(_MODULES.fullmatch, sorted(installed)))
    return [match[0] for match in found if not re.match(_RELEASE, match["tail"])]


def _successor(follower: str, start: str) -> str:
    return _MODULES.sub(rf"{start}\g<tail>", follower)


def is_followed(build: Build, installed: Collection[str], offered: Sequence[Record], start: str) -> bool:
    """Say whether a metapackage for the node's line of kernels names these modules."""
    lines = (name.removeprefix("linux-image-").replace("virtual", "generic") for name in _kernel_followers(installed))
    names = {*(start + line for line in lines), *(_successor(name, start) for name in followers(installed))}
    return any(record.name in names and _names(record, build) for record in offered)


def _names(follower: Record, build: Build) -> bool:
    return follower.needs(build.record.name) and follower.version == build.record.version


def _kernel_followers(installed: Collection[str]) -> list[str]:
    tied = package_rules.tied_to_prebuilt_modules(installed)
    return [name for name in tied if not (_MODULES.fullmatch(name) or re.search(_RELEASE, name))]


def later_builds(
    present: str, driver: str, installed: Collection[str], offered: Sequence[Record], start: str
) -> list[Build]:
    """List that driver's modules for kernels that may follow `present`, the best first.

    Such a kernel has the same flavour. It is of another series only where a metapackage of the node's leads there.
    """
    series, flavour = present.partition("-")[0], present.split("-", 2)[-1]
    ranked = []
    for build in builds(offered, start):
        if build.driver == driver and build.kernel.split("-", 2)[-1] == flavour and _is_later(build.kernel, present):
            followed = is_followed(build, installed, offered, start)
            if followed or build.kernel.startswith(f"{series}-"):
                ranked.append((followed, _order(build.kernel), build))
    return [build for _followed, _key, build in sorted(ranked, key=lambda row: row[:2], reverse=True)]


def _order(release: str) -> tuple[int, versions.Key, versions.Key]:
    return versions.dpkg_order(f"{release}-0")  # or dpkg would take the flavour for a revision


def _is_later(release: str, other: str) -> bool:
    return _order(release) > _order(other)


def module_requests(
    chosen: Sequence[Build], installed: Mapping[str, str], offered: Sequence[Record], start: str
) -> dict[str, str]:
    """Ask for these modules, for what they are linked from, and for the metapackages that can follow them."""
    requests = {}
    for build in chosen:
        requests[build.record.name] = build.record.version
        requests |= dict(re.findall(r"(linux-(?:objects|signatures)-nvidia-\S+) +\(= ([^)]+)\)", build.record.depends))
    for name in (_successor(follower, start) for follower in followers(installed)):
        fitting = [one for one in offered if one.name == name and any(_names(one, build) for build in chosen)]
        if fitting:
            requests[name] = fitting[0].version
    return requests


def parts(installed: Collection[str]) -> list[str]:
    """List the installed signed modules, with their objects, signatures and metapackages."""
    return sorted(filter(_PARTS.fullmatch, installed))


def kernel_parts(installed: Collection[str], old: str, new: str) -> list[str]:
    """Name the new kernel's packages, like those that the old one has."""
    names = [name.replace(old, new) for name in sorted(installed) if name.endswith(f"-{old}")]
    names = [name for name in names if not _PARTS.fullmatch(name)]
    return names if f"linux-image-unsigned-{new}" in names else list(dict.fromkeys([f"linux-image-{new}", *names]))


def check_kernel_parts(lacking: Sequence[str], old: str) -> None:
    """Refuse a kernel that lacks its image, or a site's modules. Canonical does merge its own packages."""
    if needed := [name for name in lacking if name.startswith("linux-image-") or not name.startswith("linux-")]:
        raise GpufleetError(
            f"No repository offers {', '.join(needed)}, which the new kernel needs to do what {old} does. "
            "Add a repository that does, or remove the old kernel's package of that name."
        )


def kernel_followers_at(installed: Mapping[str, str], offered: Sequence[Record], release: str) -> dict[str, str]:
    """Give the version at which each of the kernel's metapackages would name that kernel, if it moves up to that."""
    names = _kernel_followers(installed)
    leading = (one.version for one in offered if one.name in names and one.needs(f"linux-image-{release}"))
    if not (version := next(leading, None)):
        return {}
    return {name: version for name in names if versions.dpkg_order(installed[name]) < versions.dpkg_order(version)}


def image_followers(installed: Collection[str]) -> list[str]:
    return [name for name in _kernel_followers(installed) if name.startswith("linux-image-")]


def of_kernel(added: set[str], release: str) -> list[str]:
    """Pick that kernel's own packages, if its image is among them."""
    if not added & {f"linux-image-{release}", f"linux-image-unsigned-{release}"}:
        return []
    abi = re.compile(rf"-{re.escape('-'.join(release.split('-')[:2]))}(?:-|$)")
    return sorted(name for name in added if abi.search(name) and not _PARTS.fullmatch(name))
