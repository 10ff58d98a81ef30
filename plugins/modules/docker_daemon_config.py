#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_daemon_config
short_description: Merge settings into Docker's daemon.json without losing any
version_added: 0.1.0
description:
  - Mappings merge deeply. Lists merge by meaning. C(exec-opts), C(labels), C(storage-opts) and C(dns-opts) merge by
    name, C(default-address-pools) by base, and registries, DNS servers, hosts and the like as sets. Any other list is
    replaced. In O(absent), a list's item goes by its name or value.
  - Refuses a result that would stop Docker, including faults that C(dockerd --validate) passes, such as an undefined
    default runtime or a key that the systemd unit also passes as a flag.
author: The gpufleet project (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.core._common
  - gpufleet.core._common.editor
  - gpufleet.core._common.settings
  - gpufleet.core._common.activation
options:
  path:
    description:
      - The file. By default the one that C(docker.service) reads, usually C(/etc/docker/daemon.json), or the snap's
        where that is the only Docker.
    type: path
  replace:
    description: Top-level keys of O(settings) whose value replaces the file's, instead of merging with it.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Add a mirror and a label, and drop an old label and a log option
  gpufleet.core.docker_daemon_config:
    settings:
      registry-mirrors: [https://mirror.example.org]
      labels: [rack=a7]
    absent:
      - [labels, room]
      - [log-opts, max-file]
    activate: true

- name: Use exactly these DNS servers in an image
  gpufleet.core.docker_daemon_config:
    root: /srv/images/gpu
    settings:
      dns: [192.0.2.53]
    replace: [dns]
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
  sample: ["edit /etc/docker/daemon.json", "reload docker.service for runtimes"]
pending:
  description: What is left undone to spare running work, with the reason.
  returned: always
  type: list
  elements: str
backup_file:
  description: The copy of the earlier file.
  returned: when O(backup=true) and a file changed
  type: str
"""

from functools import partial

from ..module_utils._base.data import key_paths
from ..module_utils._base.run import Run
from ..module_utils._engines.docker import daemon_json, installation
from ..module_utils._engines.docker.merge_rules import SettingsRequest
from ..module_utils._module import ACTIVATION_OPTIONS, EDITOR_OPTIONS, SETTINGS_OPTIONS, Options, activation, run_module

OPTIONS: Options = {
    "path": {"type": "path"},
    "replace": {"type": "list", "elements": "str", "default": []},
    **EDITOR_OPTIONS,
    **SETTINGS_OPTIONS,
    **ACTIVATION_OPTIONS,
}


def work(run: Run, options: Options) -> None:
    request = SettingsRequest(options["settings"], absent=key_paths(options["absent"]), replace=options["replace"])
    edit = partial(daemon_json.edit_settings, request=request, activation=activation(options))
    installation.work_on(run, options["path"], options["root"], options["user"], edit)


if __name__ == "__main__":
    run_module(OPTIONS, work)
