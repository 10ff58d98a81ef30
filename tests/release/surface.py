"""What users can write programs against. Run as a module, it adds what is new to the list, and removes nothing."""

import argparse
import importlib
import json
import re
from pathlib import Path

import yaml
from ansible_collections.gpufleet.core.plugins.module_utils._cli.arguments import parser
from ansible_collections.gpufleet.core.plugins.module_utils._doctor.catalogue import IDS
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps.node import TAGS

from tests.lab.client import CHECKOUT

LIST = Path(__file__).with_name("surface.txt")
_PLUGINS = "ansible_collections.gpufleet.core.plugins"


def listed():
    return set(LIST.read_text().splitlines())


def present():
    lines = {f"finding {name}" for name in IDS} | {*_commands("gpufleet", parser()), *_site_names()}
    lines |= {f"playbook {path.stem}" for path in CHECKOUT.glob("playbooks/[a-z]*.yml")}
    lines |= {
        f"make {name}" for name in re.search(r"^\.PHONY:(.*)", (CHECKOUT / "Makefile").read_text(), re.M)[1].split()
    }
    for path in CHECKOUT.glob("plugins/modules/[a-z]*.py"):
        module = importlib.import_module(f"{_PLUGINS}.modules.{path.stem}")
        lines |= {f"module {path.stem}", *_nested(f"module {path.stem} option", module.OPTIONS, "options")}
        lines |= {*_nested(f"module {path.stem} returns", yaml.safe_load(getattr(module, "RETURN", "{}")), "contains")}
    for path in CHECKOUT.glob("plugins/connection/[a-z]*.py"):
        options = yaml.safe_load(importlib.import_module(f"{_PLUGINS}.connection.{path.stem}").DOCUMENTATION)["options"]
        lines |= {f"connection {path.stem}", *(f"variable {v['name']}" for o in options.values() for v in o["vars"])}
    lines |= {f"role {path.name}" for path in CHECKOUT.glob("roles/[a-z]*")}
    for path in CHECKOUT.glob("roles/*/meta/argument_specs.yml"):
        for entry in yaml.safe_load(path.read_text())["argument_specs"].values():
            lines |= {*_nested("variable", entry["options"], "options")}
    return lines


def _nested(prefix, entries, inner):
    for name, entry in entries.items():
        yield f"{prefix} {name}"
        yield from (f"{prefix} {name} = {choice}".rstrip() for choice in entry.get("choices") or ())
        if entry.get("default") is not None:
            yield f"{prefix} {name} default {json.dumps(entry['default'])}"
        yield from _nested(f"{prefix} {name}", entry.get(inner) or {}, inner)


def _commands(prefix, command):
    yield f"command {prefix}"
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _commands(f"{prefix} {name}", inner)
        elif action.dest != "help":
            for flag in action.option_strings or [action.metavar]:
                yield from (f"command {prefix} {flag}{end}" for end in ("", *(f" {c}" for c in action.choices or ())))


def _site_names():
    """Groups, tags, and the variables that only playbooks read."""
    text = "".join(path.read_text() for folder in ("playbooks", "roles") for path in (CHECKOUT / folder).rglob("*.yml"))
    groups = {*re.findall(r"groups\.(\w+_\w+)", text), *re.findall(r"'(\w+)' in group", text)}
    tags = set(re.findall(r"tags: (gpufleet_\w+)", text))
    yield from (
        f"group {name}"
        for name in groups
        if not name.startswith(("gpufleet_upgrade_", "gpufleet_remove", "gpufleet_retire"))
    )
    yield from (f"tag {name}" for name in tags | TAGS)
    yield from (f"variable {name}" for name in set(re.findall(r"\bgpufleet_[a-z_]+\b", text)) - groups - tags)


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(listed() | present())))
