"""Does the gpu_config role's work on a node or in an image."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from .._base import files, state_file
from .._base.config_file import edit_text, remove_text
from .._base.run import Run
from .._doctor.api import catalogue, diagnosis, report_rules, report_text
from .._drain.api import drain, work
from .._health.api import units_text
from .._slurm.api import daemons
from .._system import gpu_state, hardware, node_tool, units
from .._system.own_names import MIG_CHANGED
from .._system.platform import Platform
from .._system.settings import SharedSettings
from . import devices, leftovers, mig, mig_rules, noted, tuning, tuning_rules
from .settings import GpuConfigSettings

_UNIT_PATH = f"/etc/systemd/system/{units_text.CONFIG}"
_PURPOSE = "mig"


def ensure(run: Run, platform: Platform, settings: GpuConfigSettings) -> bool:
    """Set the GPUs, now and for each boot. Say whether Slurm has yet to be told of a new MIG layout."""
    if not (settings.settings or settings.mig):
        _hold_engines(run, has_mig=False)
        units.take_down(run, units_text.CONFIG)
        for path in (_UNIT_PATH, gpu_state.PATH):
            remove_text(run, path)
        if not (noted.entries(run) and hardware.loaded_module()) or platform.is_image:
            return False
        return _set_gpus(run, platform, settings) and os.path.exists(MIG_CHANGED)
    mig_rules.parse(settings.mig)  # which refuses a wrong layout, with or without a driver
    mig_at_boot = settings.mig
    driver_is_coming = run.check_mode and "nvidia_driver" in platform.situation.progress.changed
    if hardware.loaded_module() and not platform.is_image:
        if not _set_gpus(run, platform, settings):
            mig_at_boot = gpu_state.load()["mig"]  # or a reboot would change it behind Slurm's back
    elif not (driver_is_coming or platform.is_image):
        if settings.mig != gpu_state.load()["mig"]:
            _mark_regrouped(run)
        run.pending.append(
            "applying the GPUs' settings, since the driver is not loaded. They are checked and applied at the boot "
            "that loads the driver."
        )
    node_tool.install(run, platform.situation.progress)
    given = [{name: value for name, value in entry.items() if value is not None} for entry in settings.settings]
    edit_text(
        run, gpu_state.PATH, lambda _: state_file.dumps(gpu_state.FORMAT, {"settings": given, "mig": mig_at_boot})
    )
    edit_text(run, _UNIT_PATH, lambda _: units_text.CONFIG_TEXT)
    units.bring_up(run, units_text.CONFIG, start=False)
    _hold_engines(run, has_mig=bool(mig_at_boot))
    if not (os.path.exists(MIG_CHANGED) and hardware.loaded_module()):
        return False
    return not mig.differing(devices.read(), mig_rules.parse(mig_at_boot))


def _set_gpus(run: Run, platform: Platform, settings: GpuConfigSettings) -> bool:
    """Give the GPUs what is asked for, and their earlier values where ours are pruned. Say whether the layout holds."""
    gpus = devices.read()
    entries, layout = tuning_rules.parse(settings.settings), mig_rules.parse(settings.mig)
    changes = tuning_rules.plan(gpus, entries)  # refuses a wrong value before any GPU is partitioned
    regrouped = mig.differing(gpus, layout)
    earlier_values, earlier_layouts = leftovers.values(run, gpus, entries), leftovers.layouts(run, gpus, layout)
    record = partial(leftovers.remember, run, gpus, {index: {"mig": wanted} for index, wanted in regrouped.items()})
    holds = not (regrouped or earlier_layouts) or _partition(run, [*earlier_layouts, *layout], platform, record)
    leftovers.remember(run, gpus, changes)
    tuning.apply(run, [*earlier_values, *entries])
    if (earlier_values or earlier_layouts) and not run.check_mode:
        leftovers.settle(run, devices.read(), entries, layout)
    return holds


def _hold_engines(run: Run, *, has_mig: bool) -> None:
    """Have the engines wait at boot for the MIG layout, or no longer."""
    path = f"/etc/systemd/system/{units_text.MIG_FIRST}"
    if has_mig and not os.path.islink(path):  # which is how the site masks it
        edit_text(run, path, lambda _: units_text.MIG_FIRST_TEXT)
        units.bring_up(run, units_text.MIG_FIRST, start=False)
    elif os.path.isfile(path):
        units.take_down(run, units_text.MIG_FIRST)
        remove_text(run, path)


def _mark_regrouped(run: Run) -> None:
    if daemons.program("slurmd") and not run.check_mode:
        files.make_directory(os.path.dirname(MIG_CHANGED))
        files.replace(MIG_CHANGED, b"")


def _partition(run: Run, layout: list[mig_rules.Entry], platform: Platform, record: Callable[[], None]) -> bool:
    """Drain the node and change its layout, unless it has work. Say whether that was done."""
    if reason := _obstacle(platform):
        run.pending.append(f"changing the MIG layout, {reason}")
        return False
    had_marker = os.path.exists(MIG_CHANGED)
    before = list(map(mig_rules.present, devices.read()))
    drain.drain(run, _PURPOSE, "its GPUs are being partitioned")
    is_done = False
    try:
        if reason := _obstacle(platform):
            run.pending.append(f"changing the MIG layout, {reason}")
        else:
            _mark_regrouped(run)
            record()
            mig.apply(run, layout)
            is_done = True
    finally:
        if not (is_done or had_marker or run.check_mode) and before == list(map(mig_rules.present, devices.read())):
            files.remove(MIG_CHANGED)
            drain.resume(run, _PURPOSE)
    return is_done


def _obstacle(platform: Platform) -> str | None:
    """Say why the layout may not change. Any work counts, since a job need not have opened its GPU yet."""
    if daemons.is_running(daemons.NODE) and not platform.situation.slurm_follows:
        return (
            "since Slurm could not be told of the new devices. Run site.yml without skipping slurm_gpu, with this "
            "node in slurm_nodes and Slurm's controller in slurm_controllers."
        )
    shared = platform.settings
    if not shared.drained_by_site and (reason := work.undrainable(allows_kubelet=True, shared=shared)):
        return f"since {reason}."
    found = list(dict.fromkeys([*(f"job {job}" for job in drain.jobs()), *work.on_node(every=False)]))
    return f"since the node is in use by {', '.join(found[:5])}. Drain the node, and run again." if found else None


def follow(run: Run, shared: SharedSettings) -> None:
    """Resume the node, once slurm_gpu has given Slurm the new devices."""
    request = diagnosis.sites_request(shared, shared.doctor_ignore)
    if errors := report_rules.errors(diagnosis.diagnose(request, catalogue.AFTER_MIG_CHANGE)):
        run.pending.append(
            f"resuming this node in Slurm: {report_text.headline(errors[0])}. Mend what `gpufleet doctor` reports, "
            "and run again."
        )
    elif not run.check_mode:
        drain.resume(run, _PURPOSE)
        files.remove(MIG_CHANGED)
