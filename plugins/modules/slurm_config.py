#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_config
short_description: Edit slurm.conf or cgroup.conf, and the files they include, without losing anything
version_added: 0.1.0
description:
  - The definition that wins is the one edited, in whichever file it is. Keys ignore case, and keep their spelling.
  - Lists such as C(GresTypes), C(Gres), C(Features) and a partition's C(Nodes) are merged. An item takes the place of
    those about the same thing, so C(gpu:4) replaces a node's other GPUs and keeps its C(nic:1).
  - A record for several nodes is split where only some of them change. An unknown node or partition is added.
  - What Bright Cluster Manager generates is never changed. New settings go after its section.
  - The files are read again, and are written only if they mean exactly what was asked. No daemon is told.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.editor
options:
  path:
    description: The file. A missing one is created.
    type: path
    default: /etc/slurm/slurm.conf
  settings:
    description:
      - Keys and their values. A list is joined with commas, and null removes the key.
      - Put times such as C("24:00:00") in quotes, or YAML turns them into a number of seconds.
      - For keys that may repeat, such as C(Prolog) and C(SlurmctldHost), a list gives each value a line.
    type: dict
    default: {}
  nodes:
    description: From a node's name, or a host list, to the keys of its record. null removes a key.
    type: dict
    default: {}
  partitions:
    description: The same for partitions.
    type: dict
    default: {}
  absent:
    description: Settings to remove, with all their definitions.
    type: list
    elements: str
    default: []
  replace:
    description: Keys whose lists are replaced, and not merged.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Give four nodes two GPUs each
  gpufleet.core.slurm_config:
    settings:
      GresTypes: gpu
    nodes:
      gpu[01-04]:
        Gres: gpu:2
    partitions:
      work:
        OverSubscribe: "YES:8"
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
  sample: ["edit /etc/slurm/nodes.conf"]
backup_file:
  description: The copy of the first file that changed.
  returned: when O(backup=true) and a file changed
  type: str
"""

from ..module_utils._base.run import Run
from ..module_utils._module import EDITOR_OPTIONS, Options, run_module
from ..module_utils._slurm.conf import config_edit

OPTIONS: Options = {
    "path": {"type": "path", "default": "/etc/slurm/slurm.conf"},
    **{name: {"type": "dict", "default": {}} for name in ("settings", "nodes", "partitions")},
    **{name: {"type": "list", "elements": "str", "default": []} for name in ("absent", "replace")},
    **EDITOR_OPTIONS,
}


def work(run: Run, options: Options) -> None:
    config_edit.edit(run, config_edit.Request(**{name: options[name] for name in config_edit.Request._fields}))


if __name__ == "__main__":
    run_module(OPTIONS, work)
