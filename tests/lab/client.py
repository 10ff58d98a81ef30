"""Using a lab as its user would: through SSH and ansible-playbook."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from .cache import CACHE, SOURCE

CHECKOUT = SOURCE.parents[1]
TOOLS = Path(sys.executable).parent


class Lab:
    def __init__(self, name):
        self.name = name
        self.inventory = CACHE / "labs" / name / "inventory.json"
        self.ssh_config = self.inventory.parent / "client/ssh_config"

    def __getitem__(self, name):
        return Node(self, name)

    def up(self, nodes):
        self._control("up", *(f"{name}={description}" for name, description in nodes.items()))

    def down(self):
        self._control("down")

    def _control(self, command, *arguments):
        subprocess.run([sys.executable, "-m", "tests.lab", command, self.name, *arguments], cwd=CHECKOUT, check=True)

    @property
    def variables(self):
        return json.loads(self.inventory.read_text())["all"]["vars"]


@contextmanager
def running(name, **nodes):
    lab = Lab(name)
    try:
        lab.down()
        lab.up(nodes)
        yield lab
    finally:
        lab.down()


class Node:
    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.preamble = ""  # for every script

    @property
    def address(self):
        return json.loads(self.lab.inventory.with_name("addresses.json").read_text())[self.name]

    def attempt(self, script, stdin=""):
        """Runs a shell script as root."""
        argv = [
            "ssh",
            "-F",
            self.lab.ssh_config,
            self.name,
            shlex.join(["sudo", "bash", "-ec", self.preamble + script]),
        ]
        return subprocess.run(argv, input=stdin, capture_output=True, encoding="utf-8", timeout=600, env=os.environ)

    def sh(self, script, stdin=""):
        result = self.attempt(script, stdin)
        assert result.returncode == 0, f"{self.name}: {script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    def read(self, path):
        return bytes.fromhex(self.sh(f"od -An -v -tx1 {shlex.quote(path)}")).decode()

    def write(self, path, text):
        self.sh(f"mkdir -p {shlex.quote(os.path.dirname(path))}; cat > {shlex.quote(path)}", text)

    def copy_in(self, folder, path):
        with subprocess.Popen(["tar", "-c", "-C", folder, "."], stdout=subprocess.PIPE) as tar:
            unpack = f"sudo mkdir -p {path} && sudo tar -x --no-same-owner --no-overwrite-dir -C {path}"
            subprocess.run(["ssh", "-F", self.lab.ssh_config, self.name, unpack], stdin=tar.stdout, check=True)

    def install(self, *packages):
        self.sh(f"apt-get update -q; DEBIAN_FRONTEND=noninteractive apt-get install -yq {shlex.join(packages)}")

    def import_probe_image(self):
        self.sh("docker image inspect probe >/dev/null 2>&1 || docker import http://mirror.lab/probe.tar probe")

    def docker_info(self):
        return json.loads(self.sh("docker info --format '{{json .}}'"))

    def fingerprint(self):
        """Differs if a file, package, device or service has changed."""
        return self.sh(
            "find /etc /usr /boot /var/lib /var/cache/apt /run/cdi /run/gpufleet -xdev "
            r"\( -path /var/lib/docker -o -path /var/lib/containerd -o -path /var/lib/wtmpdb -o -name __pycache__ "
            r"-o -name 'rpmdb.sqlite-*' \) "  # which every query of rpm's touches
            r"-prune -o ! -type d -printf '%p %s %m %C@\n' 2>/dev/null | sort || true; ls /dev /proc/driver; "
            "systemctl show -p Id -p InvocationID 'docker.service' 'containerd.service' 'nvidia*' | sort"
        ).splitlines()

    def reboot(self, to_the_end=True):
        question = f"cat /proc/sys/kernel/random/boot_id; systemctl is-system-running {'--wait' * to_the_end} || true"
        before = self.sh(question).split()[0]
        self.attempt("systemctl reboot")
        deadline = time.monotonic() + 600
        while (answer := self.attempt(question)).returncode or before in answer.stdout:
            assert time.monotonic() < deadline, f"{self.name} did not come back"
            time.sleep(0.5)
