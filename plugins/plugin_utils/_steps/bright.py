"""The steps of the bright role, in their order. Between the first and the last, the image is built."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ...module_utils._base import shapes
from ...module_utils._base.errors import GpufleetError
from ...module_utils._bright.request_rules import Image, NewNodes
from ...module_utils._bright.settings import BrightSettings
from ...module_utils._engines.settings import EngineSettings
from ...module_utils._registry.settings import RegistrySettings
from .. import _notes
from .._step_action import Result, StepAction, skipped

_SSH_OPTIONS = {"port": "Port", "remote_user": "User", "private_key_file": "IdentityFile"}


def prepare(step: StepAction) -> Result:
    """Check the request, unpack the image, and give what its build and `configure` need."""
    settings = step.read(BrightSettings)
    result = step.call("_bright.steps.prepare", {"settings": settings, "registry": step.read(RegistrySettings)})
    if result.get("failed"):
        return result
    new_nodes = shapes.load(NewNodes, result.pop("new_nodes"))
    default_runtime = _default_runtime(step, settings)
    try:
        result["addresses"] = free_addresses(new_nodes) if new_nodes else {}
        result["launcher"] = _launcher(step)
    except GpufleetError as error:
        return {**result, "failed": True, "msg": str(error)}
    return {**result, "default_runtime": "auto" if default_runtime is None else default_runtime}


def add_packages(step: StepAction, packages: list[str]) -> Result:
    """Install Bright's packages in the image."""
    if step.notes.skip or not packages:
        return skipped(step.notes.skip or "none is asked for")
    return step.call("_bright.steps.add_packages", {"packages": packages})


def configure(step: StepAction, unpacked: Mapping[str, Any], addresses: Mapping[str, str]) -> Result:
    """Give Bright the image as it was built, and then the nodes."""
    step.concerns_cluster = True
    settings, registry = step.read(BrightSettings), step.read(RegistrySettings)
    build = _notes.load(step.host, in_image=True).progress
    image = Image(**unpacked)._replace(
        kernel=build.next_kernel or unpacked["kernel"],
        driver_version=build.driver_version,
        driver_changes="nvidia_driver" in build.changed,
    )
    arguments = {
        "settings": settings,
        "registry": registry,
        "own_registry": _own_registry(step, registry) if settings.registry == "own" else None,
        "built": image,
        "addresses": addresses,
        "default_runtime": _default_runtime(step, settings),
    }
    result = step.call("_bright.steps.configure", arguments)
    return {**result, "remarks": result.get("imageupdate", [])}


def free_addresses(new: NewNodes) -> dict[str, str]:
    """Give each node the lowest address that is free, outside the range that booting nodes borrow from."""
    try:
        import netaddr
    except ImportError as error:
        raise GpufleetError(
            "Giving new nodes their addresses needs netaddr on the Ansible controller. Run: pip install netaddr"
        ) from error
    names, network, used = new
    try:
        whole = netaddr.IPNetwork(f"{network['baseaddress']}/{network['netmaskbits']}")
        taken = netaddr.IPSet(filter(None, [*used, network["gateway"]]))
        taken.add(netaddr.IPRange(network["dynamicrangestart"] or "0.0.0.0", network["dynamicrangeend"] or "0.0.0.0"))
    except (netaddr.AddrFormatError, ValueError) as error:
        raise GpufleetError(
            f"Bright's network {network['name']} has an address that is not valid: {error}. Correct that network in "
            "cmsh."
        ) from error
    given = dict(zip(names, (str(address) for address in whole.iter_hosts() if address not in taken)))
    if len(given) < len(names):
        raise GpufleetError(
            f"{whole} has {len(given)} free addresses for {len(names)} new nodes. Set bright_network to a network with "
            "more room."
        )
    return given


def _own_registry(step: StepAction, registry: RegistrySettings) -> dict[str, str]:
    """Ask the head node for the registry that it serves, or in check mode would."""
    asked = {"name": registry.name, "port": registry.port, "other_names": registry.other_names}
    found = step.call("_registry.server.preview", asked)
    if found.get("failed"):
        raise GpufleetError(found["msg"])
    return {"address": found["address"], "certificate": found["certificate"]}


def _default_runtime(step: StepAction, settings: BrightSettings) -> bool | None:
    """Say whether nvidia is to be the default runtime. Under Slurm alone, containers would take GPUs unseen."""
    asked = step.read(EngineSettings).default
    return settings.kubernetes if asked is None and (settings.kubernetes or settings.slurm) else asked


def _launcher(step: StepAction) -> list[str]:
    """Word the command by which the chroot connection reaches the head node as Ansible itself does."""
    if step.is_local:
        return ["sh", "-c"]
    if step._connection.transport != "ssh":
        raise GpufleetError("The image can be built only over the connections ssh and local. Use one of them.")
    option = step._connection.get_option
    argv = [option("ssh_executable")]
    for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
        argv += shlex.split(option(name) or "")
    argv += [f'-o{key}="{os.path.expanduser(str(option(name)))}"' for name, key in _SSH_OPTIONS.items() if option(name)]
    if not option("host_key_checking"):
        argv.append("-oStrictHostKeyChecking=no")
    return [*argv, "-oBatchMode=yes", "-T", "--", option("host") or step._play_context.remote_addr]
