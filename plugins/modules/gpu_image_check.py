#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_image_check
short_description: Tell whether an image will get a GPU
version_added: 0.1.0
description:
  - Holds an image's variables and labels against what a runtime needs, and gives the lines that its Dockerfile lacks.
  - It starts no container and pulls nothing. The rules are in docs/image-contract.md.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common.libraries
attributes:
  check_mode:
    description: Runs the same in check mode.
    support: full
options:
  image:
    description:
      - On the host, an image that Docker or Podman has, or the path of a Dockerfile, of the output of
        C(docker inspect), or of an OCI config.
    type: str
    required: true
  runtime:
    description: What is to run it.
    type: str
    required: true
    choices: [docker, kubernetes, mesos, cos, enroot, apptainer]
  mesos_version:
    description: The agent's release.
    type: str
    default: 1.11.0
  driver:
    description: The driver's version on the node that is to run it. Without this or O(cuda), the host's own counts.
    type: str
  cuda:
    description: The newest CUDA that this driver runs, such as V(12.2). It follows from O(driver) for known branches.
    type: str
  arch:
    description: The compute capability of that node's GPUs, such as V(9.0).
    type: str
  brand:
    description: Their brand as NVML names it, such as V(nvidia) or V(tesla).
    type: str
  mode:
    description:
      - The toolkit's mode on that node, for V(docker) and V(kubernetes). Only V(legacy) enforces the image's
        capabilities and requirements. Without O(driver) and O(cuda), the host's own counts.
    type: str
    choices: [legacy, jit-cdi, cdi]
  build_args:
    description: Values for a Dockerfile's C(ARG) lines. C(TARGETARCH) and its kin are the host's unless given.
    type: dict
  fail:
    description: Whether the task fails unless the image gets a GPU.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Check an image before it is handed to Pyxis
  gpufleet.core.gpu_image_check:
    image: registry.example.org/train:7
    runtime: enroot
"""

RETURN = r"""
gets_gpu:
  description: The verdict. Null where it rests on a base image that is not at hand, or on a fact of the node.
  returned: always
  type: bool
findings:
  description: Each with its C(id), C(severity) and C(summary).
  returned: always
  type: list
  elements: dict
lines:
  description: The C(LABEL) and C(ENV) lines to add.
  returned: always
  type: list
  elements: str
unchecked:
  description: What could not be checked.
  returned: always
  type: list
  elements: str
"""

from ..module_utils._base.errors import VerdictError
from ..module_utils._base.run import Run
from ..module_utils._image_check import contract_rules, inspection
from ..module_utils._module import LIBRARY_OPTIONS, Options, run_module

OPTIONS: Options = {
    "image": {"type": "str", "required": True},
    "runtime": {"type": "str", "required": True, "choices": list(contract_rules.RUNTIMES)},
    "mesos_version": {"type": "str", "default": contract_rules.LAST_MESOS},
    **{name: {"type": "str"} for name in ("driver", "cuda", "arch", "brand")},
    "mode": {"type": "str", "choices": list(contract_rules.MODES)},
    "build_args": {"type": "dict"},
    "fail": {"type": "bool", "default": True},
    **LIBRARY_OPTIONS,
}


def work(run: Run, options: Options) -> contract_rules.Verdict:
    verdict = inspection.check(inspection.Request(**{name: options[name] for name in inspection.Request._fields}))
    if options["fail"] and not verdict["gets_gpu"]:
        raise VerdictError(contract_rules.terminal(verdict), verdict)
    return verdict


if __name__ == "__main__":
    run_module(OPTIONS, work)
