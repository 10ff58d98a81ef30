"""Our drop-in for enroot.conf, beside the site's own lines, which always win."""

from __future__ import annotations

from collections.abc import Mapping

from .._base import files, leftovers
from .._base.config_file import edit_text, remove_text
from .._base.errors import about
from .._base.run import Run
from .._base.text import decode
from . import config_text, paths
from .config_text import Line


class Config:
    def __init__(self, run: Run, folder: str) -> None:
        self.run, self.path = run, f"{folder}/{paths.DROP_IN}"
        self.ours = _read(self.path)
        self.sites: dict[str, Line] = {}
        names = [name for name in files.names_in(f"{folder}/enroot.conf.d") if name.endswith(".conf")]
        drop_ins = [f"{folder}/enroot.conf.d/{name}" for name in names if not name.startswith(".")]
        for path in (f"{folder}/enroot.conf", *drop_ins):
            if path != self.path:
                self.sites = _read(path) | self.sites
        run.warnings += [f"{line.place}: Enroot {line.flaw}." for line in self.sites.values() if line.flaw]
        self._wanted: dict[str, str] = {}

    def want(self, key: str, source: str, asked_by: str = "") -> None:
        """Plan a line. Where the site has its own, a variable that has asked for ours is reported."""
        if key not in self.sites:
            self._wanted[key] = source
        elif asked_by:
            self.run.pending.append(
                f"applying {asked_by}, since {self.sites[key].place} sets {key}, and the site's line wins. Delete that "
                "line."
            )

    def want_values(self, values: Mapping[str, str]) -> None:
        for key, value in values.items():
            if not (key in self.sites and self.sites[key].means(value)):
                self.want(key, config_text.quoted(value), f"{key} of enroot_settings")

    def save(self) -> None:
        sources = dict(self._wanted)
        for key, line in self.ours.items():
            is_unasked = key not in sources and key not in self.sites and key not in config_text.PATHS
            if is_unasked and not leftovers.should_prune(self.run, f"{key} in {self.path}"):
                sources[key] = line.source
        if sources:
            edit_text(self.run, self.path, lambda _: config_text.drop_in(sources))
        else:
            remove_text(self.run, self.path)


def _read(path: str) -> dict[str, Line]:
    real = files.resolve(path)
    with about(path):
        text, encoding = decode(b"" if real == "/dev/null" else files.read(real) or b"", strict=False)
    return config_text.lines_of(path, text, is_marked=bool(encoding.mark))
