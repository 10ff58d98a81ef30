"""The role's three moves: each host looks, those that need it build, and only then is the plugin listed."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._base import commands, files, leftovers, versions
from .._base.errors import GpufleetError
from .._base.run import Run
from .._packages import needs_rules
from .._packages.packages import epel
from .._slurm.api import daemons
from .._system import systemd
from .._system.platform import Platform
from . import build, build_tools, pyxis_rules, reach, removal, stack, stack_edit
from .settings import PyxisSettings
from .stack import Stack
from .stack_text import PLUGIN, Line


@dataclass(frozen=True)
class Request:
    settings: PyxisSettings
    guard: str  # the source of what is linked in
    headers: list[str]  # from slurm_gpu_packages
    config: str  # slurm_gpu_config_path


def look(run: Run, platform: Platform, request: Request) -> dict[str, Any]:
    """Say what this host needs, and what there is to say about a Pyxis of the site's."""
    settings, version = request.settings, _slurms_version(request)
    if not version:
        if platform.is_image and not platform.settings.image_slurm:
            run.digest.notices.append("The image has no Slurm, and so gets no Pyxis. Set gpufleet_image_slurm.")
        elif platform.lists_needs:
            _list_needs(run, platform, request, None)
        elif run.check_mode and "slurm_gpu" in platform.situation.progress.changed:
            run.act("install a compiler and Slurm's headers, build Pyxis and list it, once Slurm is installed")
            return {"awaits_slurm": True}
        else:
            raise GpufleetError("This host has no Slurm to build Pyxis for. Install Slurm, or set pyxis_slurm_prefix.")
        return {}
    found = stack.find(request.config)
    if found.set_aside and not settings.take_over and not platform.lists_needs and _give_back(run, found):
        return {"has_own": True}
    keeps_sites = bool(found.sites) and not settings.take_over
    if keeps_sites:
        _report_sites(run, found)
        if not found.ours:
            return {"has_own": True}
    arguments = _arguments(found, settings)
    is_built = _is_built(request, found, version)
    if is_built:
        _require_to_load(found, arguments, PLUGIN)
    elif platform.lists_needs:
        _list_needs(run, platform, request, version)
    if platform.lists_needs:
        return {}
    _report_other_releases(run, version)
    is_listed = _is_listed(found, arguments) and (keeps_sites or not found.sites) and not stack_edit.is_unfinished()
    if is_built and is_listed:
        _make_runtime_folder(run, platform, arguments)
        _report_unloaded(run, platform, found, arguments)
    return {
        "has_own": keeps_sites,
        "has_ours": bool(found.ours),
        "has_work": not (is_built and is_listed),
        "host_name": socket.gethostname(),
        "runs_slurmctld": daemons.is_running(daemons.CONTROLLER),
    }


def try_source(request: Request) -> None:
    """For the preview of a host that has no Slurm yet, so that it fails where the run would."""
    build.fetch(pyxis_rules.source(request.settings))


def make(run: Run, platform: Platform, request: Request) -> dict[str, bool]:
    version, found = _slurms_version(request) or "", stack.find(request.config)
    source, arguments = pyxis_rules.source(request.settings), _arguments(found, request.settings)
    if not _is_built(request, found, version):
        files.check_writable(PLUGIN)
        archive = build.fetch(source)
        if not build_tools.ensure(run, platform, version, request.headers):
            return {"is_built": False}
        if run.act(f"build Pyxis for Slurm {pyxis_rules.release(version)}"):
            content = build.compiled(source, archive, request.guard, build.stamp(source, request.guard, version))
            build.install(run, content, partial(_require_to_load, found, arguments))
    _make_runtime_folder(run, platform, arguments)
    return {"is_built": True}


def enlist(
    run: Run, platform: Platform, request: Request, *, awaits: str, controller_has_it: bool, served: list[str]
) -> dict[str, bool]:
    """List the plugin. `awaits` names a controller that this run has not served, and whose file is the model.

    Only the controller is told which hosts are `served`.
    """
    _slurms_version(request)
    found, settings = stack.find(request.config), request.settings
    arguments, replaced = _arguments(found, settings), found.sites if settings.take_over else []
    line = " ".join(("optional", PLUGIN, *arguments))
    if not found.is_known:
        if not controller_has_it:
            run.digest.notices.append(f"Pyxis is built. It loads if plugstack.conf on Slurm's controller has `{line}`.")
        return {"is_listed": False}
    if served and not reach.may_turn_on(run, found, served, allows_some=settings.on_some_nodes):
        return {"is_listed": False, "awaits_nodes": True}
    follows = stack_edit.is_controllers(found)
    if follows and controller_has_it and not run.check_mode:
        stack_edit.comes(found, lambda later: _is_listed(later, arguments))
        found = stack.find(request.config)
    is_coming = follows and controller_has_it and run.check_mode
    if (awaits or follows) and not (is_coming or _is_listed(found, arguments)):
        run.pending.append(
            f"listing Pyxis in {found.path}, which comes from Slurm's controller. Run the role pyxis on "
            f"{awaits or 'that host'} too, with the same pyxis_arguments."
        )
        return {"is_listed": False}
    stack_edit.load_ours(run, found, arguments, replaced)
    _report_unloaded(run, platform, found, arguments)
    return {"is_listed": True}


