"""Decides whether the roles serve a host, skip it or refuse it, and gives it a Python where it has none."""

from __future__ import annotations

import shlex
from typing import Any

from ansible.release import __version__ as ansible_core

from ..module_utils._base import versions
from ..module_utils._base.errors import GpufleetError
from ..module_utils._editors import key_value
from ..module_utils._packages import needs_rules
from ..module_utils._system import machine_rules, platform_rules
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options

# Plain shell, since the host may have no Python.
_PROBE = (
    "cat /etc/os-release; echo; echo PROBE_MACHINE=$(uname -m); echo PROBE_NAME=$(uname -n); "
    "echo PROBE_DRIVERS=$(for v in $(grep -ls 0x10de /sys/bus/pci/devices/*/vendor); do "
    "basename $(readlink ${v%vendor}driver || echo none); done); "
    "test -e /etc/gpufleet/gpus.json && echo PROBE_GPU_CONFIG=yes; "
    "grep -qs '\"has_begun\": true' /var/lib/gpufleet/upgrade.json && echo PROBE_UPGRADING=yes; "
    "sed -n 's/^ \"held_by\": /PROBE_LOCK=/p' /var/lib/gpufleet/lock.json 2>/dev/null; "
    "test -d /run/systemd/system && echo PROBE_SYSTEMD=yes; "
    f"test -e {platform_rules.IMAGE_MARKER} && echo PROBE_IMAGE=yes; "
    f"test -e {platform_rules.SCRATCH_MARKER} && echo PROBE_SCRATCH=yes; "
)


def _unfinished(found: dict[str, str]) -> str | None:
    locked = f"it is locked by {found['PROBE_LOCK']}" if "PROBE_LOCK" in found else None
    if "PROBE_UPGRADING" not in found:
        return locked and f"{locked}, and may be drained. If that run was cut short, run its playbook again"
    begun = "an upgrade has begun here, and has drained the node" + (f"; {locked}" if locked else "")
    return f"{begun}. Unless that goes on, finish it with upgrade.yml, or call it off with gpu_upgrade_cancel"


class ActionModule(StepAction):
    options = {**PLATFORM, "needs_gpu": {"type": "bool", "default": True}}

    def perform(self, options: Options) -> Options:
        self._settings, self._needs_gpu = options["platform"], options["needs_gpu"]
        result = {"changed": False, "skip": "", "python": "", "is_image": False, "actions": [], "pending": []}
        try:
            self._decide(result)
        except GpufleetError as error:
            result.update(failed=True, msg=str(error))
        return result

    def _decide(self, result: dict[str, Any]) -> None:
        named = self._templar.template(self.variables.get("ansible_python_interpreter", "auto"))
        pythons = platform_rules.PYTHONS if named.startswith("auto") else [named, *platform_rules.PYTHONS]
        found, result["python"] = self._probe(pythons)
        result["has_gpu_config"] = "PROBE_GPU_CONFIG" in found
        result["host_name"] = found["PROBE_NAME"]
        if self._needs_gpu and not self.variables.get("__platform_takes_lock") and (reason := _unfinished(found)):
            result.update(skip=reason, is_taken=True)
            self._display.warning(f"{self.variables['inventory_hostname']} was skipped: {reason}.")
            return
        is_image = result["is_image"] = "PROBE_IMAGE" in found
        if is_image and (model := self._settings["image_gpu"]):
            machine_rules.declared(str(model), "", False)  # a wrong name is refused before Python is installed
        if (
            self._needs_gpu
            and not is_image
            and (reason := platform_rules.skip_before_facts(found, found["PROBE_DRIVERS"].split()))
        ):
            result["skip"] = reason
            return
        if result["python"] and not self._gather(result):
            return
        system = platform_rules.check_host(found, found["PROBE_MACHINE"], is_image or "PROBE_SYSTEMD" in found)
        if warning := platform_rules.controller_warning(system, versions.parse(ansible_core)):
            self._display.warning(warning)
        if result["python"]:
            return
        result.update(changed=True, actions=[f"install {system.pythons[0]}"])
        if self._task.check_mode and not (is_image and "PROBE_SCRATCH" in found):
            result["skip"] = "it has no Python 3.9, without which the rest cannot be previewed"
            result["needs"] = needs_rules.of_role(system, found["PROBE_MACHINE"], [], system.pythons[:1])
            return
        result["python"] = self._install_python(system, pythons)
        self._gather(result)

    def _probe(self, pythons: list[str]) -> tuple[dict[str, str], str]:
        """The host's os-release with the probe's answers, and the first of `pythons` that suits."""
        suits = shlex.quote(platform_rules.PYTHON_SUITS)
        tries = (f"{{ {name} -B -c {suits} 2>/dev/null && echo PROBE_PYTHON={n}; }}" for n, name in enumerate(pythons))
        probe = self._low_level_execute_command(f"{_PROBE}{' || '.join(tries)}; true", sudoable=False)
        found = key_value.parse(probe["stdout"])
        if "PROBE_MACHINE" not in found:
            raise GpufleetError(f"Cannot run a shell command on this host: {probe['stderr'].strip()}")
        return found, pythons[int(found["PROBE_PYTHON"])] if "PROBE_PYTHON" in found else ""

    def _gather(self, result: dict[str, Any]) -> bool:
        """Says whether the roles go on."""
        if not self._needs_gpu:
            return True
        self.variables = {**self.variables, "ansible_python_interpreter": result["python"]}
        facts = self.gather_facts()
        result.update({name: value for name, value in facts.items() if name not in ("changed", "actions")})
        if not facts.get("failed") and not result["is_image"]:
            result["skip"] = platform_rules.skip_after_facts(facts["ansible_facts"]["gpufleet"]) or ""
        return not (facts.get("failed") or result["skip"])

    def _install_python(self, system: platform_rules.Distribution, pythons: list[str]) -> str:
        settings, said = self._settings, ""
        variables = {**platform_rules.proxy_environment(settings), "DEBIAN_FRONTEND": "noninteractive"}
        words = [f"{name}={value}" for name, value in {**variables, "NEEDRESTART_SUSPEND": "1"}.items()]
        for argv in platform_rules.python_commands(system, int(settings["lock_timeout"])):
            # Through stdin, since a proxy's address may hold a password.
            script = f"{shlex.join(['env', *words, 'timeout', '3600', *argv])} </dev/null 2>&1\n"
            shell = f"{self._compute_environment_string()} /bin/sh"
            said += self._low_level_execute_command(shell, in_data=script.encode())["stdout"]
            if python := self._probe(pythons)[1]:
                return python
        tail = "\n".join(said.strip().splitlines()[-15:])
        raise GpufleetError(f"This host has no Python 3.9 or newer, and none could be installed. Install one:\n{tail}")
