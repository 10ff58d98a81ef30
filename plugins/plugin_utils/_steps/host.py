"""Decides whether the roles serve a host, skip it or refuse it, and gives it a Python where it has none."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from ansible.release import __version__ as ansible_core

from ...module_utils._base import versions
from ...module_utils._base.errors import GpufleetError
from ...module_utils._editors import key_value
from ...module_utils._system import machine_rules, platform_rules
from .._step_action import Result, StepAction
from .._summary.account import Kind

# Plain shell, since the host may have no Python.
_PROBE = (
    "cat /etc/os-release; echo; echo PROBE_MACHINE=$(uname -m); echo PROBE_NAME=$(uname -n); "
    "echo PROBE_DRIVERS=$(for v in $(grep -ls 0x10de /sys/bus/pci/devices/*/vendor); do "
    "basename $(readlink ${v%vendor}driver || echo none); done); "
    "test -e /etc/gpufleet/gpus.json && echo PROBE_GPU_CONFIG=yes; "
    "grep -qs '\"has_begun\": true' /var/lib/gpufleet/upgrade.json && echo PROBE_UPGRADING=yes; "
    "test -e /var/lib/gpufleet/draining.json && echo PROBE_DRAINING=yes; "
    "sed -n 's/^ \"held_by\": /PROBE_LOCK=/p' /var/lib/gpufleet/lock.json 2>/dev/null; "
    "test -d /run/systemd/system && echo PROBE_SYSTEMD=yes; "
    f"test -e {platform_rules.IMAGE_MARKER} && echo PROBE_IMAGE=yes; "
    f"test -e {platform_rules.SCRATCH_MARKER} && echo PROBE_SCRATCH=yes; "
)


def look(step: StepAction) -> Result:
    """Probe a host for the roles that need a GPU, and gather its facts."""
    result = probe_for_gpus(step)
    if not step.notes.skip:
        result |= gather(step)
    return with_notes(step, result)


def look_at_any(step: StepAction) -> Result:
    """Find or install the Python of a host that needs no GPU. Once is enough for a run."""
    step.shared  # noqa: B018  # a wrong variable is refused before any change
    result: Result = {"changed": False, "actions": [], "pending": []}
    if not step.notes.is_supported:
        found = _probe(step)
        result |= _prepare(step, found, _supported_system(step, found))
    return {**result, "python": step.notes.python, "is_image": step.notes.is_image}


def find_python(step: StepAction) -> str:
    """Find a host's Python, on any distribution and with no change. Give a reason to skip it, if it has no GPU."""
    found = _probe(step)
    skip = platform_rules.skip_before_facts(found, found["PROBE_DRIVERS"].split())
    if skip and not step.shared.expected_gpus:
        return skip
    if not step.notes.python:
        raise GpufleetError("This host has no Python 3.9 or newer. Install one, or run site.yml.")
    return ""


def probe_for_gpus(step: StepAction) -> Result:
    """Do all that the shell can tell. Unless the notes then say to skip the host, it has a Python."""
    notes, image_gpu = step.notes, step.shared.image_gpu
    found = _probe(step)
    notes.skip, notes.is_taken = "", False
    result: Result = {"changed": False, "actions": [], "pending": []}
    if not step.variable("__gpufleet_takes_lock") and (reason := _unfinished_work(found)):
        notes.skip, notes.is_taken = reason, True
        step._display.warning(f"{step.host} was skipped: {reason}.")
        return result
    if "PROBE_DRAINING" in found and not step.variable("__gpufleet_takes_lock"):
        step.tell(
            Kind.NOTICE,
            "this node is draining for an upgrade. Run upgrade.yml to finish the upgrade, or with gpu_upgrade_cancel "
            "to call it off",
        )
    if notes.is_image and image_gpu:
        machine_rules.declared(image_gpu, "", secure_boot=False)  # a wrong name is refused before Python is installed
    if not notes.is_image:
        notes.skip = platform_rules.skip_before_facts(found, found["PROBE_DRIVERS"].split()) or ""
    if notes.skip:
        return result
    try:
        system = _supported_system(step, found)
    except GpufleetError:
        if notes.python and not gather(step).get("failed") and notes.skip:  # its NVIDIA devices are no GPUs
            return result
        raise
    result |= _prepare(step, found, system)
    if not notes.python:
        notes.skip = "it has no Python 3.9, without which the rest cannot be previewed"
    return result


