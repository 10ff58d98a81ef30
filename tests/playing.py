"""Running ansible-playbook, with each task's result at hand."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.lab.client import CHECKOUT, TOOLS


@dataclass
class Played:
    status: int
    output: str
    results: list

    def of(self, host):
        return Played(self.status, self.output, [result for result in self.results if result["host"] == host])

    @property
    def changed(self):
        return any(result.get("changed") for result in self.results)

    @property
    def failure(self):
        return " ".join(str(result.get("msg")) for result in self.results if result["failed"])

    def listed(self, field):
        return [entry for result in self.results for entry in result.get(field, [])]

    def commands_on(self, address):
        """Of a play with -vvv: each module run, and each other command that went over SSH."""
        return self.output.count(f"<{address}> SSH: EXEC")

    def ok(self):
        assert self.results, self.output
        assert not self.failure, f"{self.failure}\n{self.output[-3000:]}"
        return self


def inherited_environment():
    """Molecule's own settings must not reach a play that a verifier starts."""
    return {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}


def play(inventory, playbook, *arguments, variables=None, cwd=CHECKOUT, env=None, tools=TOOLS, timeout=900):
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results")
        results.touch()
        environment = {"ANSIBLE_CALLBACK_PLUGINS": str(CHECKOUT / "tests/callback"), "RESULTS_FILE": str(results)}
        process = subprocess.run(
            [tools / "ansible-playbook", "-i", inventory, playbook, "-e", json.dumps(variables or {}), *arguments],
            cwd=cwd,
            env={**inherited_environment(), **environment, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=timeout,
        )
        assert "Traceback" not in process.stdout, process.stdout
        return Played(process.returncode, process.stdout, list(map(json.loads, results.read_text().splitlines())))


@contextmanager
def in_background(inventory, playbook, *arguments):
    """It ends as by Ctrl-C."""
    argv = [TOOLS / "ansible-playbook", "-i", inventory, playbook, *arguments]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        argv, cwd=CHECKOUT, env=inherited_environment(), start_new_session=True, preexec_fn=heed, **quiet
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)


def site(lab, *arguments, **variables):
    return play(lab.inventory, "site.yml", *arguments, variables=variables)


def tasks(inventory, hosts, steps, *arguments, become=True, **options):
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as playbook:
        json.dump([{"hosts": hosts, "become": become, "gather_facts": False, "tasks": steps}], playbook)
        playbook.flush()
        return play(inventory, playbook.name, *arguments, **options)


def driver_role(lab, hosts, *arguments, **variables):
    """`lab.extra` is a second inventory, with the hosts' variables."""
    steps = [{"import_role": {"name": "gpufleet.core.nvidia_driver"}}]
    return tasks(lab.inventory, hosts, steps, "-i", lab.extra, *arguments, variables=variables)


def module(node, name, *arguments, **options):
    return tasks(node.lab.inventory, node.name, [{f"gpufleet.core.{name}": options}], *arguments)


def local_tasks(steps, *arguments, **options):
    """For editors at work on a test's own files."""
    variables = {"ansible_connection": "local", "ansible_python_interpreter": str(TOOLS / "python")}
    return tasks("local,", "local", steps, *arguments, become=False, variables=variables, **options)
