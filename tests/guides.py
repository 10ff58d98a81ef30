"""Running the commands of a page of the manual, as a reader would."""

import json
import re
import subprocess
import textwrap

import yaml

from tests.lab.cache import write
from tests.lab.client import CHECKOUT, TOOLS
from tests.playing import inherited_environment

# Versions, dates and job ids.
_VARYING = (r"\d+(?:\.\d+)+(?:-\d+)?", r"\d{4}-\d\d-\d\d(?:T[\d:]+Z?)?", r"(?<=[Jj]ob )\d+")
_CUT = "…"


def blocks(text, language):
    return [textwrap.dedent(found[1]) for found in re.findall(rf"^( *)```{language}\n(.*?)^\1```", text, re.M | re.S)]


def blocks_of(page, language):
    found = blocks((CHECKOUT / "docs" / page).read_text(), language)
    assert found, page
    return found


def script(page):
    return "set -eo pipefail\n" + "".join(blocks_of(page, "sh"))


def assert_shown(sample, output):
    """Each line of the sample is a whole line of the output. What varies may differ, and "…" stands for any text."""
    real = [" ".join(line.split()) for line in output.splitlines()]
    wanted = [" ".join(line.split()) for line in sample.splitlines() if line.strip()]
    missing = [line for line in wanted if not any(map(_pattern(line).fullmatch, real))]
    assert wanted
    assert not missing, "\n".join(["The output lacks:", *missing, "It ends with:", output[-5000:]])


def _pattern(line):
    pattern, end = "", 0
    for found in re.finditer("|".join(f"({one})" for one in (*_VARYING, _CUT)), line):
        pattern += re.escape(line[end : found.start()]) + (*_VARYING, ".*")[found.lastindex - 1]
        end = found.end()
    return re.compile(pattern + re.escape(line[end:]))


def point_at(lab, folder, without=()):
    """What a site keeps beside its inventory: the lab's addresses and mirror, and none of its choices."""
    left_out = ("gpu_runtime_install_docker", *without)
    variables = {name: value for name, value in lab.variables.items() if name not in left_out}
    write(folder / "group_vars/all/lab.json", json.dumps(variables))
    write(folder / "bin/ssh", f'#!/bin/sh\nexec /usr/bin/ssh -F {lab.ssh_config} "$@"\n', 0o755)


def follow(commands, folder, status=0):
    """Gives the output. The file `transcript` in the folder keeps all of it, for when a test has failed."""
    env = inherited_environment()
    env["PATH"] = f"{folder}/bin:{TOOLS}:{env['PATH']}"
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run(["bash", "-c", commands], cwd=folder, env=env, text=True, timeout=900, **streams)
    with open(f"{folder}/transcript", "a") as transcript:
        transcript.write(f"$ {commands.strip()}\n{result.stdout}exit status {result.returncode}\n\n")
    assert result.returncode == status, result.stdout[-5000:]
    return result.stdout


class Page:
    """A guide's blocks, each kind in the page's order."""

    def __init__(self, name):
        self.text = (CHECKOUT / "docs/guides" / name).read_text()
        self.commands, self.samples, self.yaml = (blocks(self.text, kind) for kind in ("sh", "text", "yaml"))

    def quoted(self, words):
        """For what the page has in a sentence or a table, so that the test fails once the page says otherwise."""
        assert f"`{words}`" in self.text
        return words


class Reader:
    """Someone with a checkout, and with the Slurm guide's inventory for the lab's small nodes."""

    def __init__(self, lab, checkout, nodes, without=()):
        self.checkout, self.inventory = checkout, checkout / "hosts.yml"
        point_at(lab, checkout, without)
        example = yaml.safe_load((checkout / "examples/inventories/slurm.yml").read_text())
        example["slurm_nodes"] = {"hosts": dict.fromkeys(nodes), "vars": {"gpufleet_expected_gpus": 2}}
        self.inventory.write_text(yaml.safe_dump(example))

    def run(self, commands, status=0):
        return follow(f"set -eo pipefail\n{commands}", self.checkout, status)

    def paste(self, block):
        """Adds a page's YAML to hosts.yml."""
        merged = _merged(yaml.safe_load(self.inventory.read_text()), yaml.safe_load(block))
        self.inventory.write_text(yaml.safe_dump(merged))


def _merged(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    return new
