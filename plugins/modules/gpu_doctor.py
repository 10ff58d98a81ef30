#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_doctor
short_description: Say why a container or job sees no GPU
version_added: 0.1.0
description:
  - Checks the node from the PCI bus to Slurm, and names the first cause of a fault with its evidence and its fix.
  - It changes nothing, and does not need root. What it could not check is listed. The findings are in docs/findings.md.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common.doctor
  - gpufleet.core._common.libraries
options:
  container:
    description: A local Docker or Podman image in which to run C(nvidia-smi), as proof. Not done in check mode.
    type: str
  cuda:
    description: Also initialise CUDA through libcuda.
    type: bool
    default: false
  rails:
    description:
      - The node's rails in their order, such as V(mlx5_0) or V(mlx5_0:1), as in C(gpufleet_rails). Each has to be up.
      - Empty pairs each GPU with the NIC on its PCIe switch.
    type: list
    elements: str
    default: []
  expected_rails:
    description: The least number of rails to expect up. Without it, one that has never worked is no error.
    type: int
    default: 0
  timeout:
    description: Seconds after which a probe counts as hung. The two proofs get three times that.
    type: float
    default: 20
  fail_on:
    description:
      - When the task fails. V(lasting_error) lets pass the errors for which only a reboot, or an engine's restart,
        is lacking.
    type: str
    choices: [never, error, lasting_error]
    default: never
"""

EXAMPLES = r"""
- name: Stop at a node whose GPUs are not usable
  gpufleet.core.gpu_doctor:
    gpus: 8
    fail_on: error
"""

RETURN = r"""
report:
  description: What C(gpufleet doctor --json) prints. Its fields are in docs/doctor.md.
  returned: always
  type: dict
  sample: {format: 1, status: ok, usable: true, findings: [], unchecked: []}
lines:
  description: The findings and what was not checked, as text.
  returned: always
  type: list
  elements: str
"""

from ..module_utils._base.run import Run
from ..module_utils._doctor import verdict
from ..module_utils._module import DOCTOR_OPTIONS, SITES_POLICY, Options, run_module
from ..module_utils._system.seen_rules import PROBE_SECONDS, Request

OPTIONS: Options = {
    "container": {"type": "str"},
    "cuda": {"type": "bool", "default": False},
    "rails": {"type": "list", "elements": "str", "default": []},
    "expected_rails": {"type": "int", "default": 0},
    "timeout": {"type": "float", "default": PROBE_SECONDS},
    "fail_on": {"type": "str", "choices": ["never", "error", "lasting_error"], "default": "never"},
    **DOCTOR_OPTIONS,
}


def work(run: Run, options: Options) -> Options:
    given = {name: options[name] for name in (*SITES_POLICY, "timeout", "cuda", "container", "rails", "expected_rails")}
    return verdict.examine(Request(**given, is_preview=run.check_mode), options["fail_on"])


if __name__ == "__main__":
    run_module(OPTIONS, work)
