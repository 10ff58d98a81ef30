"""Answers JMESPath queries and reads nvidia-mig-parted's files, on the controller, for gpu_settings and gpu_mig."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._base import files
from ..module_utils._base.errors import GpufleetError
from ..module_utils._module import GPU_SETTINGS


def with_uuids(entries: list[dict[str, Any]], gather: Callable[[], Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Answer the entries' queries. `gather` gives the result of gpu_facts, and is called only for a query."""
    facts = gather() if any(entry.get("query") for entry in entries) else {}
    return [resolved(entry, facts.get("ansible_facts", {}).get("gpufleet", {}).get("gpus", [])) for entry in entries]


def checked(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    spec = {"gpu_config_settings": {"type": "list", "elements": "dict", "options": GPU_SETTINGS}}
    found = ArgumentSpecValidator(spec).validate({"gpu_config_settings": entries})
    if found.error_messages:
        raise GpufleetError(f"Correct gpu_config_settings. Ansible says: {found.errors.msg}")
    return list(found.validated_parameters["gpu_config_settings"])


def with_layout(arguments: dict[str, Any]) -> dict[str, Any]:
    path, name = arguments.pop("config_file", ""), arguments.pop("config_name", "")
    if path and arguments.get("layout"):
        raise GpufleetError(
            "Give a MIG layout or a file with one, and not both. They are gpu_config_mig and gpu_config_mig_file in "
            "the role, and layout and config_file in the module."
        )
    return {**arguments, "layout": layout_in(path, name)} if path else arguments


def resolved(entry: Mapping[str, Any], gpus: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Replace the entry's query with the UUIDs of the GPUs that it selects."""
    rest = {name: value for name, value in entry.items() if name != "query"}
    if not (query := entry.get("query")):
        return rest
    if entry.get("gpus") is not None:
        raise GpufleetError("An entry of GPU settings chooses its GPUs twice. Give gpus or query, and not both.")
    if not gpus or not all(gpu["responding"] for gpu in gpus):
        raise GpufleetError(
            "A query needs GPUs that answer. Run again once the driver is loaded, or list the GPUs' indexes under gpus."
        )
    try:
        import jmespath
    except ImportError as error:
        raise GpufleetError("A query needs jmespath on the Ansible controller. Run: pip install jmespath") from error
    try:
        found = jmespath.search(query if query.lstrip().startswith("[") else f"[?{query}]", gpus) or []
        return {**rest, "gpus": [gpu["uuid"] if isinstance(gpu, dict) else gpu for gpu in found]}
    except (jmespath.exceptions.JMESPathError, TypeError, KeyError) as error:
        raise GpufleetError(f"The query {query!r} does not give GPUs. Correct it: {error}") from error


def layout_in(path: str, name: str) -> list[Any]:
    path = os.path.expanduser(path)
    if not os.path.isfile(path):
        raise GpufleetError(f"{path}: no such file on the Ansible controller. Check the path.")
    try:
        content = yaml.safe_load(files.read_text(path))
    except yaml.YAMLError as error:
        raise GpufleetError(f"{path}: not valid YAML. Correct it: {' '.join(str(error).split())}") from error
    layouts = content.get("mig-configs") if isinstance(content, dict) and content.get("version") == "v1" else None
    if not isinstance(layouts, dict):
        raise GpufleetError(
            f"{path}: not a file of nvidia-mig-parted, which has `version: v1` and mig-configs. Check the path."
        )
    if not isinstance(layouts.get(name), list):
        raise GpufleetError(f"{path} has no layout {name!r}. Name one of: {', '.join(map(str, layouts))}.")
    return list(layouts[name])
