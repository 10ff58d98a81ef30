"""Runs dnf and rpm."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .._base import commands, files, versions
from .._base.errors import GpufleetError, about
from .._editors import ini
from . import dnf_text
from .package_tool import INSTALL_SECONDS, Change, Offer, TransactionError, once_unlocked

REPOSITORIES = "/etc/yum.repos.d"
_PLUGINS = "/etc/dnf/plugins"
_LOCKED = 200
_ACROSS_STREAMS = ("--allowerasing", "--setopt=*.module_hotfixes=1")
# A site's repository that fails is no reason to stop.
_ALWAYS = ("exit_on_lock=1", "install_weak_deps=0", "clean_requirements_on_remove=0", "*.skip_if_unavailable=1")


def installed() -> dict[str, str]:
    listing = commands.output(["rpm", "--query", "--all", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}\\n"], 120)
    rows = sorted((line.split() for line in listing.splitlines()), key=lambda row: versions.rpm_order(row[1]))
    return {name: version for name, version in rows if name != "gpg-pubkey"}


def settings(path: str) -> dict[str, dict[str, str]]:
    with about(path):
        return ini.parse(files.read_text(path))


def repository_files() -> list[str]:
    return [f"{REPOSITORIES}/{name}" for name in files.names_in(REPOSITORIES) if name.endswith(".repo")]


def lock_list() -> str:
    plugin = settings(f"{_PLUGINS}/versionlock.conf").get("main", {})
    return plugin.get("locklist") or f"{_PLUGINS}/versionlock.list"


class Dnf:
    """Runs dnf. With `scratch`, as in check mode, it keeps its repositories, cache and logs there."""

    def __init__(self, lock_timeout: int, scratch: str | None = None) -> None:
        self.lock_timeout = lock_timeout
        self.scratch = scratch
        self.update_output = ""
        self.locks: str | None = None  # in place of the versionlock list, for this object's commands alone
        self.also_enabled: list[str] = []
        self._offers: dict[str, list[Offer]] = {}

    def stage(self, planned: Mapping[str, bytes]) -> None:
        """Give the scratch copy the repositories and keys that a real run would have written by now."""
        if not self.scratch:
            return
        keys = [path for path in planned if path.startswith("/etc/pki/")]
        for path in {*repository_files(), *keys, *(path for path in planned if path.startswith(REPOSITORIES))}:
            content = planned[path] if path in planned else files.read(path) or b""
            for key in keys:
                content = content.replace(key.encode(), f"{self.scratch}{key}".encode())
            files.make_directory(os.path.dirname(f"{self.scratch}{path}"))
            files.replace(f"{self.scratch}{path}", content, mode=0o600)

    def update(self) -> None:
        self.update_output = self._run(["makecache", "--refresh", "--assumeyes"], 900).stderr.strip()
        self._offers = defaultdict(list)
        for name, offer in self._query("--disable-modular-filtering"):
            self._offers[name].append(offer)

    def offers(self, package: str) -> list[Offer]:
        """List the versions that any module stream offers, newest first."""
        return sorted(self._offers.get(package, []), key=lambda offer: versions.rpm_order(offer.version), reverse=True)

    def providers(self, capability: str) -> list[tuple[str, Offer]]:
        return self._query("--whatprovides", capability)

    def simulate(self, verb: str, requests: Sequence[str], options: Sequence[str] = ()) -> list[Change]:
        result = self._run([verb, "--assumeno", *options, *_specs(requests)], 600)
        if not result.ok and "Operation aborted" not in result.stderr:
            raise GpufleetError(
                f"dnf cannot {verb} {' '.join(requests)}. Resolve what it reports and run again:\n"
                f"{result.tail()}\n{self.update_output}".strip()
            )
        return [Change(r.name, None if r.is_removal else r.version) for r in dnf_text.transaction(result.stdout)]

    def simulate_exchange(self, requests: Sequence[str], leaving: Sequence[str]) -> list[Change]:
        """Work out an install that may remove packages, and leave a module stream."""
        return self.simulate("install", requests, _ACROSS_STREAMS)

    def download(self, requests: Sequence[str], folder: str, *, are_installed: bool) -> None:
        options = [*_ACROSS_STREAMS, "--downloadonly", f"--destdir={folder}"]
        self.transact("reinstall" if are_installed else "install", requests, options)

    def transact(self, verb: str, requests: Sequence[str], options: Sequence[str] = ()) -> None:
        result = self._run([*verb.split(), "--assumeyes", *options, *_specs(requests)], INSTALL_SECONDS)
        if not result.ok:
            raise TransactionError(f"`dnf {verb} {' '.join(requests)}` failed:\n{result.tail(40)}")

    def _query(self, *arguments: str) -> list[tuple[str, Offer]]:
        shape = "--queryformat=%{name} %{version}-%{release} %{repoid}"
        result = self._run(["repoquery", "--quiet", f"--arch={os.uname().machine},noarch", shape, *arguments], 600)
        if not result.ok:
            raise GpufleetError(f"dnf cannot list its packages. Resolve what it reports:\n{result.tail()}")
        rows = (line.split() for line in result.stdout.splitlines())
        return [(row[0], Offer(row[1], row[2])) for row in rows if len(row) == 3]

    def _run(self, arguments: list[str], timeout: float) -> commands.Result:
        options = list(_ALWAYS)
        if self.scratch:
            options += [f"reposdir={self.scratch}{REPOSITORIES}"]
            options += [f"{name}dir={self.scratch}/{name}" for name in ("cache", "log", "persist")]
            arguments = [*arguments, "--disableplugin=generate_completion_cache"]  # it has a path of its own
        options += [f"{name}.enabled=1" for name in self.also_enabled]
        with tempfile.TemporaryDirectory(prefix="gpufleet-") as plugins:
            if self.locks is not None:
                shutil.copytree(_PLUGINS, plugins, dirs_exist_ok=True, ignore=shutil.ignore_patterns("versionlock.*"))
                files.replace(f"{plugins}/locks", self.locks.encode(errors="surrogateescape"))
                files.replace(f"{plugins}/versionlock.conf", f"[main]\nenabled=1\nlocklist={plugins}/locks\n".encode())
                options.append(f"pluginconfpath={plugins}")
            argv = ["dnf", *(f"--setopt={option}" for option in options), *arguments]
            return once_unlocked(lambda: commands.run(argv, timeout), lambda r: r.status == _LOCKED, self.lock_timeout)


def _specs(requests: Sequence[str]) -> list[str]:
    return [request.replace("=", "-") for request in requests]
