"""Running the commands of a page of the manual, as a reader would."""

import json
import re
import subprocess
import textwrap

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


def point_at(lab, folder):
    """What a site keeps beside its inventory: the lab's addresses and mirror, and none of its choices."""
    variables = {name: value for name, value in lab.variables.items() if name != "gpu_runtime_install_docker"}
    write(folder / "group_vars/all.json", json.dumps(variables))
    write(folder / "bin/ssh", f'#!/bin/sh\nexec /usr/bin/ssh -F {lab.ssh_config} "$@"\n', 0o755)


def follow(commands, folder):
    env = inherited_environment()
    env["PATH"] = f"{folder}/bin:{TOOLS}:{env['PATH']}"
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run(["bash", "-c", commands], cwd=folder, env=env, text=True, timeout=900, **streams)
    assert result.returncode == 0, result.stdout[-5000:]
    return result.stdout
