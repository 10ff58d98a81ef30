"""What a reader of the manual has at hand: a folder that reaches the lab, and the plays of the roles' READMEs."""

import json
import shlex
import tempfile
from pathlib import Path

from tests import guides
from tests.lab.cache import write
from tests.lab.client import CHECKOUT
from tests.playing import Played

ROLES = sorted(path.name for path in CHECKOUT.glob("roles/[a-z]*"))
# No ansible.cfg of ours, as for someone who has the collection from Galaxy.
INSTALLED = {"ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "collections")}


def settle_in(lab, folder, **variables):
    """As `guides.point_at`, with scp, each host's address, and more variables for all hosts."""
    guides.point_at(lab, folder)
    write(folder / "bin/scp", f'#!/bin/sh\nexec /usr/bin/scp -F {lab.ssh_config} "$@"\n', 0o755)
    write(folder / "group_vars/all/more.json", json.dumps(variables))  # read after lab.json
    for name, own in json.loads(lab.inventory.read_text())["all"]["hosts"].items():
        write(folder / f"host_vars/{name}.json", json.dumps(own))


def type_in(command, folder):
    """Runs a page's one ansible-playbook, which may fail, with each task's result at hand."""
    with tempfile.TemporaryDirectory() as scratch:
        results, status = Path(scratch, "results"), Path(scratch, "status")
        results.touch()
        noting = [f"ANSIBLE_CALLBACK_PLUGINS={CHECKOUT}/tests/callback", f"RESULTS_FILE={results}"]
        output = guides.follow(f"export {shlex.join(noting)}\n{command}\necho $? >{status}", folder)
        assert "Traceback" not in output
        return Played(int(status.read_text()), output, list(map(json.loads, results.read_text().splitlines())))


def readme(role):
    return (CHECKOUT / f"roles/{role}/README.md").read_text()


def play_of(role):
    (text,) = guides.blocks(readme(role), "yaml")
    return text
