#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _step
short_description: Do one step of a role on the node (internal)
description:
  - Serves the action of the same name, which reads the variables and sends the code. It may change in any release.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
options:
  function: {description: The function of the library to call., type: str, required: true}
  library: {description: The packed source that the function needs., type: str, required: true}
  request: {description: "What the function is given, as JSON.", type: str, required: true}
  keeps_compiled: {description: Whether the compiled source is kept until the next boot., type: bool, default: false}
"""

EXAMPLES = r"""
- name: Use a role
  ansible.builtin.import_role:
    name: gpufleet.core.nvidia_driver
"""

import importlib

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import carried

# no_log keeps the source and the users' secrets out of -vvv and the node's syslog.
OPTIONS = {
    "function": {"type": "str", "required": True},
    "library": {"type": "str", "required": True, "no_log": True},
    "request": {"type": "str", "required": True, "no_log": True},
    "keeps_compiled": {"type": "bool", "default": False},
}


def main() -> None:
    module = AnsibleModule(argument_spec=OPTIONS, supports_check_mode=True)
    carried.make_importable(module.params["library"], keeps_compiled=module.params["keeps_compiled"])
    result = importlib.import_module("gpufleet._node.dispatch").answer(
        module.params["function"],
        module.params["request"],
        check_mode=module.check_mode,
        with_diff=module._diff,
        logs=not module.no_log,
    )
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)


if __name__ == "__main__":
    main()
