"""Runs apt and dpkg."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from .._base import commands, files
from .._base.errors import GpufleetError
from . import apt_sources_text
from .package_tool import INSTALL_SECONDS, Change, Offer, TransactionError, once_unlocked

SOURCES_LIST = "/etc/apt/sources.list"
SOURCES_DIRECTORY = "/etc/apt/sources.list.d"
_POLICY = "/usr/sbin/policy-rc.d"
_POLICY_IN_RUN, _POLICY_SCRIPT = "/run/gpufleet/policy-rc.d", f"{_POLICY}.gpufleet"
_OURS = "GPUFLEET_STARTS_NOTHING"
# For other programs' packages it answers as no policy would: an action in brackets is that of a disabled service.
_POLICY_TEXT = f"""\
#!/bin/sh
test -z "${_OURS}" || exit 101
case "$*" in *'('*) exit 101;; esac
"""
MEND = ["--fix-broken"]  # as the requests of an install, it brings what unpacked packages lack
_LOCK_HELD = re.compile(r"Could not get lock|Unable to (?:lock|acquire)|was locked by another process")
# needrestart would restart the site's services after each transaction.
QUIET = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "APT_LISTCHANGES_FRONTEND": "none"}
_ONLY_CREATES_INITRAMFS = b'#!/bin/sh\ntest "$1" = -u || exec /usr/sbin/update-initramfs "$@"\n'
_VERBS = {
    "install": ("--no-remove", "--allow-downgrades", "--no-install-recommends", "-oDpkg::Options::=--force-confold"),
    "exchange": ("--allow-downgrades", "--allow-change-held-packages", "--no-install-recommends"),
    "remove": ("-oAPT::Get::AutomaticRemove=false",),
}


def database() -> tuple[dict[str, str], dict[str, str]]:
    """Give the versions of the installed packages, and of those that a transaction left part of the way."""
    listing = commands.output(["dpkg-query", "--show", "--showformat=${Package} ${Version} ${db:Status-Status}\\n"])
    installed, unfinished = {}, {}
    for line in listing.splitlines():
        name, version, state = line.split(" ")
        if state in ("installed", "triggers-pending"):
            installed[name] = version
        elif state not in ("config-files", "not-installed"):
            unfinished[name] = version
    return installed, unfinished


def is_half_installed(*names: str) -> bool:
    """Say whether dpkg has left one of them unfinished. Its programs may be there all the same."""
    if not commands.which("dpkg-query"):
        return False
    _unused, unfinished = database()
    return any(name in unfinished for name in names)


def source_files() -> list[str]:
    names = [name for name in files.names_in(SOURCES_DIRECTORY) if name.endswith((".list", ".sources"))]
    return [path for path in (SOURCES_LIST, *(f"{SOURCES_DIRECTORY}/{name}" for name in names)) if os.path.isfile(path)]


def sources() -> list[tuple[str, apt_sources_text.Source]]:
    return [
        (path, source)
        for path in source_files()
        for source in apt_sources_text.parse(files.read_text(path), deb822=is_deb822(path))
    ]


def is_deb822(path: str) -> bool:
    return path.endswith(".sources")


class Apt:
    """Runs apt. With `scratch`, as in check mode, it works on a copy of its configuration and lists there."""

    def __init__(self, lock_timeout: int, scratch: str | None = None) -> None:
        self.lock_timeout = lock_timeout
        self.scratch = scratch
        self.update_output = ""
        self.preferences = ""  # for this object's commands alone; they come before the site's
        self._dpkg_options: list[str] = []

    def stage(self, planned: Mapping[str, bytes]) -> None:
        """Give the scratch copy the files under /etc/apt that a real run would have written by now."""
        if not self.scratch:
            return
        if not os.path.isdir(f"{self.scratch}/etc"):
            shutil.copytree("/etc/apt", f"{self.scratch}/etc", ignore_dangling_symlinks=True)
            shutil.copytree(
                "/var/lib/apt/lists", f"{self.scratch}/lists", ignore=shutil.ignore_patterns("lock", "partial")
            )
            os.makedirs(f"{self.scratch}/cache/archives/partial")
        copies = {
            path: path.replace("/etc/apt", f"{self.scratch}/etc", 1) for path in planned if path.startswith("/etc/apt/")
        }
        for path, copy in copies.items():
            content = planned[path]
            for original, moved in copies.items():
                content = content.replace(original.encode(), moved.encode())
            files.make_directory(os.path.dirname(copy))
            files.replace(copy, content)

    def update(self) -> None:
        """Fetch the lists. A source that fails is no reason to stop; the output may explain a missing package."""
        result = self._run(["apt-get", "update", "--quiet"], timeout=600)
        self.update_output = result.stderr.strip()
        if "could not be read" in result.stderr:
            raise GpufleetError(f"apt cannot read its sources. Correct the entry it names:\n{self.update_output}")

    def offers(self, package: str) -> list[Offer]:
        """List the versions on offer, newest first."""
        rows = (line.split("|") for line in self._run(["apt-cache", "madison", package]).stdout.splitlines())
        return [
            Offer(row[1].strip(), row[2].split()[0])
            for row in rows
            if row[0].strip() == package and "Packages" in row[2]
        ]

    def dependencies(self, package: str) -> str:
        shown = self._run(["apt-cache", "show", "--no-all-versions", package]).stdout
        return " ".join(re.findall(r"^Depends: (.*)", shown, re.M))

    def records(self, prefix: str) -> str:
        """Give the record of every version of the packages whose names start with `prefix`."""
        names = self._run(["apt-cache", "pkgnames", prefix]).stdout.split()
        return self._run(["apt-cache", "show", *names], 120).stdout if names else ""

    def suites(self, origin: str) -> list[tuple[str, str]]:
        """List the addresses and suites whose release files name this origin."""
        listing = self._run(["apt-get", "indextargets", "--format", "$(ORIGIN)|$(REPO_URI)|$(RELEASE)"]).stdout
        rows = (line.split("|") for line in listing.splitlines())
        return [(row[1], row[2]) for row in rows if row[0] == origin]

    def simulate(self, verb: str, requests: Sequence[str]) -> list[Change]:
        command = "install" if verb == "exchange" else verb
        result = self._run(["apt-get", "--simulate", command, *_VERBS[verb], *requests], timeout=120)
        if not result.ok:
            raise GpufleetError(
                f"apt cannot {verb} {' '.join(requests)} without removing, or lacking, another package. "
                f"Resolve what it reports and run again:\n{result.tail()}\n{self.update_output}".strip()
            )
        found = re.findall(r"^(?:Inst (\S+) (?:\[\S+\] )?\((\S+)|Remv (\S+))", result.stdout, re.M)
        return [Change(name or removed, version or None) for name, version, removed in found]

    def simulate_exchange(self, requests: Sequence[str], leaving: Sequence[str]) -> list[Change]:
        """Work out an install that may remove packages, and move held ones."""
        return self.simulate("exchange", [*requests, *(f"{name}-" for name in leaving)])

    def download(self, requests: Sequence[str], folder: str, *, are_installed: bool) -> None:
        if not (result := self._run(["apt-get", "download", *requests], INSTALL_SECONDS, folder)).ok:
            raise GpufleetError(f"`apt-get download` failed:\n{result.tail(5)}")

    def transact(self, verb: str, requests: Sequence[str]) -> None:
        argv = ["apt-get", "--yes", verb, *_VERBS[verb], *self._dpkg_options, *requests]
        result = self._run(argv, INSTALL_SECONDS)
        if "dpkg was interrupted" in result.stderr:
            self.configure_pending()
            result = self._run(argv, INSTALL_SECONDS)
        if not result.ok:
            raise TransactionError(f"`apt-get {verb} {' '.join(requests)}` failed:\n{result.tail(40)}")

    @contextmanager
    def leaving_initramfs(self) -> Iterator[None]:
        """Keep packages from rebuilding the initramfs, for a caller that does. Debian's would, three times."""
        usual = commands.run(["apt-config", "dump", "--format=%v", "DPkg::Path"]).stdout.strip()
        with tempfile.TemporaryDirectory(prefix="gpufleet-") as first:
            files.replace(f"{first}/update-initramfs", _ONLY_CREATES_INITRAMFS, mode=0o755)
            self._dpkg_options = [f"-oDPkg::Path={first}:{usual}"] if usual else []
            try:
                yield
            finally:
                self._dpkg_options = []

    def configure_pending(self) -> None:
        """Finish what dpkg has begun. What still fails is reported by the transaction that needs it."""
        commands.run(["dpkg", "--configure", "--pending", "--force-confold"], INSTALL_SECONDS, QUIET)

    def _run(self, argv: list[str], timeout: float = 60, cwd: str | None = None) -> commands.Result:
        if self.scratch:
            places = {"Etc": "etc", "State::lists": "lists", "Cache": "cache", "Log": "cache"}
            argv = argv + [f"-oDir::{option}={self.scratch}/{name}" for option, name in places.items()]
        with tempfile.NamedTemporaryFile(prefix="gpufleet-") as preferences:
            if self.preferences:
                preferences.write(f"{self.preferences}\n".encode() + (files.read("/etc/apt/preferences") or b""))
                preferences.flush()
                argv = [*argv, f"-oDir::Etc::Preferences={preferences.name}"]
            # apt can wait for dpkg's lock by itself, but not for those on its lists and archives.
            return once_unlocked(lambda: commands.run(argv, timeout, QUIET, cwd), is_locked, self.lock_timeout)


def is_locked(result: commands.Result) -> bool:
    return bool(_LOCK_HELD.search(result.stderr))


@contextmanager
def starting_nothing() -> Iterator[None]:
    """Keep the packages that this process installs from starting services, unless the site has a policy of its own.

    The policy is reached through /run, so that one left by a killed run has no effect after a boot.
    """
    drop_stale_policy()
    if os.path.lexists(_POLICY):
        yield
        return
    files.make_directory(os.path.dirname(_POLICY_IN_RUN))
    try:
        os.symlink(_POLICY_IN_RUN, _POLICY)
        files.replace(_POLICY_SCRIPT, _POLICY_TEXT.encode(), mode=0o755)
        os.symlink(_POLICY_SCRIPT, _POLICY_IN_RUN)  # /run itself may be noexec
        os.environ[_OURS] = "1"
        yield
    finally:
        os.environ.pop(_OURS, None)
        drop_stale_policy()


def drop_stale_policy() -> None:
    if os.path.islink(_POLICY) and os.readlink(_POLICY) == _POLICY_IN_RUN:
        for path in (_POLICY_IN_RUN, _POLICY_SCRIPT, _POLICY):
            files.remove(path)
