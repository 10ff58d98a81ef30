"""A node's one step: the roles that need no other host, in their order, and then the doctor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from .._base.errors import GpufleetError
from .._base.run import Run
from .._system import engine_programs, facts, gpu_rules, hardware, platform_rules
from .._system.own_names import TOOL
from .._system.platform import Platform
from .._system.situation import Progress
from .orders import Orders

# The roles are imported late, since a node compiles what it imports, and one role alone needs only its own.


def provision(run: Run, platform: Platform, orders: Orders) -> dict[str, Any]:
    """Where the driver wants a reboot, the step ends there, and is run again after it."""
    step = _Step(run, platform, orders)
    gpus = gpu_rules.gpus(hardware.nvidia_devices(), [])
    skip = None if platform.is_image else platform_rules.skip_after_facts(gpus)
    if not skip:
        with engine_programs.asked_meanwhile() if orders.engines else nullcontext():
            step.do_driver()
    if not (skip or step.result["reboot"]):
        step.do_toolkit()
        step.do_engines()
        step.do_gpu_config()
        step.do_health()
        step.describe_for_slurm()
        step.ask_doctor()
    return {**step.result, "skip": skip or "", "progress": step.progress}


class _Step:
    def __init__(self, run: Run, platform: Platform, orders: Orders) -> None:
        self.run, self.orders, self._platform = run, orders, platform
        self.progress: Progress = platform.situation.progress
        self.result: dict[str, Any] = {"reboot": False, "awaits_slurm": False, "verdict": None, "slurm": None}

    @property
    def platform(self) -> Platform:
        return self._platform._replace(situation=replace(self._platform.situation, progress=self.progress))

    @contextmanager
    def _role(self, name: str) -> Iterator[Run]:
        with self.run.part() as run:
            yield run
        changed, pending = self.progress.changed, self.progress.pending - {name}
        self.progress = replace(
            self.progress,
            installs_node_tool=self.progress.installs_node_tool or TOOL in run.written,
            changed=changed | {name} if run.actions else changed,
            pending=pending | {name} if run.pending else pending,
            cures=self.progress.cures.union(run.digest.cures),
        )

    def do_driver(self) -> None:
        if not self.orders.driver:
            return
        from .._driver import role

        with self._role("nvidia_driver") as run:
            driver = role.ensure(
                run,
                self.platform,
                self.orders.driver,
                self.orders.image_packages,
                has_rebooted=self.orders.has_rebooted,
            )
        self.progress = replace(self.progress, driver_version=driver.version or "", next_kernel=driver.next_kernel)
        self.result |= {"version": driver.version, "adopted": driver.adopted}
        self.result["reboot"] = driver.reboot and not run.check_mode

    def do_toolkit(self) -> None:
        found = None
        if self.orders.toolkit:
            from .._toolkit import role

            with self._role("nvidia_container_toolkit") as run:
                toolkit = role.ensure(run, self.platform, self.orders.toolkit)
            self.progress = replace(self.progress, installs_toolkit=toolkit.installs)
            self.result["toolkit_version"], found = toolkit.version, toolkit.facts
        if found or self.orders.gathers_facts:
            self.result["ansible_facts"] = {"gpufleet": found or facts.gather()}

    def do_engines(self) -> None:
        if self.orders.engines:
            from .._engines import role

            with self._role("gpu_runtime") as run:
                self.result["configured"] = role.ensure(run, self.platform, self.orders.engines)

    def do_gpu_config(self) -> None:
        if self.orders.gpu_config:
            from .._gpu_config import role

            with self._role("gpu_config") as run:
                self.result["awaits_slurm"] = role.ensure(run, self.platform, self.orders.gpu_config)

    def do_health(self) -> None:
        if self.orders.health:
            from .._health import role

            with self._role("gpu_health") as run:
                role.ensure(run, self.platform, self.orders.health, self.orders.doctor_ignores)

    def describe_for_slurm(self) -> None:
        """Save the role slurm_gpu a module run. Where there is anything to report, that role asks again."""
        member, supplies = self.orders.slurm_member, self.orders.slurm_supplies
        if not (member and supplies) or self.run.actions:
            return
        from .._slurm.cluster import host

        own = Run(self.run.check_mode)
        with suppress(GpufleetError, OSError):
            description = host.describe(own, self.platform, member, supplies)
            if not (own.actions or own.pending or own.warnings):
                self.result["slurm"] = description

    def ask_doctor(self) -> None:
        """Keep only a verdict with no error. Slurm or Kubernetes may yet mend one, so it is asked again at the end."""
        if not self.orders.asks_doctor or (self.run.check_mode and self.progress.changes_gpu_software):
            return
        from .._doctor import verdict

        found = verdict.examine_node(self.run, self._platform.settings, self.orders.doctor_ignores, fail_on="never")
        if found["report"]["status"] != "error":
            self.result["verdict"] = found
