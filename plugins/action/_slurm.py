"""The steps of the slurm_gpu role."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping

from ..module_utils._base import files
from ..module_utils._base.errors import GpufleetError
from ..module_utils._slurm.cluster.draft_rules import listed
from ..plugin_utils import _tool_archive
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import PLATFORM, Options, lists_of, optional, required, secret

_HOST: Options = {
    **required(str, "name"),
    **{name: {"type": "bool", "default": False} for name in ("is_in_play", "is_controller", "is_node")},
    **optional(bool, "is_address_set", "overwrite_node_files", "resume_new_nodes"),
    **optional(str, "address", "config_path", "partition", "switch", "like"),
    **optional(int, "shards", "mps"),
    "autodetect": {"type": "str", "choices": ["auto", "nvml", "nvidia", "off"]},  # YAML reads a bare off as false
    "gpus": {"type": lambda value: None if value == "discover" else value},
    "node_settings": {"type": "dict"},
}
_SOURCE: Options = {
    "packages": {"type": "dict", "options": lists_of(str, "client", "node", "controller", "headers")},
    **required(str, "repo_url", "key_url", "key_fingerprint"),
}
_BOOT: Options = {
    **required(bool, "configless"),
    **required(str, "config_server", "key_source", "key_in_image"),
    **lists_of(str, "key_command"),
}
_DOCTOR: Options = {**required(int, "gpus"), **required(float, "timeout"), **lists_of(str, "ignore")}


class ActionModule(StepAction):
    steps = {
        "release": "_slurm.cluster.host.release",
        "check_image": "_slurm.image.check",
        "prepare": "_slurm.cluster.host.prepare",
        "plan": "_slurm.cluster.planning.plan",
        "check": "_slurm.cluster.rehearsal.check_host",
        "commit": "_slurm.cluster.controller.commit",
        "write": "_slurm.cluster.member.write",
        "apply": "_slurm.cluster.controller.apply",
        "reload": "_slurm.cluster.reloading.reload",
        "restore": "_slurm.cluster.member.restore",
        "recover": "_slurm.cluster.controller.recover",
        "revive": "_slurm.cluster.reloading.revive",
        "hold": "_slurm.cluster.controller.hold",
        "start": "_slurm.cluster.reloading.start",
        "verify": "_slurm.cluster.controller.verify",
        "admit": "_health.admission.admit",
    }
    options = {
        "host": {"type": "dict", "options": _HOST},
        "source": {"type": "dict", "options": _SOURCE},
        "boot": {"type": "dict", "options": _BOOT},  # for an image
        "doctor": {"type": "dict", "options": _DOCTOR},
        # With `outside`, the step runs on those hosts instead. `earlier` is the result of their check.
        **lists_of(str, "inventory", "outside"),
        **optional(dict, "cluster", "plan", "found", "agreed", "earlier"),
        **lists_of(dict, "hosts", "findings"),
        **optional(str, "spank_source", "controller", "controller_version"),
        **optional(bool, "controller_is_up"),
        **secret(str, "key"),
        **PLATFORM,
    }
    if_unreachable = {"release": "Slurm, since its controller {host} cannot be reached. Run again once it is back."}

    def perform(self, options: Options) -> Options:
        if options["outside"] is not None:
            return self._on_other_hosts(options)
        if options["step"] == "prepare":
            options["tool"] = _tool_archive.encoded()
        if path := (options["boot"] or {}).get("key_in_image"):
            if not (key := files.read(os.path.expanduser(path))):
                raise GpufleetError(f"{path}: missing or empty on the controller. Check slurm_gpu_munge_key_in_image.")
            options["key"] = base64.b64encode(key).decode()
        return super().perform(options)

    def _on_other_hosts(self, options: Options) -> Options:
        """Only a refusal in the check fails the run. A host that misses a later step catches up in its next run."""
        from ..plugin_utils import _other_hosts  # late, since most runs have no such hosts

        agreed, earlier = options["agreed"], options["earlier"] or {}

        def work(there: StepAction, name: str) -> Options:
            host = {**agreed["hosts"].get(name, agreed["common"]), "name": name, "is_in_play": False}
            host |= {"is_controller": name == options["controller"], "is_node": False}
            given = {"plan": options["plan"], "host": host, "found": earlier.get(name, {}).get("found")}
            return there._call(self.steps[options["step"]], given)

        pythons = {name: earlier.get(name, {}).get("python", "") for name in options["outside"]}
        return _summed_up(_other_hosts.run(self, pythons, work), is_check=options["step"] == "check")


def _summed_up(results: Mapping[str, Options], is_check: bool) -> Options:
    alike: dict[str, list[str]] = {}
    pending, refusals, unreached = [], [], []
    for name, result in sorted(results.items()):
        for action in result.get("actions", []):
            alike.setdefault(action, []).append(name)
        pending += result.get("pending", [])
        if "unreached" in result:
            unreached.append(name)
        elif result.get("failed") and is_check:
            refusals.append(f"{name}: {result['msg']}")
        elif result.get("failed"):
            pending.append(f"{name} has not got the change. Run on that host too. {result['msg']}")
    if unreached:
        pending.append(
            f"Slurm's files on {listed(unreached)}, which could not be reached. Run on each once it is back, before it "
            f"takes jobs. {unreached[0]}: {results[unreached[0]]['unreached']}"
        )
    reached = {name: result for name, result in results.items() if "python" in result}
    return {
        "changed": bool(alike),
        "actions": [f"{action}, on {listed(names)}" for action, names in alike.items()],
        "pending": pending,
        "reached": {name: {"python": one["python"], "found": one.get("found")} for name, one in reached.items()},
        "rejections": [one["rejection"] for one in reached.values() if "rejection" in one],
        **({"failed": True, "msg": "\n".join(refusals[:5])} if refusals else {}),
    }
