#!/usr/bin/python3
"""Stands in for Bright's cmsh, with its documented quirks.

A rejected `set` leaves the exit status 0, and without -q the commit that follows still runs. Columns are cut without
notice. Edits that are not committed are lost. A mode is a mapping of objects; an object has properties and submodes.
"""

import copy
import json
import re
import shlex
import sys
from pathlib import Path

STATE, CALLS = Path("/var/lib/lab/cmsh.json"), Path("/run/cmsh.calls")
FROM_FILES = ("excludelistupdate", "excludelistsyncinstall", "disksetup")
TEMPLATES = {
    "softwareimage": {"path": "", "kernelversion": "", "kernelparameters": "", "kernelmodules": {}},
    "kernelmodules": {"parameters": ""},
    "device": {
        "type": "PhysicalNode",
        "category": "default",
        "ip": "",
        "mac": "00:00:00:00:00:00",
        "softwareimage": "",
        "status": "[ DOWN ]",
        "roles": {},
    },
    "roles": {"queues": "", "genericresources": {}},
    "genericresources": dict.fromkeys(("name", "type", "count", "file", "addtogresconfig"), ""),
}
REFERENCES = {"softwareimage": "softwareimage", "category": "category", "categories": "category"}
KEYS = {"device": "hostname", "genericresources": "alias", "fsmounts": "mountpoint"}
LONG_TEXTS = re.compile(r"excludelist.*|disksetup|.*script")
SINGLE_OBJECTS = ("cgroups", "bmcsettings")
LABELS = {
    "softwareimage": "Software image",
    "datanode": "Data node",
    "disksetup": "Disk setup",
    "fsmounts": "Filesystem mounts",
    "gpuautodetect": "GPU auto detect",
    "excludelistsyncinstall": "Exclude list sync install",
}


class RejectedError(Exception):
    pass


def roles_of(tree, node):
    """Each that wins, with its origin. A category's have priority 250, and a node's own 750."""
    own = tree["device"][node]
    givers = [(750, "", own["roles"])]
    if category := own["category"]:
        givers.append((250, f"[category:{category}] ", tree["category"][category]["roles"]))
    for name, overlay in tree["configurationoverlay"].items():
        if (category and category in overlay["categories"].split(",")) or node in overlay["nodes"].split(","):
            givers.append((int(overlay["priority"]), f"[overlay:{name}] ", overlay["roles"]))
    givers.sort(key=lambda giver: giver[0])
    return {name: (origin, role) for _, origin, roles in givers for name, role in roles.items()}


