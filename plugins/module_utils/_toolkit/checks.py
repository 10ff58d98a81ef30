"""The container toolkit, its CDI specs and its package sources."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base import versions
from .._system.finding_rules import ERROR, WARNING, Absent, Finding, Judgement, Seen, Unchecked, answered, some
from . import cdi_rules, cdi_text, mode_rules
from . import toolkit_rules as rules

_FIRST_THAT_FINDS_LDCONFIG = (1, 15)  # it then adds or drops .real by itself
_INSTALL = "Run site.yml, or the role nvidia_container_toolkit, and restart the engine."


def installation(seen: Seen) -> Judgement:
    toolkit, engines = seen["toolkit"], seen.get("programs", {})
    if not toolkit["is_installed"] and toolkit["is_operators"]:
        yield Unchecked("the toolkit, which the GPU Operator manages")
        return
    if not toolkit["is_installed"]:
        is_used = bool(seen.get("docker", {}).get("state", {}).get("runs"))
        if users := [name for name in ("docker", "podman") if name in engines]:
            summary = f"the NVIDIA Container Toolkit is not installed, so {' and '.join(users)} can give no GPU"
            evidence = ["neither nvidia-ctk nor nvidia-container-runtime-hook is on the path"]
            yield Finding("toolkit.missing", ERROR if is_used else WARNING, summary, evidence, _INSTALL)
        else:
            yield Absent()
        return
    version = versions.parse(toolkit["version"])
    if toolkit["config_fault"]:
        summary = "the toolkit cannot read its settings, so no GPU container starts"
        yield Finding("toolkit.unreadable", ERROR, summary, [toolkit["config_fault"]], "Correct the file.")
    elif toolkit["rejection"] and (_uses_runtime(seen) or not rules.lacks_runc(toolkit["rejection"])):
        is_read = _uses_runtime(seen) or dockers_mode(seen) == mode_rules.LEGACY  # Podman reads only the CDI spec
        summary = f"NVIDIA's runtime rejects {rules.CONFIG_PATH}, and so starts no container, with or without GPUs"
        fix = "Correct it there, or in nvidia_container_toolkit_settings."
        yield Finding("toolkit.rejected", ERROR if is_read else WARNING, summary, [toolkit["rejection"]], fix)
    elif finding := _against_docker(seen):
        yield finding
    elif complaint := _wrong_path(toolkit, version, _uses_hook(seen)):
        fix = "Correct it under [nvidia-container-cli], or in nvidia_container_toolkit_settings."
        yield Finding("toolkit.wrong_path", ERROR, f"{rules.CONFIG_PATH} names a wrong path", [complaint], fix)
    if version < versions.parse(rules.MINIMUM_SAFE):
        yield Finding(
            "toolkit.old",
            WARNING,
            f"toolkit {toolkit['version'] or 'of unknown age'} has known container escapes",
            [f"they are fixed in {rules.MINIMUM_SAFE}"],
            "Set nvidia_container_toolkit_version to latest.",
        )


def _runtime_mode(seen: Seen) -> str:
    return mode_rules.of_runtime(versions.parse(seen["toolkit"]["version"]), seen["toolkit"]["mode"])


def dockers_mode(seen: Seen) -> str | None:
    """For `--gpus`. None where no Docker runs that uses the host's toolkit."""
    docker = seen.get("docker")
    if not docker or not docker["state"]["runs"] or docker["is_snap"] or "toolkit" not in seen:
        return None
    default = (docker["info"] or docker)["default_runtime"]
    version = versions.parse(seen.get("programs", {}).get("docker", {}).get("version"))
    has_spec = bool(seen.get("cdi", {}).get("specs"))
    return mode_rules.of_docker(_runtime_mode(seen), default == "nvidia", version, has_spec)


def _uses_runtime(seen: Seen) -> bool:
    """k3s and RKE2 give it a runc of their own."""
    docker, cri = seen.get("docker"), seen.get("cri")
    if docker and dockers_mode(seen) and (docker["info"] or docker)["default_runtime"] == "nvidia":
        return True
    if not cri or (cri["engine"] in ("k3s", "rke2") and rules.lacks_runc(seen["toolkit"]["rejection"])):
        return False
    return bool((cri["loaded"] or {}).get("has_runtime"))


def _uses_hook(seen: Seen) -> bool:
    return mode_rules.LEGACY in (_runtime_mode(seen), dockers_mode(seen))


def _against_docker(seen: Seen) -> Finding | None:
    toolkit, mode = seen["toolkit"], dockers_mode(seen)
    hook_refuses = toolkit["mode"] not in ("", "auto", mode_rules.LEGACY) and not toolkit["hook_takes_any_mode"]
    if mode == mode_rules.LEGACY and hook_refuses:
        return Finding(
            "toolkit.wrong_mode",
            ERROR,
            "`docker run --gpus` fails, since NVIDIA's hook refuses the toolkit's mode",
            [f"{rules.CONFIG_PATH} has mode = {toolkit['mode']}", "nvidia is not Docker's default runtime"],
            "Set the mode to auto, or set gpu_runtime_default to true.",
        )
    is_served_by_docker = mode == "cdi" and _runtime_mode(seen) != "cdi"
    if mode and not is_served_by_docker and not toolkit["heeds_variable"]:
        return Finding(
            "toolkit.ignores_request",
            WARNING if toolkit["heeds_mounts"] else ERROR,  # which keeps GPUs from pods that ask for none
            "the toolkit ignores `docker run --gpus`, unless the container is privileged",
            [f"{rules.CONFIG_PATH} has accept-nvidia-visible-devices-envvar-when-unprivileged = false"],
            "Set that key to true. If containers are to use only `--device nvidia.com/gpu=all`, add this finding to "
            "gpufleet_doctor_ignore.",
        )
    return None


