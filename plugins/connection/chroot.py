# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The connection to an image's root directory."""

from __future__ import annotations

DOCUMENTATION = r"""
name: chroot
short_description: Run tasks in a root directory on the Ansible controller, and leave that machine as it is
description:
  - Each command gets its own mount, process, IPC and host name namespaces. So no mount and no process outlives it,
    however it ends.
  - The image sees none of the build host's disks, GPUs, firmware or services, and cannot load modules or set kernel
    parameters. It shares the build host's network.
  - This guards against accidents. It does not contain an image that you do not trust.
  - Ansible must run as root.
author: The gpufleet project (!UNKNOWN)
options:
  root:
    description:
      - The image's root directory, as an absolute path.
      - The playbook C(image) sets the last of these variables itself, to preview a copy of a tarball.
    type: str
    vars:
      - name: inventory_hostname
      - name: ansible_host
      - name: gpufleet_image_root
      - name: gpufleet_image_preview_root
  shared_files:
    description:
      - Files of the build host that the image sees at the same path, read-only, while a command runs.
      - Add C(/etc/hosts) for a mirror that is named only there, or a signing key that must not stay in the image.
    type: list
    elements: str
    default: [/etc/resolv.conf]
    vars:
      - name: gpufleet_image_shared_files
  launcher:
    description:
      - For an image on another machine, the words of a command that runs its last argument in a shell there, such as
        C([ssh, head]). That machine is then the build host, and its user needs to be root or have C(sudo -n).
    type: list
    elements: str
    default: []
    vars:
      - name: gpufleet_image_launcher
  launcher_python:
    description: A Python 3.9 or newer on that machine.
    type: str
    default: python3
    vars:
      - name: gpufleet_image_launcher_python
"""

import inspect
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError, AnsibleFileNotFound
from ansible.plugins.connection import ConnectionBase

from ..module_utils._base.errors import GpufleetError
from ..module_utils._image import root_directory
from ..module_utils._system.platform_rules import IMAGE_MARKER
from ..plugin_utils import _enter_image

_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "USER": "root",
    "LANG": "C.UTF-8",
    "SYSTEMD_OFFLINE": "1",
}
_INHERITED = ("http_proxy", "https_proxy", "no_proxy")


class Connection(ConnectionBase):
    transport = "gpufleet.core.chroot"
    default_user = "root"
    has_pipelining = True
    always_pipeline_modules = True  # so that Ansible leaves no folder of its own in the image
    has_tty = False

    def _connect(self) -> Connection:
        try:
            if not self.get_option("launcher"):
                root_directory.check_enterable(self.get_option("root"))
        except GpufleetError as error:
            raise AnsibleConnectionFailure(str(error)) from None
        self._connected = True
        return self

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        super().exec_command(cmd, in_data, sudoable)
        # Not a pipe, since `communicate` stops feeding one after its first timeout.
        with open(os.memfd_create("stdin"), "w+b") as source:
            source.write(in_data or b"")
            source.seek(0)
            result = self._run(cmd, stdin=source)
        return result.returncode, result.stdout, result.stderr

    def put_file(self, in_path: str, out_path: str) -> None:
        super().put_file(in_path, out_path)
        if not os.path.exists(in_path):
            raise AnsibleFileNotFound(f"{in_path}: no such file on the Ansible controller.")
        with open(in_path, "rb") as source:
            self._transfer(f"cat > {shlex.quote(out_path)}", stdin=source)

    def fetch_file(self, in_path: str, out_path: str) -> None:
        super().fetch_file(in_path, out_path)
        with open(out_path, "wb") as target:
            self._transfer(f"cat < {shlex.quote(in_path)}", stdout=target)

    def close(self) -> None:
        self._connected = False

    def _transfer(self, command: str, **streams: Any) -> None:
        """Copy a file from inside, so that the image's links cannot lead to the build host's files."""
        result = self._run(command, **streams)
        if result.returncode:
            raise AnsibleError(f"Cannot copy a file to or from the image: {result.stderr.decode(errors='replace')}")

    def _run(self, command: str, **streams: Any) -> subprocess.CompletedProcess[bytes]:
        self._display.vvv(f"EXEC {command}", host=self.get_option("root"))
        command_line = self._through_launcher if self.get_option("launcher") else self._on_controller
        argv, environment = command_line(command)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        with subprocess.Popen(argv, env=environment, **streams) as process:
            try:
                output = _while_ansible_runs(process)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(argv, process.returncode, *output)
        if result.stderr.startswith(_enter_image.FAILURE.encode()):
            raise AnsibleConnectionFailure(result.stderr.decode(errors="replace").strip())
        return result

    def _on_controller(self, command: str) -> tuple[list[str], dict[str, str]]:
        arguments = (str(os.getpid()), os.path.realpath(self.get_option("root")), IMAGE_MARKER, command)
        inherited = {name: value for name, value in os.environ.items() if name.lower() in _INHERITED}
        argv = [sys.executable, "-I", _enter_image.__file__, *arguments, *self.get_option("shared_files")]
        return argv, {**inherited, **_ENVIRONMENT}

    def _through_launcher(self, command: str) -> tuple[list[str], dict[str, str]]:
        settings = (f"{name}={value}" for name, value in _ENVIRONMENT.items())
        script = (self.get_option("launcher_python"), "-I", "-c", inspect.getsource(_enter_image))
        arguments = ("", self.get_option("root"), IMAGE_MARKER, command, *self.get_option("shared_files"))
        line = shlex.join(["env", "-i", *settings, *script, *arguments])
        return [*self.get_option("launcher"), f'$([ "$(id -u)" = 0 ] || echo sudo -n) {line}'], dict(os.environ)


def _while_ansible_runs(process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
    """Wait for the output, but not once ansible-playbook was killed: this worker would go on building unseen."""
    parent = os.getppid()
    while os.getppid() == parent:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=1)
    raise AnsibleConnectionFailure("Ansible has ended.")
