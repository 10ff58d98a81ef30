#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_settings
short_description: Set the compute mode, persistence, power limit, clocks and ECC of GPUs
version_added: 0.1.0
description:
  - Every value is checked against each GPU's own limits before any is set. What is not given stays.
  - The settings last until the driver is unloaded. The role C(gpu_config) sets them again at each boot.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.libraries
options:
  gpus:
    description: Indexes or UUIDs. Without this or O(query), all.
    type: list
    elements: str
  query:
    description: A JMESPath condition on each GPU that M(gpufleet.core.gpu_facts) lists, or a filter of that list.
    type: str
  compute_mode:
    description: It is left pending on a GPU that is in use.
    type: str
    choices: [default, exclusive_process, prohibited]
  persistence:
    description: Persistence mode.
    type: bool
  power_limit:
    description: In watts.
    type: int
  memory_clock:
    description: The applications clock, in MHz.
    type: int
  graphics_clock:
    description: The applications clock, in MHz.
    type: int
  ecc:
    description: A change takes effect at the next reboot.
    type: bool
"""

EXAMPLES = r"""
- name: Cap the GPUs of the second socket
  gpufleet.core.gpu_settings:
    query: numa_node == `1`
    power_limit: 500
"""

from ..module_utils._gpu_config import tuning, tuning_rules
from ..module_utils._module import GPU_SETTINGS, LIBRARY_OPTIONS, Options, run_module

OPTIONS: Options = {**GPU_SETTINGS, "query": {"type": "str"}, **LIBRARY_OPTIONS}

if __name__ == "__main__":
    run_module(OPTIONS, lambda run, options: tuning.apply(run, tuning_rules.parse([options])))