class Shell:
    def __init__(self):
        self.state = json.loads(STATE.read_text())
        self.tree, self.path = copy.deepcopy(self.state["tree"]), []

    @property
    def here(self):
        place = self.tree
        for step in self.path:
            place = place[step]
        return place

    def do(self, line):
        if each := re.fullmatch(r"foreach (?:\*|-n (\S+)|-l (\S+)) \((.*)\)", line):
            names = [name for name in self.here if not each[2] or each[2] in roles_of(self.tree, name)]
            for name in each[1].split(",") if each[1] else names:
                start = list(self.path)
                for step in (f"use {shlex.quote(name)}", *each[3].split("; ")):
                    self.do(step)
                self.path = start
            return
        verb, *words = shlex.split(line)
        if verb == "..":
            self.path.pop()
        elif hasattr(self, f"do_{verb}"):
            getattr(self, f"do_{verb}")(*words)
        elif verb == "services" and words:
            self.path += [*words, verb]
        elif isinstance(self.here.get(verb), dict):
            self.path.append(verb)
        elif verb in self.tree:
            self.path = [verb]
        else:
            raise RejectedError(f"Error: command not found: {verb}")

    def do_use(self, *words):
        if (name := "/".join(words)) not in self.here:
            raise RejectedError(f"Unable to find object: {name}")
        self.path.append(name)

    def do_add(self, *words):
        values = {}
        if self.path == ["device"]:
            _, *words, values["ip"] = words
        self.create(words[0], {**TEMPLATES[self.path[-1]], **values})

    do_assign = do_add

    def do_clone(self, source, name):
        self.create(name, self.here[source])

    def create(self, name, values):
        if name in self.here:
            raise RejectedError(f"Error: {name} already exists")
        self.here[name] = copy.deepcopy(values)
        self.path.append(name)

    def do_remove(self, name):
        del self.here[name]

    do_unassign = do_remove

    def do_home(self):
        self.path = []

    @property
    def properties(self):
        return {KEYS.get(self.path[-2], "name"): self.path[-1], **self.here}

    def do_get(self, name):
        if not isinstance(value := self.properties.get(name), str):
            raise RejectedError(f"Error: no property {name}")
        print(value)

    def do_show(self):
        rows = [("Parameter", "Value"), ("-" * 32, "-" * 48)] * self.state["headings"]
        for name, value in self.here.items() if self.path[-1] in SINGLE_OBJECTS else self.properties.items():
            if isinstance(value, dict):
                value = "<submode>" if name in SINGLE_OBJECTS else f"<{len(value)} in submode>"
            elif LONG_TEXTS.fullmatch(name):
                value = f"<{len(value)}B>"
            rows.append((LABELS.get(name, name.title()), value))
        print("\n".join(f"{label:32} {value}" for label, value in rows))

    def do_set(self, name, value):
        if name not in self.here or name in self.state["rejects"]:
            raise RejectedError(f"Error: unable to set {name}")
        if name in REFERENCES and not set(value.split(",")) <= self.state["tree"][REFERENCES[name]].keys():
            raise RejectedError(f"Unable to find {name}: {value}")
        is_file = name in FROM_FILES and name not in self.state["takes_no_file"]
        self.here[name] = Path(value).read_text().strip() if is_file else value

    def do_append(self, name, value):
        self.do_set(name, ",".join(filter(None, [self.here[name], value])))

    def do_clear(self, name):
        self.do_set(name, "")

    @property
    def listed(self):
        """A node also shows what it inherits."""
        if self.path == ["device"]:
            images = {name: category["softwareimage"] for name, category in self.tree["category"].items()}
            return {
                name: {**node, "softwareimage": node["softwareimage"] or images.get(node["category"], "")}
                for name, node in self.here.items()
            }
        if self.path[0] == "device" and self.path[2:] == ["roles"]:
            return {origin + name: role for name, (origin, role) in roles_of(self.tree, self.path[1]).items()}
        return self.here

    def do_list(self, *words):
        options, key = dict(zip(words[::2], words[1::2])), KEYS.get(self.path[-1], "name")
        columns = [(name, int(width or 12)) for name, _, width in (f.partition(":") for f in options["-f"].split(","))]
        rows = [{name: f"{name} (key)" if name == key else name for name, _ in columns}]
        rows += [{name: "-" * width for name, width in columns}]
        rows = rows * self.state["headings"] + [{**values, key: name} for name, values in self.listed.items()]
        for row in rows:
            print(options.get("-d", " ").join(row[name][:width].ljust(width) for name, width in columns))

    def do_commit(self):
        self.state["tree"][self.path[0]] = copy.deepcopy(self.tree[self.path[0]])
        self.event(f"commit {self.path[0]}")

    def do_createramdisk(self, _):
        self.event(f"ramdisk {self.path[-1]}")

    def do_restart(self, service):
        self.event(f"restart {self.here[service]['name']}")

    def do_updateprovisioners(self):
        pass

    def do_imageupdate(self, _, nodes, *flags):
        print("Performing dry run (use synclog command to review result, then pass -w)" * ("-w" not in flags))
        if "-w" in flags:
            self.event(f"imageupdate {nodes}{', to its end' * ('--wait' in flags)}")

    def event(self, text):
        self.state["events"].append(text)
        STATE.write_text(json.dumps(self.state))


def main(*arguments):
    shell, lines = Shell(), Path(arguments[arguments.index("-f") + 1]).read_text().splitlines()
    with CALLS.open("a") as calls:
        print(lines, file=calls)
    if "--hide-events" not in arguments:
        print("Mon Jan  5 10:00:00 2026 [notice] master: node001 [   UP   ]")
    for line in lines:
        try:
            shell.do(line)
        except RejectedError as error:
            print(error)
            if "-q" in arguments and shell.state["heeds_q"]:
                break
    if shell.tree != shell.state["tree"]:
        print("There are uncommitted changes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
