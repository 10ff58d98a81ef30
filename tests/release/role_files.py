"""Each role's defaults and argument spec, from its dataclass. Run as a module, it writes them anew."""

import inspect

import yaml
from ansible_collections.gpufleet.core.plugins.module_utils._node.orders import ROLES as OF_THE_NODE_STEP
from ansible_collections.gpufleet.core.plugins.plugin_utils import _declarations

from tests.lab.client import CHECKOUT

SHARED = "_variables"  # not _settings, where Ansible would copy the spec for each role that depends on that one


class Indented(yaml.SafeDumper):
    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data):
        return True


def _text(content, kinds):
    sources = ", ".join(kind.__name__ for kind in kinds)
    body = yaml.dump(content, Dumper=Indented, sort_keys=False, width=110)
    return f"---\n# `make docs` writes this from {sources}.\n{body}"


def _defaults(*kinds):
    entries = {name: entry for kind in kinds for name, entry in _declarations.argument_spec(kind).items()}
    return _text({name: entry["default"] for name, entry in entries.items() if "default" in entry}, kinds)


def _spec(kind):
    title, *paragraphs = (" ".join(text.split()) for text in inspect.getdoc(kind).split("\n\n"))
    main = {"short_description": title.removesuffix("."), "description": paragraphs, "author": "The gpufleet project"}
    return _text({"argument_specs": {"main": {**main, "options": _declarations.argument_spec(kind)}}}, [kind])


def texts():
    kinds = {kind.ROLE: kind for kind in map(_declarations.declaration, _declarations.DECLARATIONS)}
    found = {f"roles/{role}/meta/argument_specs.yml": _spec(kind) for role, kind in kinds.items()}
    for role, kind in kinds.items():
        found[f"roles/{'_settings' if role == SHARED else role}/defaults/main.yml"] = _defaults(kind)
    # So that an inventory can still refer to these roles' defaults, though site.yml does not list the roles.
    found["roles/_node/defaults/main.yml"] = _defaults(*(kinds[role] for role in (SHARED, *OF_THE_NODE_STEP)))
    return found


if __name__ == "__main__":
    for path, text in texts().items():
        (CHECKOUT / path).parent.mkdir(exist_ok=True)
        (CHECKOUT / path).write_text(text)