def _wrong_path(toolkit: Mapping[str, Any], version: versions.Version, uses_hook: bool) -> str | None:
    if toolkit["root"] and not toolkit["root_has_driver"]:
        return f"root is {toolkit['root']}, which holds no driver libraries. For a driver on the host, leave it out"
    kinds = toolkit["ldconfig_kinds"]  # of the named path, and of its sibling with or without .real
    if uses_hook and kinds and "program" not in kinds[: 2 if version >= _FIRST_THAT_FINDS_LDCONFIG else 1]:
        return f"ldconfig is {toolkit['ldconfig']}, which is {kinds[0]}. Name the host's real ldconfig after the @"
    return None


def cdi(seen: Seen) -> Judgement:
    specs, unit = seen["cdi"]["specs"], seen["cdi"]["unit"]
    for path, complaint in seen["cdi"]["unreadable"].items():
        yield Finding("cdi.unreadable", WARNING, f"{path} is no CDI spec", [complaint], "Correct it, or remove it.")
    if answered(seen) and not cdi_rules.spec_devices(answered(seen)):
        yield Unchecked("the CDI spec, since there is no MIG instance to list")
        return
    if not specs:
        is_needed = unit or seen["toolkit"]["mode"] == "cdi"
        if is_needed or (seen["toolkit"]["is_installed"] and "podman" in seen.get("programs", {})):
            evidence = ["none of kind nvidia.com/gpu is in /etc/cdi or /var/run/cdi"]
            fix = _regenerate(seen["cdi"]["output"], seen)
            yield Finding(
                "cdi.missing", ERROR if is_needed else WARNING, "there is no CDI spec for the GPUs", evidence, fix
            )
        else:
            yield Absent()
        return
    winners = [spec for spec in specs if spec["directory"] == specs[-1]["directory"]]  # the later directory's
    if clashing := cdi_rules.clashing_specs({spec["path"]: spec["names"] for spec in specs}):
        yield Finding("cdi.conflict", ERROR, "two CDI specs define the same GPUs", clashing, "Remove all but one.")
        return
    for spec in specs:
        if finding := _spec_fault(seen, spec, is_sole=spec in winners and len(winners) == 1):
            removal = f"Remove it: {winners[0]['path']} is used in its place."
            finding = finding if seen.get("programs") else finding._replace(severity=WARNING)
            yield finding if spec in winners else finding._replace(severity=WARNING, fix=removal)


def _regenerate(path: str, seen: Seen) -> str:
    if (unit := seen["cdi"]["unit"]) and path.removeprefix("/var") == seen["cdi"]["output"].removeprefix("/var"):
        return f"Run `systemctl restart {unit}`. If that changes nothing, run site.yml."
    return f"Run `nvidia-ctk cdi generate --output={path}`."


def _spec_fault(seen: Seen, spec: Mapping[str, Any], is_sole: bool) -> Finding | None:
    path, files = spec["path"], seen["bus"]["device_files"]
    fix = _regenerate(path, seen)
    if spec["gone"]:
        return Finding("cdi.stale_path", ERROR, f"{path} names files that are gone", some(spec["gone"]), fix)
    wrong = [
        f"{device} has major {major} there, and {files[device]['major']} on the host"
        for device, major in spec["majors"].items()
        if device in files and files[device]["major"] != major
    ]
    if wrong:
        return Finding("cdi.wrong_number", ERROR, f"{path} has device numbers of an earlier boot", some(wrong), fix)
    if not is_sole:
        return None
    if cdi_rules.UVM in files and cdi_rules.UVM not in spec["host_paths"]:
        summary = f"{path} lacks {cdi_rules.UVM}, so CUDA fails in the containers that use it"
        return Finding("cdi.no_uvm", ERROR, summary, ["it was generated before that device file existed"], fix)
    old_readers = cdi_rules.engines_needing_old_spec(seen.get("programs", {}))
    if old_readers and versions.parse(spec["version"]) >= (0, 7):
        summary = f"{', '.join(old_readers)} cannot read version {spec['version']} of CDI"
        return Finding("cdi.too_new", ERROR if old_readers == ["podman"] else WARNING, summary, [path], _INSTALL)
    parsed = cdi_text.Spec(spec["version"], "", frozenset(spec["names"]), frozenset(spec["host_paths"]), {})
    if not seen["cdi"]["is_partial"] and (lack := cdi_rules.spec_fault(parsed, answered(seen), (), old_spec=False)):
        return Finding("cdi.incomplete", WARNING, f"{path} does not list every GPU", [lack], fix)
    return None


def sources(seen: Seen) -> Judgement:
    if seen["sources"]["entries"] is None:
        yield Absent()
        return
    by_place: dict[str, dict[str, str]] = {}
    for place, key, origin in seen["sources"]["entries"]:
        by_place.setdefault(place, {}).setdefault(key, origin)
    for place, keys in by_place.items():
        if len(keys) > 1 and ("nvidia" in place or "/cuda/" in place):
            yield Finding(
                "sources.duplicate",
                WARNING,
                f"apt has {place} with two keys, for which it can refuse all work",
                [f"{origin} has {f'signed-by {key}' if key else 'no signed-by'}" for key, origin in keys.items()],
                "Remove the older entry. site.yml comments it out.",
            )
