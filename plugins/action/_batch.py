"""Writes a cloud's documents on the controller."""

from __future__ import annotations

import json
import os
import re
import shlex
from contextlib import nullcontext
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._base import files
from ..module_utils._base.errors import GpufleetError, about
from ..module_utils._doctor import report_rules
from ..plugin_utils._batch import azure, google
from ..plugin_utils._step_options import automatic, required

_TEXTS = "name image machine boot_image region gpu_type driver_version shm_size existing directory"
_MIRRORS = (f"{part}_{name}" for part in ("toolkit", "docker") for name in ("repo_url", "key_url", "key_fingerprint"))
_NODE = {
    **required(str, "toolkit_version", "proxy", "no_proxy", *_MIRRORS),
    **required(bool, "install_docker", "no_add_repos"),
    **automatic("default", "cdi", "no_cgroups"),
    "cgroup_driver": {"type": "str", "choices": ["", "cgroupfs", "systemd"]},
    "ignore": {"type": "list", "elements": "str"},
}
_OPTIONS = {
    **required(str, *_TEXTS.split(), "azure_storage", "azure_node_agent"),
    **required(int, "nodes", "warm_nodes", "gpus", "disk_gb", "wait"),
    **required(bool, "torchrun", "spot"),
    **required(dict, "environment"),
    **automatic("install_driver", "gpus_flag"),
    "provider": {"type": "str", "required": True},
    "command": {"type": "raw"},
    "docker_options": {"type": "list", "elements": "str"},
    "node": {"type": "dict", "options": _NODE},
}
_PROVIDERS = {"google": google.bundle, "azure": azure.bundle}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            # As plain values, since Ansible has types of its own. A date becomes null, and is refused.
            return self._make(json.loads(json.dumps(self.validate_argument_spec(_OPTIONS)[1], default=lambda _: None)))
        except (GpufleetError, OSError) as error:
            return {"failed": True, "msg": str(error)}

    def _make(self, options: dict[str, Any]) -> dict[str, Any]:
        if options["provider"].lower() not in _PROVIDERS:
            raise GpufleetError("Set cloud_batch_provider to google or azure.")
        for name, least in {"nodes": 1, "warm_nodes": 0, "gpus": 0, "disk_gb": 0, "wait": 1}.items():
            if options[name] < least:
                raise GpufleetError(f"cloud_batch_{name} must be at least {least}.")
        report_rules.check_ignored(options["node"]["ignore"])
        source = os.path.expanduser(options["existing"])
        if source and not os.path.exists(source):
            raise GpufleetError(f"{source}: no such file. Check cloud_batch_existing.")
        with about(source) if source else nullcontext():
            existing = files.read_text(source) if source else None
            made = _PROVIDERS[options["provider"].lower()](options, options["node"], existing)
        directory = files.resolve(os.path.expanduser(options["directory"]))
        paths = {name: f"{directory}/{name}" for name in made.files}
        changed = [name for name, text in made.files.items() if files.read(paths[name]) != text.encode()]
        if not self._task.check_mode:
            files.make_directory(directory)
            with files.locked(directory):
                for name in changed:
                    _write(paths[name], made.files[name], source)
        commands = [[re.sub(r"\{(.*)\}", lambda m: paths.get(m[1], m[0]), w) for w in argv] for argv in made.commands]
        heading = f"{'Would write' if self._task.check_mode else 'Wrote'} {', '.join(paths)} in {directory}"
        return {"changed": bool(changed), "lines": [heading, *made.notes, "Then run:", *map(shlex.join, commands)]}


def _write(path: str, text: str, source: str) -> None:
    """What is the user's own is backed up. New files are private, as a job's variables may be secrets."""
    if (earlier := files.read(path)) and (b"gpufleet" not in earlier or (source and os.path.samefile(source, path))):
        files.back_up(path, earlier)
    files.replace(path, text.encode(), mode=0o600)
