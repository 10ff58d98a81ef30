#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _step
short_description: Do one step of a role on the node (internal)
description:
  - Serves the roles' action plugins, which check the options and send the code. It may change in any release.
author: The gpufleet project
extends_documentation_fragment:
  - gpufleet.core._common
options:
  library: {description: The packed source that the step needs., type: str, required: true}
  function: {description: The step., type: str, required: true}
  options: {description: What the step is given., type: dict, required: true}
  secrets: {description: Texts to keep out of an error., type: list, elements: str, required: true}
  keeps_record: {description: Whether changes are noted for undo., type: bool, required: true}
"""

EXAMPLES = r"""
- name: Use a role
  ansible.builtin.import_role:
    name: gpufleet.core.nvidia_driver
"""

import sys

sys.path[:] = filter(None, sys.path)  # files in the working directory must not pass for Python's own

import base64
import importlib
import json
import zlib
from typing import Any

# A JSONARGS module: Ansible fills this in. No JSON text can end the literal early.
ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""


def main() -> None:
    arguments = json.loads(ARGUMENTS)
    sources = json.loads(zlib.decompress(base64.b64decode(arguments["library"])))
    carried: dict[str, Any] = {"__name__": "carried"}
    exec(sources["gpufleet._base.carried"], carried)
    carried["install"](sources)
    print(importlib.import_module("gpufleet._base.outcome").of_step(arguments))


if __name__ == "__main__":
    main()
