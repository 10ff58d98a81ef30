#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: toml_config
short_description: Set and remove keys in a TOML file without losing anything
version_added: 0.1.0
description:
  - Tables merge deeply, and arrays are replaced, keeping the text of the items that stay. A commented-out key stays a
    comment. A missing file is created.
  - The edited text is parsed again, and is written only if it means exactly what was asked.
  - In O(absent), a number picks one table of an array of tables, counting from 0.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.editor
  - gpufleet.core._common.settings
  - gpufleet.core._common.libraries
requirements:
  - tomli on the Ansible controller, for nodes with Python older than 3.11
options:
  path:
    description: The file.
    type: path
    required: true
  literals:
    description:
      - Like O(settings), but each value is a string in TOML's own syntax. It serves for what Ansible cannot pass to a
        module, such as dates, times and C(inf).
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Let the toolkit manage device cgroups
  gpufleet.core.toml_config:
    path: /etc/nvidia-container-runtime/config.toml
    settings:
      nvidia-container-cli:
        no-cgroups: false
    absent:
      - [nvidia-container-runtime, debug]

- name: Set a date
  gpufleet.core.toml_config:
    path: /etc/site.toml
    literals:
      maintenance:
        next: "2027-01-15T06:00:00Z"
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
  sample: ["edit /etc/nvidia-container-runtime/config.toml"]
backup_file:
  description: The copy of the earlier file.
  returned: when O(backup=true) and a file changed
  type: str
"""

from ..module_utils._base.run import Run
from ..module_utils._module import EDITOR_OPTIONS, LIBRARY_OPTIONS, SETTINGS_OPTIONS, Options, run_module
from ..module_utils._toolkit import toml_config

OPTIONS: Options = {
    "path": {"type": "path", "required": True},
    "literals": {"type": "dict", "default": {}},
    **EDITOR_OPTIONS,
    **SETTINGS_OPTIONS,
    **LIBRARY_OPTIONS,
}


def work(run: Run, options: Options) -> None:
    toml_config.apply(run, toml_config.Request(**{name: options[name] for name in toml_config.Request._fields}))


if __name__ == "__main__":
    run_module(OPTIONS, work)
