"""Prepares a Kubernetes node's runtime, toolkit and swap for the device plugin."""

from __future__ import annotations

import re
import socket
from collections.abc import Collection

from .._base import commands, files, leftovers
from .._base.config_file import edit_text
from .._base.data import lookup
from .._base.errors import GpufleetError
from .._base.run import Activation, Run
from .._engines.api import RuntimeRequest, containerd, cri_client, field, kubelet, rancher, runtime
from .._system import facts
from .._system.settings import SharedSettings
from .._system.situation import Situation
from .._toolkit.api import CONFIG_PATH, toml_config
from . import kubernetes_rules
from .kubernetes_rules import FROM_MOUNTS, NOT_FROM_VARIABLE, Cluster, Member
from .settings import KubernetesSettings

_FSTAB = "/etc/fstab"


def prepare(
    run: Run, shared: SharedSettings, situation: Situation, settings: KubernetesSettings, cluster: Cluster
) -> dict[str, Member] | None:
    name = node_name(settings.node_name, cluster.engines)
    gathered = facts.gpu_state()
    if not gathered["gpus"]:
        return None
    gpus = [{"model": gpu["model"], "mig": gpu["mig"]} for gpu in gathered["gpus"]]
    runs_plugin = "plugin" not in cluster.owners
    if runs_plugin:
        kubernetes_rules.resources(gpus, settings)  # refuses a strategy that does not suit
    if "toolkit" not in cluster.owners:
        run.toolkit_coming = run.check_mode and situation.progress.installs_toolkit
        request = RuntimeRequest(default=None if cluster.has_class else True)
        _add_runtime(run, cluster.engines[name], request, Activation(allow_stop=shared.allow_container_stop))
        if runs_plugin and settings.isolate:
            toml_config.edit(run, CONFIG_PATH, FROM_MOUNTS)
        elif runs_plugin and _is_isolated():  # the plugin is about to use the variable
            toml_config.edit(run, CONFIG_PATH, dict.fromkeys(NOT_FROM_VARIABLE, True))
    if settings.swap_off:
        _turn_swap_off(run)
    is_pending = bool(run.pending) or (gathered["state"] != "ready" and situation.progress.gpu_software_is_pending)
    needs_isolation = settings.isolate and not cluster.owners and not _is_isolated() and not is_pending
    member = Member(name, gpus, is_behind=bool(run.actions), is_pending=is_pending, needs_isolation=needs_isolation)
    if not settings.swap_off:
        leftovers.of_file(run, leftovers.file_entry(run, _FSTAB), f"swap turned off in {_FSTAB}", _need_of_no_swap)
    return {"member": member}


def isolate(run: Run) -> None:
    """Have the toolkit ignore NVIDIA_VISIBLE_DEVICES, now that the plugin hands GPUs over as mounts."""
    toml_config.edit(run, CONFIG_PATH, NOT_FROM_VARIABLE)
    if commands.which("dockerd"):
        run.warnings.append("On this node, `docker run` now needs --device nvidia.com/gpu=all in place of --gpus.")


def node_name(given: str, known: Collection[str], other_host: str = "") -> str:
    """Find this host, or `other_host`, among the cluster's nodes."""
    if given:
        candidates = [given]
    else:
        own = (other_host or socket.gethostname()).lower()
        override = None if other_host else kubelet.flag("hostname-override")
        candidates = [name for name in (override, own, own.partition(".")[0]) if name]
        candidates += [name for name in known if name.partition(".")[0] == own]
    for name in candidates:
        if name in known:
            return name
    raise GpufleetError(
        f"The cluster has no node {candidates[0]}. Join that node to Kubernetes first, or set kubernetes_gpu_node_name."
    )


def _is_isolated() -> bool:
    return kubernetes_rules.contains(toml_config.load(CONFIG_PATH), NOT_FROM_VARIABLE)


def _add_runtime(run: Run, engine: str, request: RuntimeRequest, activation: Activation) -> None:
    if not (commands.which("nvidia-container-runtime") or run.toolkit_coming):
        raise GpufleetError(
            "This node has no NVIDIA Container Toolkit. Run site.yml, or the role nvidia_container_toolkit."
        )
    if engine == "containerd":
        if embedded := rancher.installed():
            engine = embedded[0]
        else:
            _check_cgroup_driver()
    runtime.edit(run, engine, request, activation)


def _check_cgroup_driver() -> None:
    """Refuse a default handler that disagrees with the kubelet. Ours follows it, and changing it would break pods."""
    engine = containerd.Containerd()
    loaded = cri_client.loaded_config(engine.flag("address") or containerd.STOCK_SOCKET)
    config = lookup(loaded, ("containerd",), {})
    handlers = config.get("runtimes", {})
    model = handlers.get("runc") or handlers.get(config.get("defaultRuntimeName"))
    of_engine = "systemd" if field(lookup(model, ("options",)), "SystemdCgroup") else "cgroupfs"
    of_kubelet = kubelet.setting("cgroup-driver", "cgroupDriver") or "cgroupfs"
    if model and engine.version < (2,) and of_engine != of_kubelet:  # containerd 2 tells the kubelet which to use
        raise GpufleetError(
            f"The kubelet uses the cgroup driver {of_kubelet}, and containerd uses {of_engine}, so nothing was "
            "changed. Drain the node, make SystemdCgroup agree with the kubelet, and restart both."
        )


def _need_of_no_swap() -> str | None:
    # k3s and RKE2 start their kubelet so that it allows swap.
    if rancher.installed() or (kubelet.setting("fail-swap-on", "failSwapOn") or "").lower() == "false":
        return None
    return "the kubelet would not start at the next boot. First set its failSwapOn to false."


def _turn_swap_off(run: Run) -> None:
    if not _need_of_no_swap():
        return
    edit_text(run, _FSTAB, kubernetes_rules.without_swap)
    used_kib = [int(line.split()[3]) for line in files.peek("/proc/swaps").splitlines()[1:]]
    if not used_kib:
        return
    available = re.search(r"MemAvailable: +(\d+)", files.peek("/proc/meminfo"))
    if 2 * sum(used_kib) > (int(available[1]) if available else 0):
        run.warnings.append("Swap stays on until the next boot, since memory is too short to take in what it holds.")
    elif run.act("turn swap off"):
        commands.output(["swapoff", "--all"], 1800)
