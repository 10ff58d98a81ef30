"""The contracts of import-linter that its own types cannot state. pyproject.toml gives their options."""

import importlib
import inspect
import re

from importlinter import Contract, ContractCheck, fields, output

LIBRARY = "ansible_collections.gpufleet.core.plugins.module_utils"


def _imports(graph):
    """Pairs of importer and imported, the library's modules by their names within it."""
    for importer in sorted(graph.find_descendants(LIBRARY)):
        for imported in sorted(graph.find_modules_directly_imported_by(importer)):
            yield importer.removeprefix(f"{LIBRARY}."), imported.removeprefix(f"{LIBRARY}.")


def _feature(name):
    return name.partition(".")[0]


def _matches(name, patterns):
    return any(re.fullmatch(pattern, name) for pattern in patterns)


class _Listing(Contract):
    def check(self, graph, verbose):
        faults = list(self.faults(graph))
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault, bold=False)


class ThroughTheApi(_Listing):
    open_to_all = fields.ListField(subfield=fields.StringField())
    ways_in = fields.ListField(subfield=fields.StringField())
    open_to_checks = fields.ListField(subfield=fields.StringField())

    def faults(self, graph):
        for importer, imported in _imports(graph):
            is_foreign = f"{LIBRARY}.{imported}" in graph.modules and _feature(importer) != _feature(imported)
            if not is_foreign or _feature(importer) in self.ways_in or _matches(imported, self.open_to_all):
                continue
            is_of_the_doctor = _feature(importer) == "_doctor" or _matches(importer, self.open_to_checks)
            if not (is_of_the_doctor and _matches(imported, self.open_to_checks)):
                yield f"{importer} imports {imported}. Import it from {_feature(imported)}.api."


class NoInputOrOutput(_Listing):
    pure = fields.ListField(subfield=fields.StringField())
    forbidden = fields.ListField(subfield=fields.StringField())

    def faults(self, graph):
        for importer, imported in _imports(graph):
            if not _matches(importer, self.pure):
                continue
            for source in self._behind(importer, imported) if imported.endswith(".api") else [imported]:
                is_ours = f"{LIBRARY}.{source}" in graph.modules
                if source in self.forbidden or (is_ours and not _matches(source, self.pure)):
                    yield f"{importer} imports {source}, which may do I/O."

    def _behind(self, importer, api):
        """The modules that define what the importer has taken from an api."""
        taken, offered = (vars(importlib.import_module(f"{LIBRARY}.{name}")) for name in (importer, api))
        for value in (offered[name] for name in offered["__all__"]):
            if (module := inspect.getmodule(value)) and any(value is own for own in taken.values()):
                yield module.__name__.removeprefix(f"{LIBRARY}.")
