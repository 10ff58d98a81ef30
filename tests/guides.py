"""Running the commands of a page of the manual, as a reader would."""

import json
import re
import subprocess
import textwrap

from tests.lab.cache import write
from tests.lab.client import CHECKOUT, TOOLS
from tests.playing import inherited_environment


def blocks(text, language):
    return [textwrap.dedent(found[1]) for found in re.findall(rf"^( *)```{language}\n(.*?)^\1```", text, re.M | re.S)]


def script(page):
    found = blocks((CHECKOUT / "docs" / page).read_text(), "sh")
    assert found, page
    return "set -eo pipefail\n" + "".join(found)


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