def with_notes(step: StepAction, result: Result) -> Result:
    """Add what the playbooks' own conditions need."""
    notes = step.notes
    if notes.is_taken:
        step.tell(Kind.PENDING, f"all work on this node, since {notes.skip}")
    elif notes.skip:
        step.tell(Kind.NOTICE, f"skipped by the roles for GPUs: {notes.skip}")
    remarks = [f"Skipped, with no change: {notes.skip}."] if notes.skip else result.get("remarks", [])
    return {**result, "remarks": remarks, "skip": notes.skip, "python": notes.python, "is_taken": notes.is_taken}


def _probe(step: StepAction) -> dict[str, str]:
    """Give the host's os-release with the probe's answers, and note the first Python that suits."""
    named = step.variable("ansible_python_interpreter", "auto")
    pythons = platform_rules.PYTHONS if named.startswith("auto") else [named, *platform_rules.PYTHONS]
    suits = shlex.quote(platform_rules.PYTHON_SUITS)
    tries = (f"{{ {name} -B -c {suits} 2>/dev/null && echo PROBE_PYTHON={n}; }}" for n, name in enumerate(pythons))
    probe = step._low_level_execute_command(f"{_PROBE}{' || '.join(tries)}; true", sudoable=False)
    found = key_value.parse(probe["stdout"])
    if "PROBE_MACHINE" not in found:
        raise GpufleetError(
            f"Ansible cannot run a shell command on this host. Check the login and its shell: {probe['stderr'].strip()}"
        )
    notes = step.notes
    notes.python = pythons[int(found["PROBE_PYTHON"])] if "PROBE_PYTHON" in found else ""
    notes.host_name = found["PROBE_NAME"]
    notes.is_image = "PROBE_IMAGE" in found
    notes.has_gpu_config = "PROBE_GPU_CONFIG" in found
    return found


def _unfinished_work(found: Mapping[str, str]) -> str | None:
    locked = f"it is locked by {found['PROBE_LOCK']}" if "PROBE_LOCK" in found else None
    if "PROBE_UPGRADING" not in found:
        return locked and f"{locked}, and may be drained. If that run was cut short, run its playbook again"
    begun = "an upgrade has begun here, and has drained the node" + (f"; {locked}" if locked else "")
    return (
        f"{begun}. If that upgrade is no longer running, finish it with upgrade.yml, or call it off with "
        "gpu_upgrade_cancel"
    )


def _supported_system(step: StepAction, found: Mapping[str, str]) -> platform_rules.Distribution:
    is_booted_or_image = "PROBE_IMAGE" in found or "PROBE_SYSTEMD" in found
    system = platform_rules.check_host(found, found["PROBE_MACHINE"], is_booted_or_image=is_booted_or_image)
    if warning := platform_rules.controller_warning(system, versions.parse(ansible_core)):
        step._display.warning(warning)
    step.notes.family = system.family
    return system


def gather(step: StepAction) -> Result:
    facts = step.call("_system.facts.as_result", {"rails": step.shared.rails})
    if not facts.get("failed") and not step.notes.is_image:
        step.notes.skip = platform_rules.skip_after_facts(facts["ansible_facts"]["gpufleet"]["gpus"]) or ""
    return {name: value for name, value in facts.items() if name not in ("changed", "actions")}


def _prepare(step: StepAction, found: Mapping[str, str], system: platform_rules.Distribution) -> Result:
    """Install Python where the host has none. Check mode does so only in an image's scratch copy."""
    result: Result = {} if step.notes.python else {"changed": True, "actions": [f"install {system.pythons[0]}"]}
    if result and step.check_mode and not {"PROBE_IMAGE", "PROBE_SCRATCH"} <= found.keys():
        from ...module_utils._packages import needs_rules  # late, since few hosts lack Python

        return {**result, "needs": [needs_rules.of_role(system, found["PROBE_MACHINE"], [], system.pythons[:1])]}
    if result:
        _install_python(step, system)
    step.notes.is_supported = True
    return result


def _install_python(step: StepAction, system: platform_rules.Distribution) -> None:
    variables = platform_rules.proxy_environment(step.shared.proxy, step.shared.no_proxy)
    variables |= {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    words, said = [f"{name}={value}" for name, value in variables.items()], ""
    for argv in platform_rules.python_commands(system, step.shared.package_lock_timeout):
        # Through stdin, since a proxy's address may hold a password.
        script = f"{shlex.join(['env', *words, 'timeout', '3600', *argv])} </dev/null 2>&1\n"
        shell = f"{step._compute_environment_string()} /bin/sh"
        said += step._low_level_execute_command(shell, in_data=script.encode())["stdout"]
        _probe(step)
        if step.notes.python:
            return
    tail = "\n".join(said.strip().splitlines()[-15:])
    raise GpufleetError(f"This host has no Python 3.9 or newer, and none could be installed. Install one:\n{tail}")
