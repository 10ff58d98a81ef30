#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather facts about NVIDIA GPUs, their driver and the container engines
version_added: 0.1.0
description:
  - Reads the PCI bus, so it works with no driver. Where one is loaded, NVML adds the rest.
  - No GPU, no driver and a hung driver are states, not failures. It never loads the driver, and does not need root.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common.libraries
requirements:
  - nvidia-ml-py on the Ansible controller
attributes:
  check_mode:
    description: Runs the same in check mode.
    support: full
options:
  timeout:
    description: Seconds after which a driver that does not answer counts as hung.
    type: float
    default: 20
  rails:
    description:
      - The node's rails in their order, as RDMA devices such as V(mlx5_0), or ports such as V(mlx5_0:1).
      - Empty pairs each GPU with the NIC on its PCIe switch. The roles pass C(gpufleet_rails).
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Gather GPU facts
  gpufleet.core.gpu_facts:

- name: Show the models
  ansible.builtin.debug:
    msg: "{{ ansible_facts.gpufleet.gpus | map(attribute='model') }}"
  when: ansible_facts.gpufleet.state == 'ready'
"""

RETURN = r"""
ansible_facts:
  description: The facts, under C(gpufleet). A value that cannot be had is null.
  returned: always
  type: dict
  contains:
    gpufleet:
      description: All GPU facts.
      type: dict
      contains:
        state:
          description:
            - V(no_gpu), V(not_loaded) (no kernel module is loaded), V(ready), V(degraded) (some GPUs do not answer),
              V(hung), V(version_mismatch) (of library and loaded module), V(library_missing) or V(error).
          type: str
        problem:
          description: What is wrong with a loaded driver.
          type: str
        count:
          description: The number of GPUs on the PCI bus.
          type: int
        gpus:
          description:
            - One entry for each GPU, in bus order.
            - sysfs gives C(bus_id), C(device_id), C(subsystem_id), C(generation), C(numa_node) and C(kernel_driver).
            - Where C(responding) is true, NVML adds C(index), C(model), C(uuid), C(minor), C(memory_mib),
              C(compute_mode), C(persistence_mode), C(vbios_version), C(nvlinks) (each with C(link), C(active), C(peer)
              and C(peer_bus_id)) and C(mig) (C(enabled), C(pending) and C(instances), each with C(uuid), C(profile),
              C(memory_mib), C(gpu_instance) and C(compute_instance)).
            - C(minor) is the N of C(/dev/nvidiaN), and often differs from C(index).
          type: list
          elements: dict
        nvswitches:
          description: The bus ids of the NVSwitches.
          type: list
          elements: str
        driver:
          description: Its C(version), C(modules) (open or proprietary), C(nvml_version) and C(cuda_version).
          type: dict
        device_files:
          description: What C(/dev/nvidia*) held before NVML was called, which creates missing files.
          type: list
          elements: str
        rdma:
          description: The RDMA ports, and which of them serve the GPUs. docs/rails.md has the rules.
          type: dict
          contains:
            ports:
              description:
                - One entry for each port of C(/sys/class/infiniband), in bus order.
                - Each has C(device), C(port), C(bus_id), C(link_layer) (InfiniBand or Ethernet), C(state) (such as
                  ACTIVE, INIT or DOWN), C(physical_state), C(rate) (in Gb/s, null without a link), C(guid) and
                  C(node_guid) (16 hex digits), C(netdev), C(model), C(board) and C(firmware).
              type: list
              elements: dict
            rails:
              description:
                - The ports that are rails, each also with its C(number) and the bus ids of its C(gpus).
                - A rail has the place of its first GPU in bus order as its number, or its place in O(rails). It is
                  listed whether it is up or not.
              type: list
              elements: dict
            missing:
              description: The ports of O(rails) that the node lacks.
              type: list
              elements: str
            doubt:
              description: Why the PCI bus does not tell all of the rails, as in most virtual machines.
              type: str
            efa:
              description: Whether the node has AWS's Elastic Fabric Adapter, whose ports are not taken for rails.
              type: bool
        secure_boot:
          description: Whether Secure Boot is on.
          type: bool
        engines:
          description:
            - The C(path) and C(version) of each engine that is installed. The keys are C(docker), C(docker_snap),
              C(containerd), C(crio), C(podman), C(k3s) and C(rke2).
          type: dict
"""

from ..module_utils._module import LIBRARY_OPTIONS, Options, run_module
from ..module_utils._system import facts

OPTIONS: Options = {
    "timeout": {"type": "float", "default": facts.NVML_SECONDS},
    "rails": {"type": "list", "elements": "str", "default": []},
    **LIBRARY_OPTIONS,
}


if __name__ == "__main__":
    run_module(OPTIONS, lambda _, options: facts.as_result(options["timeout"], options["rails"]))
