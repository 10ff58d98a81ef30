#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_gres
short_description: Write nodes' GPUs into gres.conf
version_added: 0.1.0
description:
  - The nodes' GPU records are replaced. Those of other nodes and of other resources stay, as do comments and C(Flags).
    Nodes that are alike share a line.
  - The slurm.conf beside the file says how many sockets and cores each node has, and which other nodes a line without
    C(NodeName) serves. It is not changed; give RV(nodes) to M(gpufleet.core.slurm_config).
  - Where no affinity is given, that in the file is kept, and thread numbers in C(CPUs) become C(Cores).
  - No daemon is told. Changing the number of a node's GPUs ends the jobs that use them.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.editor
  - gpufleet.core._common.libraries
options:
  path:
    description: The file. A missing one is created.
    type: path
    default: /etc/slurm/gres.conf
  nodes:
    description:
      - From a node's name, or a host list, to its GPUs. The name C(*) writes lines without C(NodeName). Left out, the
        GPUs of this host are discovered.
      - The GPUs are a number, a mapping, or a list of mappings in bus order.
      - >-
        A mapping has any of C(count) (1), C(type), C(minor) (the N of C(/dev/nvidiaN); by default its place in the
        list), C(socket) or C(cores) (Slurm's core numbers, of one whole socket), C(links) (the number of NVLinks to
        each GPU, and -1 for itself) and C(mig) (a list of instances, each with C(profile), and C(caps), the minors of
        its two files under C(/dev/nvidia-caps)).
    type: dict
  autodetect:
    description:
      - How Slurm finds the GPUs. V(off) lists their files.
      - V(auto) is V(nvml) where the GPUs are discovered, Slurm has that plugin, and the cores that it would detect are
        whole sockets. Otherwise it is V(off).
    type: str
    default: auto
    choices: [auto, nvml, nvidia, "off"]
  shards:
    description: Shards for each GPU. Slurm spreads them evenly, so they show only in RV(nodes).
    type: int
    default: 0
  mps:
    description: The same for MPS, usually 100.
    type: int
    default: 0
"""

EXAMPLES = r"""
- name: Describe the GPUs of a rack
  gpufleet.core.slurm_gres:
    nodes:
      gpu[01-16]:
        - {type: h100, count: 4, socket: 0}
        - {type: h100, count: 4, socket: 1}
  register: gres

- name: Tell Slurm's controller
  gpufleet.core.slurm_config:
    settings: {GresTypes: gpu}
    nodes: "{{ gres.nodes }}"
"""

RETURN = r"""
nodes:
  description: What slurm.conf has to say of the nodes.
  returned: always
  type: dict
  sample: {"gpu[01-16]": {"Gres": "gpu:h100:8"}}
actions:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
backup_file:
  description: The copy of the first file that changed.
  returned: when O(backup=true) and a file changed
  type: str
"""

from ..module_utils._base.run import Run
from ..module_utils._module import EDITOR_OPTIONS, LIBRARY_OPTIONS, Options, run_module
from ..module_utils._slurm.conf import gres_edit

OPTIONS: Options = {
    "path": {"type": "path", "default": "/etc/slurm/gres.conf"},
    "nodes": {"type": "dict"},
    "autodetect": {"type": "str", "default": "auto", "choices": ["auto", "nvml", "nvidia", "off"]},
    **{name: {"type": "int", "default": 0} for name in ("shards", "mps")},
    **EDITOR_OPTIONS,
    **LIBRARY_OPTIONS,
}


def work(run: Run, options: Options) -> Options:
    return gres_edit.edit(run, gres_edit.Request(**{name: options[name] for name in gres_edit.Request._fields}))


if __name__ == "__main__":
    run_module(OPTIONS, work)
