"""Reaches a Kubernetes cluster, through the kubectl and the administrator's file that its distribution has."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

from .._base import commands
from .._base.errors import GpufleetError

_PROGRAMS = ("kubectl", "/var/lib/rancher/rke2/bin/kubectl", "/cm/local/apps/kubernetes/current/bin/kubectl")
_CONFIGS = (
    "/etc/kubernetes/admin.conf",
    "/etc/rancher/k3s/k3s.yaml",
    "/etc/rancher/rke2/rke2.yaml",
    "~/.kube/config",
    "~/.kube/config-default",
)


class Kubectl:
    def __init__(self, config: str) -> None:
        program = next(filter(None, map(commands.which, _PROGRAMS)), None)
        found = next(filter(os.path.exists, map(os.path.expanduser, [config] if config else _CONFIGS)), None)
        if not (program and found):
            missing = f"kubeconfig at {config or _CONFIGS[0]}" if program else "kubectl"
            raise GpufleetError(
                f"This host has no {missing}. Put a host that administers the cluster into the group "
                "kubernetes_controllers, or set kubernetes_gpu_kubeconfig."
            )
        self._argv = [program, f"--kubeconfig={found}", "--request-timeout=60s"]

    def run(self, *arguments: str, timeout: float = 120) -> commands.Result:
        return commands.run([*self._argv, *arguments], timeout)

    def require(self, *arguments: str) -> str:
        if not (result := self.run(*arguments)).ok:
            raise GpufleetError(f"`kubectl {' '.join(arguments[:3])}` failed:\n{result.tail(5)}")
        return result.stdout

    def items(self, kind: str, *arguments: str) -> list[dict[str, Any]]:
        """List the objects of a kind. There are none of a kind that this cluster does not know."""
        try:
            return list(json.loads(self.require("get", kind, "--output=json", *arguments))["items"])
        except GpufleetError as error:
            if "doesn't have a resource type" in str(error):
                return []
            raise

    def apply(self, wanted: dict[str, Any]) -> None:
        """Create or change an object. Fields that others have added stay."""
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(wanted, file)
            file.flush()
            self.require("apply", "--server-side", "--force-conflicts", "--field-manager=gpufleet", "-f", file.name)
