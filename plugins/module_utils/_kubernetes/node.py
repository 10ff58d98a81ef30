"""The kubernetes_gpu role's work on a node."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping
from typing import Any

from .._base import commands, files
from .._base.config_file import edit_text
from .._base.data import lookup
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._engines.api import RuntimeRequest, containerd, cri_client, field, kubelet, rancher, runtime
from .._system import facts
from .._toolkit.api import CONFIG_PATH, toml_config
from . import fstab_text
from . import kubernetes_rules as rules


def prepare(run: Run, options: Mapping[str, Any]) -> dict[str, Any]:
    settings, cluster = options["settings"], options["cluster"]
    name, gathered = node_name(options["name"], cluster["engines"]), facts.gpu_state()
    if not gathered["gpus"]:
        return {}
    if "plugin" not in cluster["owners"]:
        rules.resources(gathered["gpus"], settings)  # refuses a strategy that does not suit
    if "toolkit" not in cluster["owners"]:
        _runtime(run, cluster["engines"][name], cluster["has_class"], options)
        if settings["isolate"] and "plugin" not in cluster["owners"]:
            toml_config.edit(run, CONFIG_PATH, rules.FROM_MOUNTS)
        elif "plugin" not in cluster["owners"] and _is_isolated():  # the plugin is about to use the variable
            toml_config.edit(run, CONFIG_PATH, dict.fromkeys(rules.NOT_FROM_VARIABLE, True))
    if settings["swap_off"]:
        _turn_swap_off(run)
    gpus = [{key: gpu[key] for key in ("model", "mig")} for gpu in gathered["gpus"]]
    # Its GPUs cannot be offered until a reboot or a restart that the roles have reported.
    is_pending = bool(run.pending) or (gathered["state"] != "ready" and options["is_pending"])
    needs_isolation = settings["isolate"] and not cluster["owners"] and not _is_isolated()
    node = {"name": name, "gpus": gpus, "is_behind": bool(run.actions), "is_pending": is_pending}
    return {"node": {**node, "needs_isolation": needs_isolation and not is_pending}}


def isolate(run: Run, options: Mapping[str, Any]) -> None:
    """Only once the plugin hands GPUs over as mounts."""
    toml_config.edit(run, CONFIG_PATH, rules.NOT_FROM_VARIABLE)
    if commands.which("dockerd"):
        run.warnings.append("On this node, `docker run` now needs --device nvidia.com/gpu=all in place of --gpus.")


def node_name(given: str, known: Mapping[str, Any], other_host: str = "") -> str:
    own = (other_host or socket.gethostname()).lower()
    override = None if other_host else kubelet.flag("hostname-override")
    names = [given] if given else [name for name in (override, own, own.partition(".")[0]) if name]
    names += [] if given else [name for name in known if name.partition(".")[0] == own]
    if not (name := next((name for name in names if name in known), None)):
        raise GpufleetError(f"The cluster has no node {names[0]}. Join it first, or set kubernetes_gpu_node_name.")
    return name


def _is_isolated() -> bool:
    return rules.contains(toml_config.load(CONFIG_PATH), rules.NOT_FROM_VARIABLE)


def _runtime(run: Run, engine: str, has_class: bool, options: Mapping[str, Any]) -> None:
    run.toolkit_coming = options["toolkit_coming"]
    if not (commands.which("nvidia-container-runtime") or run.toolkit_coming):
        raise GpufleetError("This node has no NVIDIA Container Toolkit. Run site.yml, or nvidia_container_toolkit.")
    if engine == "containerd":
        engine = [*rancher.installed(), engine][0]
    if engine == "containerd":
        _check_cgroup_driver()
    request = RuntimeRequest(default=None if has_class else True)
    runtime.edit(run, engine, request, Activation(options["allow_container_stop"]))


def _check_cgroup_driver() -> None:
    """The nvidia handler follows the default one. Changing that on a joined node would break its pods."""
    own = containerd.Containerd()
    config = lookup(
        cri_client.loaded_config(own.flag("address") or "/run/containerd/containerd.sock"), ("containerd",), {}
    )
    handlers = config.get("runtimes", {})
    model = handlers.get("runc") or handlers.get(config.get("defaultRuntimeName"))
    engines = "systemd" if field(lookup(model, ("options",)), "SystemdCgroup") else "cgroupfs"
    kubelets = kubelet.setting("cgroup-driver", "cgroupDriver") or "cgroupfs"
    if model and own.version < (2,) and engines != kubelets:  # containerd 2 tells the kubelet which to use
        raise GpufleetError(
            f"The kubelet uses the cgroup driver {kubelets}, and containerd uses {engines}, so nothing was changed. "
            "Drain the node, make SystemdCgroup agree with the kubelet, and restart both."
        )


def _turn_swap_off(run: Run) -> None:
    # k3s and RKE2 start their kubelet so that it allows swap.
    if rancher.installed() or (kubelet.setting("fail-swap-on", "failSwapOn") or "").lower() == "false":
        return
    edit_text(run, "/etc/fstab", fstab_text.without_swap)
    rows = [line.split() for line in files.peek("/proc/swaps").splitlines()[1:]]
    free = re.search(r"MemAvailable: +(\d+)", files.peek("/proc/meminfo"))
    if rows and 2 * sum(int(row[3]) for row in rows) > int(free[1] if free else 0):
        run.warnings.append("Swap stays on until the next boot, since memory is too short to take in what it holds.")
    elif rows and run.act("turn swap off"):
        commands.output(["swapoff", "--all"], 1800)
