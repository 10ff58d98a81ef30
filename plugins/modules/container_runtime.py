#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: container_runtime
short_description: Register the nvidia runtime with a container engine
version_added: 0.1.0
description:
  - Adds the C(nvidia) runtime to the engine's configuration, optionally as the default and with CDI.
  - An C(nvidia) runtime that is already there keeps its program.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.editor
  - gpufleet.core._common.activation
  - gpufleet.core._common.libraries
options:
  engine:
    description:
      - The engine. V(containerd) with no O(path) means k3s or RKE2 where theirs is the only one.
      - V(podman) needs no runtime, only a CDI spec that it can read, which O(activate) generates.
    type: str
    choices: [docker, containerd, crio, podman, k3s, rke2]
    default: docker
  path:
    description:
      - The engine's configuration file, by default the one that its systemd unit reads. For containerd it is the main
        file, whose imports are followed. For CRI-O it is the drop-in, by default
        C(/etc/crio/crio.conf.d/99-nvidia.toml).
    type: path
  default:
    description: V(true) makes nvidia the default runtime, and V(false) stops it being that. Left out, nothing changes.
    type: bool
  cdi:
    description:
      - Turn CDI on or off, for C(--device nvidia.com/gpu=0). Left out, nothing changes.
      - With O(state=absent), V(true) removes the setting. It otherwise stays, since other vendors' devices use CDI too.
    type: bool
  enable_cri:
    description: Take CRI out of containerd's C(disabled_plugins). Without this, such a file is refused.
    type: bool
    default: false
  state:
    description: V(absent) removes the runtime, and its place as the default.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Give Docker's containers GPUs
  gpufleet.core.container_runtime:
    engine: docker
    default: true
    cdi: true
    activate: true

- name: Let Kubernetes pods ask for the nvidia runtime
  gpufleet.core.container_runtime:
    engine: containerd
    activate: true

- name: Undo the first
  gpufleet.core.container_runtime:
    engine: docker
    cdi: true
    state: absent
    activate: true
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
  sample: ["edit /etc/docker/daemon.json", "reload docker.service for runtimes"]
pending:
  description: What is left undone to spare running work, with the reason.
  returned: always
  type: list
  elements: str
backup_file:
  description: The copy of the earlier file.
  returned: when O(backup=true) and a file changed
  type: str
"""

from ..module_utils._base.run import Run
from ..module_utils._engines import runtime
from ..module_utils._engines.request_rules import RuntimeRequest
from ..module_utils._module import ACTIVATION_OPTIONS, EDITOR_OPTIONS, LIBRARY_OPTIONS, Options, activation, run_module

OPTIONS: Options = {
    "engine": {
        "type": "str",
        "choices": ["docker", "containerd", "crio", "podman", "k3s", "rke2"],
        "default": "docker",
    },
    "path": {"type": "path"},
    "default": {"type": "bool"},
    "cdi": {"type": "bool"},
    "enable_cri": {"type": "bool", "default": False},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    **EDITOR_OPTIONS,
    **ACTIVATION_OPTIONS,
    **LIBRARY_OPTIONS,
}


def work(run: Run, options: Options) -> None:
    request = RuntimeRequest(
        present=options["state"] == "present",
        default=options["default"],
        cdi=options["cdi"],
        enable_cri=options["enable_cri"],
    )
    place = {name: options[name] for name in ("path", "root", "user")}
    runtime.edit(run, options["engine"], request, activation(options), **place)


if __name__ == "__main__":
    run_module(OPTIONS, work)
