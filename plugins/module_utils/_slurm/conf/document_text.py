"""One Slurm configuration file with all that it includes: what it means, and edits in progress."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from ..._base.errors import ContentError, GpufleetError, about
from ..._base.text import newline_of
from ..._editors import hostlist
from . import slurm_text
from .slurm_text import Splice, Statement

Reader = Callable[[str], "str | None"]  # gives None for a file that is not there
Changes = Mapping[str, "str | None"]
FrozenChanges = tuple[tuple[str, "str | None"], ...]  # the same, as a key to group by
RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname", "poweraction", "name")
# These pair up with NodeName, entry by entry.
PARALLEL = ("nodeaddr", "nodehostname", "bcastaddr", "port")
_MAX_DEPTH = 50
_BRIGHT = (
    "Bright Cluster Manager writes this part of the file, and would undo the change, so nothing was written. Make the "
    "change with the role gpufleet.core.bright, or in cmsh."
)


class Entry(NamedTuple):
    path: str
    statement: Statement

    def fault(self, message: str) -> GpufleetError:
        return GpufleetError(f"{self.path}, line {self.statement.line}: {message}")

    def hosts(self, name: str = "nodename") -> list[str]:
        with self.blamed():
            return hostlist.expand(self.statement.values.get(name, ""))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except ContentError as error:
            raise self.fault(str(error)) from error


class Record(NamedTuple):
    entry: Entry
    names: list[str]
    values: dict[str, str]  # with those of the DEFAULT records above it


class Document:
    def __init__(self, path: str, read: Reader, cluster: str = "") -> None:
        """Read the file and its includes. `cluster` stands for %c in an Include, until a ClusterName is read."""
        self.path, self._read, self._cluster = path, read, cluster
        self.texts: dict[str, str] = {}
        self.entries: list[Entry] = []
        self._splices: dict[str, list[Splice]] = defaultdict(list)
        self._load(path, read(path) or "", ())
        self._managed = {name: slurm_text.managed_spans(text) for name, text in self.texts.items()}
        self._newlines = {name: newline_of(text) for name, text in self.texts.items()}

    @cached_property
    def definitions(self) -> dict[str, list[Entry]]:
        """List the entries of each setting, in the order read. The last wins."""
        found = defaultdict(list)
        for entry in self.entries:
            if entry.statement.pairs and entry.statement.kind not in RECORDS:
                if len(entry.statement.pairs) > 1:
                    raise entry.fault(
                        "Slurm takes one setting on a line. Give each setting its own line, or quote the value."
                    )
                found[entry.statement.kind].append(entry)
        return dict(found)

    def values(self, key: str) -> list[str]:
        return [entry.statement.pairs[0].value for entry in self.definitions.get(slurm_text.name_of(key), [])]

    def get(self, key: str, default: str = "") -> str:
        values = self.values(key)
        return values[-1] if values else default

    @cached_property
    def nodes(self) -> dict[str, Record]:
        return self._records("nodename")

    @cached_property
    def partitions(self) -> dict[str, Record]:
        return self._records("partitionname")

    def flattened(self) -> str:
        """Write one file that means the same."""
        lines = (slurm_text.copied(self.texts[path], one, {}) for path, one in self.entries if not one.include)
        return "".join(f"{line}\n" for line in lines)

    def is_managed(self, entry: Entry) -> bool:
        return any(start <= entry.statement.start < end for start, end in self._managed[entry.path])

    def change(self, entry: Entry, changes: Changes) -> None:
        self._splice(entry, slurm_text.changed(self.texts[entry.path], entry.statement, changes))

    def remove(self, entry: Entry) -> None:
        self._splice(entry, [slurm_text.removed(self.texts[entry.path], entry.statement)])

    def split(self, entry: Entry, groups: Sequence[Changes]) -> None:
        """Change the statement for the first group, and add a changed copy below it for each other."""
        self.change(entry, groups[0])
        self.add([slurm_text.copied(self.texts[entry.path], entry.statement, group) for group in groups[1:]], entry)

    def add(self, lines: Sequence[str], after: Entry | None = None) -> None:
        """Add lines after an entry, or at the end of the main file. A setting never goes above Bright's section."""
        if not lines:
            return
        path = after.path if after else self.path
        text = self.texts[path]
        place = after.statement.end if after else len(text)
        if self._managed[path]:
            start, end = self._managed[path][-1]
            if "END AUTOGENERATED" not in text[start:end]:
                raise GpufleetError(f"{path}: {self._why_managed(path)}")
            follows_own_record = after and not self.is_managed(after) and after.statement.kind in RECORDS
            if not follows_own_record:
                place = max(place, end)
        self._splices[path].append(slurm_text.inserted(place, lines, self._newlines[path]))

    def add_above(self, line: str, entry: Entry) -> None:
        self._splice(entry, [slurm_text.inserted(entry.statement.start, [line], self._newlines[entry.path])])

    def edited(self) -> Document:
        """Apply the edits, and read the result as Slurm would."""
        if not any(self._splices.values()):
            return self
        texts = {path: slurm_text.spliced(text, self._splices[path]) for path, text in self.texts.items()}
        return self.with_texts(texts)

    def with_texts(self, texts: Mapping[str, str]) -> Document:
        return Document(self.path, lambda path: texts[path] if path in texts else self._read(path), self._cluster)

    def _why_managed(self, path: str) -> str:
        if tool := slurm_text.cloud_tool(self.texts[path]):
            return (
                f"{tool} writes this file, and would undo the change, so nothing was written. "
                "Make the change in that tool's configuration."
            )
        return _BRIGHT

    def _splice(self, entry: Entry, splices: Sequence[Splice]) -> None:
        if splices and self.is_managed(entry):
            raise entry.fault(self._why_managed(entry.path))
        self._splices[entry.path] += splices

    def _load(self, path: str, text: str, including: tuple[str, ...]) -> None:
        self.texts[path] = text
        with about(path):
            statements = slurm_text.parse(text)
        for statement in statements:
            entry = Entry(path, statement)
            self.entries.append(entry)
            if entry.statement.kind == "clustername":
                self._cluster = entry.statement.pairs[0].value
            if name := entry.statement.include.replace("%c", self._cluster.lower()):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), name))
                if target in (*including, path) or len(including) > _MAX_DEPTH:
                    raise entry.fault(f"including {target} makes a loop. Take that Include out.")
                if target in self.texts:
                    raise entry.fault(f"{target} is included a second time. Take one Include out.")
                if (included := self._read(target)) is None:
                    raise entry.fault(
                        f"{target} does not exist, and Slurm does not start without it. Correct the path."
                    )
                self._load(target, included, (*including, path))

    def _records(self, kind: str) -> dict[str, Record]:
        found: dict[str, Record] = {}
        defaults: dict[str, str] = {}
        for entry in self.entries:
            if entry.statement.kind != kind:
                continue
            values = {**defaults, **entry.statement.values}
            title = values.pop(kind)
            if title.upper() == "DEFAULT":
                defaults = values
                continue
            record = Record(entry, entry.hosts() if kind == "nodename" else [title], values)
            for name in record.names:
                if name in found:
                    first = found[name].entry
                    raise entry.fault(
                        f"{name} is also defined in {first.path}, line {first.statement.line}. Keep one definition."
                    )
                found[name] = record
            if len(found) > hostlist.MAX_NAMES:
                raise entry.fault("the host lists have over a million names by here. Check their ranges.")
        return found
