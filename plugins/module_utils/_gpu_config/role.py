"""The gpu_config role's work on a node or in an image."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._base import files, state_file
from .._base.config_file import edit_text, remove_text
from .._base.run import Run
from .._doctor.api import diagnosis, report_rules, report_text
from .._drain.api import drain, work
from .._health.api import units_text
from .._slurm.api import REGROUPED, daemons
from .._system import gpu_state, hardware, node_tool, units
from .._system.platform import Platform
from . import devices, mig, mig_rules, tuning
from .settings import GpuConfigSettings

_UNIT_PATH = f"/etc/systemd/system/{units_text.CONFIG}"
_PURPOSE = "mig"


def ensure(run: Run, here: Platform, settings: GpuConfigSettings, tool: str) -> bool:
    """Set the GPUs, now and for each boot. Say whether Slurm has yet to be told of a new MIG layout."""
    changes_coming = run.check_mode and "nvidia_driver" in here.situation.progress.changed
    declared = {
        "settings": [{k: v for k, v in one.items() if v is not None} for one in settings.settings],
        "mig": settings.mig,
    }
    if not any(declared.values()):
        _hold_engines(run, False)
        units.take_down(run, units_text.CONFIG)
        for path in (_UNIT_PATH, gpu_state.PATH):
            remove_text(run, path)
        return False
    mig_rules.wanted([], declared["mig"])
    if hardware.loaded_module() and not here.is_image:
        tuning.plan(gpus := devices.read(), declared["settings"])
        if mig.differing(gpus, declared["mig"]) and not _partition(run, declared["mig"], here):
            declared["mig"] = gpu_state.load()["mig"]  # or a reboot would change it behind Slurm's back
        tuning.apply(run, declared["settings"])
    elif not (changes_coming or here.is_image):
        if declared["mig"] != gpu_state.load()["mig"]:
            _mark(run)
        run.pending.append("the GPUs' settings, which are checked and applied at the boot that loads the driver.")
    node_tool.install(run, tool)
    edit_text(run, gpu_state.PATH, lambda _: state_file.dumps(gpu_state.FORMAT, declared))
    edit_text(run, _UNIT_PATH, lambda _: units_text.CONFIG_TEXT)
    units.bring_up(run, units_text.CONFIG, start=False)
    _hold_engines(run, bool(declared["mig"]))
    return os.path.exists(REGROUPED) and not _is_unfinished(declared["mig"])


def _hold_engines(run: Run, has_mig: bool) -> None:
    path = f"/etc/systemd/system/{units_text.MIG_FIRST}"
    if has_mig and not os.path.islink(path):  # which is how the site masks it
        edit_text(run, path, lambda _: units_text.MIG_FIRST_TEXT)
        units.bring_up(run, units_text.MIG_FIRST, start=False)
    elif os.path.isfile(path):
        units.take_down(run, units_text.MIG_FIRST)
        remove_text(run, path)


def _is_unfinished(layout: Sequence[Mapping[str, Any]]) -> bool:
    return not hardware.loaded_module() or bool(mig.differing(devices.read(), layout))


def _mark(run: Run) -> None:
    if daemons.program("slurmd") and not run.check_mode:
        files.make_directory(os.path.dirname(REGROUPED))
        files.replace(REGROUPED, b"")


def _partition(run: Run, layout: Sequence[Mapping[str, Any]], here: Platform) -> bool:
    if reason := _obstacle(here):
        run.pending.append(f"the MIG layout, {reason}")
        return False
    had_marker, before = os.path.exists(REGROUPED), list(map(mig_rules.present, devices.read()))
    drain.drain(run, _PURPOSE, "its GPUs are being partitioned")
    is_done = False
    try:
        if reason := _obstacle(here):
            run.pending.append(f"the MIG layout, {reason}")
        else:
            _mark(run)
            mig.apply(run, layout)
            is_done = True
    finally:
        if not (is_done or had_marker or run.check_mode) and before == list(map(mig_rules.present, devices.read())):
            files.remove(REGROUPED)
            drain.resume(run, _PURPOSE)
    return is_done


def _obstacle(here: Platform) -> str | None:
    """A job that has been given a GPU need not have opened it yet, so any work on the node counts."""
    if daemons.is_running(daemons.NODE) and not here.situation.slurm_follows:
        return "since Slurm could not be told. Run site.yml, with slurm_controllers and slurm_nodes listed."
    if not here.settings.drained_by_site and (reason := work.undrainable(allows_kubelet=True)):
        return f"since {reason}."
    found = list(dict.fromkeys([*(f"job {job}" for job in drain.jobs()), *work.on_node(every=False)]))
    return f"while the node has {', '.join(found[:5])}. Drain it, and run again." if found else None


def follow(run: Run) -> None:
    """Once slurm_gpu has given Slurm the new devices."""
    if errors := report_rules.errors(diagnosis.diagnose(diagnosis.Request(), ["pci", "module", "gpus", "slurm"])):
        run.pending.append(f"resuming this node in Slurm: {report_text.headline(errors[0])}.")
    elif not run.check_mode:
        drain.resume(run, _PURPOSE)
        files.remove(REGROUPED)
