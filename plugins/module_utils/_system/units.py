"""Bringing systemd units into service. The manager is reloaded only where nothing else will do."""

from __future__ import annotations

from .._base import commands
from .._base.run import Run
from . import container_rules, containers, sysfs, systemd


def enable(run: Run, unit: systemd.Unit, state: systemd.State) -> None:
    if (state.enablement == "disabled" or not state.exists) and run.act(f"enable {unit.name}"):
        run.remember({"kind": "unit", "name": unit.name, "earlier": "disabled", "written": "enabled"})
        unit.enable()


def bring_up(run: Run, name: str, *, start: bool) -> None:
    """Enable a unit and perhaps start it, unless the site has masked it."""
    unit = systemd.Unit(name)
    state = unit.state()
    if state.enablement.startswith("masked"):
        run.warnings.append(
            f"{name} is masked, and was left so. To have it run, use `systemctl unmask {name}` and run again."
        )
        return
    enable(run, unit, state)
    if start and not state.active and run.act(f"start {name}"):
        unit.require("start")


def take_down(run: Run, name: str) -> None:
    unit = systemd.Unit(name)
    state = unit.state()
    if state.active and run.act(f"stop {name}"):
        unit.require("stop")
    if state.enablement == "enabled" and run.act(f"disable {name}"):
        run.remember({"kind": "unit", "name": name, "earlier": "enabled", "written": "disabled"})
        unit.disable()


def exposed_containers() -> dict[str, str]:
    """Find the containers that a reload of the manager would take the GPUs from, with their units."""
    exposed = {}
    for container in containers.running():
        scope = container_rules.gpu_scope(container.spec or {})
        if scope and container_rules.is_revoked_on_reload(systemd.Unit(scope).device_rules()):
            exposed[container.name] = scope
    return exposed


def at_risk_from_reload() -> list[str]:
    """List the exposed containers, and root's of which that cannot be told. A user's have their own manager."""
    sysfs.require_all_processes()
    return [*exposed_containers(), *(one.name for one in containers.running() if one.spec is None and one.is_roots)]


def reload_manager(run: Run, changed_unit: str) -> bool:
    """Reload systemd unless that risks a container's GPUs. Say whether it is, or would be, done."""
    if exposed := at_risk_from_reload():
        run.pending.append(
            f"reloading systemd for {changed_unit}, which would take the GPUs from containers "
            f"{', '.join(exposed[:5])}. Run again once they have ended."
        )
    elif run.act(f"reload systemd for {changed_unit}", interrupts=True):
        commands.output(["systemctl", "daemon-reload"], timeout=120)
    return not exposed