def _slurms_version(request: Request) -> str | None:
    """Give the version of the programs that load the plugin: slurmstepd is started from the disk for each step."""
    if prefix := request.settings.slurm_prefix:
        if not (os.path.isabs(prefix) and ":" not in prefix and os.path.isfile(f"{prefix}/bin/sbatch")):
            raise GpufleetError(f"pyxis_slurm_prefix is {prefix!r}, which has no bin/sbatch. Give Slurm's own folder.")
        os.environ["PATH"] = f"{prefix}/bin:{prefix}/sbin:{commands.search_path()}"
        daemons.forget_programs()
        if not daemons.is_any_running() and daemons.prefix() != os.path.realpath(prefix):
            raise GpufleetError(
                f"pyxis_slurm_prefix is {prefix}, and this host has Slurm's daemons under {daemons.prefix()}, so which "
                "Slurm to build for is not known. Remove those daemons, or unset pyxis_slurm_prefix."
            )
    version = daemons.version()
    if version and not daemons.program("sbatch"):
        raise GpufleetError(
            "This host lacks sbatch, which the role needs to test its build of Pyxis. Install Slurm's commands."
        )
    return version


def _arguments(found: Stack, settings: PyxisSettings) -> list[str]:
    replaced = [*(found.sites if settings.take_over else ()), *found.set_aside]
    return pyxis_rules.arguments(settings, replaced[0].arguments if replaced else ())


def _is_built(request: Request, found: Stack, version: str) -> bool:
    stamp = build.stamp(pyxis_rules.source(request.settings), request.guard, version)
    return build.is_current(stamp) and not stack.fault_of(found, PLUGIN, ())


def _is_listed(found: Stack, arguments: Sequence[str]) -> bool:
    return [(line.kind, list(line.arguments)) for line in found.ours] == [("optional", list(arguments))]


def _require_to_load(found: Stack, arguments: Sequence[str], path: str) -> None:
    if not (arguments or path != PLUGIN) or not (fault := stack.fault_of(found, path, arguments)):
        return
    remedy = "Correct pyxis_arguments" if "configuration" in " ".join(fault.said) else "Check Slurm's headers"
    raise GpufleetError(f"Slurm does not load Pyxis, so Pyxis was left as it was: {'; '.join(fault.said)}. {remedy}.")


def _list_needs(run: Run, platform: Platform, request: Request, version: str | None) -> None:
    names = build_tools.needs(platform, version, request.headers)
    repositories = epel(platform) if "slurm-devel" in names else []
    url = pyxis_rules.source(request.settings).url
    run.needs.append(needs_rules.of_role(platform.system, platform.architecture, repositories, [*names, url]))


def _report_unloaded(run: Run, platform: Platform, found: Stack, arguments: Sequence[str]) -> None:
    """slurmd calls a plugin's epilog only if it has loaded that itself. Nothing else needs it to."""
    if "container_scope=job" not in arguments or platform.is_image or (run.check_mode and found.is_sent):
        return
    running = daemons.daemons(daemons.NODE)

    def has_loaded() -> bool:
        return any(PLUGIN in files.peek(f"/proc/{one.pid}/maps") for one in daemons.daemons(daemons.NODE))

    if running and not commands.wait_until(has_loaded, 10 if found.is_sent else 0, 0.3):
        run.pending.append(
            "removing named containers after their job, for which slurmd has to load Pyxis. Restart slurmd."
        )


def _make_runtime_folder(run: Run, platform: Platform, arguments: Sequence[str]) -> None:
    """slurmd makes it only when it starts, and this spares a restart."""
    folder = stack.runtime_path(arguments)
    if not (platform.is_image or os.path.isdir(folder)) and stack.runs_jobs() and run.act(f"create {folder}"):
        files.make_directory(folder)


def _give_back(run: Run, found: Stack) -> bool:
    """Say whether the site's own Pyxis has its place again, now that pyxis_take_over is off."""
    what = f"gpufleet's Pyxis in the place of the site's in {found.set_aside[0].file}"
    if not leftovers.should_prune(run, what, lambda: removal.why_not_back(found, found.set_aside)):
        return False
    removal.take_out(run, found, found.set_aside)
    return True


def _report_sites(run: Run, found: Stack) -> None:
    for line in found.sites:
        name, mend = f"The site's Pyxis in {line.place}", "or set pyxis_take_over"
        if fault := stack.fault_of(found, line.target, line.arguments):
            run.pending.append(
                f"mending the site's Pyxis in {line.place}, which is {fault.kind}, so that {_effect(line)}: "
                f"{'; '.join(fault.said)}. Build it for this Slurm, {mend}."
            )
        elif line.kind == "required":
            run.digest.notices.append(
                f"{name} is required, so it will stop every job after Slurm's next upgrade. Rebuild that Pyxis after "
                f"each upgrade, {mend}."
            )
        else:
            run.warnings.append(
                f"{name} is optional, so a task whose container does not start runs on the bare host. "
                f"Make it required, {mend}."
            )
    if len(lines := [*found.sites, *found.ours]) > 1:
        places = " and ".join(line.place for line in lines)
        run.pending.append(
            f"loading Pyxis once, since {places} list it. Take the site's line out, or set pyxis_take_over."
        )


def _effect(line: Line) -> str:
    return "every job fails here" if line.kind == "required" else "no job gets its container here"


def _report_other_releases(run: Run, version: str) -> None:
    """Name the programs of another release, which will pass over the build."""
    own, started = pyxis_rules.release(version), [one.word for one in systemd.command_line(daemons.NODE)][:1]
    programs = [commands.which("srun"), *(path for path in started if os.path.basename(path) == "slurmd")]
    for path in filter(None, programs):
        if os.path.realpath(path).startswith((f"{daemons.prefix()}/bin/", f"{daemons.prefix()}/sbin/")):
            continue
        if (other := pyxis_rules.release(versions.find(commands.run([path, "-V"]).stdout))) not in ("", own):
            run.warnings.append(
                f"Pyxis is for Slurm {own}, which runs here, so {path} of {other} does without it. Run again once "
                f"Slurm's daemons are of {other} too."
            )
