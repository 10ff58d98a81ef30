#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_mig
short_description: Give GPUs a MIG layout
version_added: 0.1.0
description:
  - Changes only the GPUs that differ, and none if one of those is in use or cannot have its layout.
  - The CDI spec follows.
  - It tells no scheduler, and instances do not outlive a reboot. The role C(gpu_config) sees to both.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.libraries
options:
  layout:
    description:
      - Entries as in nvidia-mig-parted's files, with C(devices) (V(all), indexes or UUIDs), C(mig-enabled),
        C(mig-devices) and C(device-filter). A GPU that none names stays as it is.
    type: list
    elements: dict
    default: []
  config_file:
    description: Such a file on the Ansible controller, in place of O(layout).
    type: str
  config_name:
    description: Which of its C(mig-configs).
    type: str
"""

EXAMPLES = r"""
- name: Halve the first GPU
  gpufleet.core.gpu_mig:
    layout:
      - devices: [0]
        mig-enabled: true
        mig-devices: {3g.40gb: 2}
"""

from ..module_utils._gpu_config import mig, mig_rules
from ..module_utils._module import LIBRARY_OPTIONS, Options, run_module

OPTIONS: Options = {
    "layout": {"type": "list", "elements": "dict", "default": []},
    **{name: {"type": "str"} for name in ("config_file", "config_name")},
    **LIBRARY_OPTIONS,
}

if __name__ == "__main__":
    run_module(OPTIONS, lambda run, options: mig.apply(run, mig_rules.parse(options["layout"])))
