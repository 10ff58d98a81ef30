"""Makes containerd, CRI-O, k3s or RKE2 take an edit. Their containers outlive the daemon."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._base import commands
from ..._base.config_file import ConfigFile
from ..._base.errors import GpufleetError
from ..._base.run import Activation, Run
from ..._system import container_rules, containers, systemd
from ..activation import follower_hazard, postpone_restart, restart_action, runtime_in_use, should_start
from ..request_rules import NAME
from . import cri_client

_SETTLE_SECONDS = 15


@dataclass
class CriService:
    run: Run
    unit: systemd.Unit
    socket_path: str
    activation: Activation
    behind: Callable[[], list[str]]  # what the running daemon lacks
    hazard: Callable[[], str | None] = lambda: None

    def refuse_if_runtime_in_use(self) -> None:
        if self.activation.allow_stop or not self.unit.state().active:
            return
        try:
            pods = cri_client.pods_using(self.socket_path, NAME)
        except cri_client.NoServiceError:
            if any(one.spec is None or container_rules.is_pod(one.spec) for one in containers.running()):
                raise
            return
        if pods:
            raise runtime_in_use(", ".join(pods[:5]))

    def activate(self, changed: Sequence[ConfigFile]) -> None:
        state = self.unit.state()
        since = time.time()
        if not state.active:
            if should_start(self.run, self.unit, state, file_changed=bool(changed)) and not self._restart():
                raise self._rolled_back(changed, since)
            return
        if not (reasons := ", ".join(self.behind())):
            return
        hazard = follower_hazard(self.unit) or self.hazard()
        if hazard and not self.activation.allow_stop:
            postpone_restart(self.run, self.unit, reasons, hazard)
        elif self.run.act(restart_action(self.unit, reasons, hazard), interrupts=True) and not self._restart():
            raise self._rolled_back(changed, since)

    def _restart(self) -> bool:
        return self.unit.control("restart", self.activation.timeout) and self._catches_up()

    def _catches_up(self) -> bool:
        def is_current() -> bool:
            try:
                return not self.behind()
            except GpufleetError:
                return False

        return commands.wait_until(is_current, min(_SETTLE_SECONDS, self.activation.timeout), interval=0.2)

    def _rolled_back(self, changed: Sequence[ConfigFile], since: float) -> GpufleetError:
        log = self.unit.log(since)
        for file in changed:
            file.restore()
        running = self.unit.control("restart", self.activation.timeout) if changed else self.unit.state().active
        paths = ", ".join(file.path for file in changed)
        restored = f"The earlier {paths} was restored" if changed else "No file had changed"
        return GpufleetError(
            f"{self.unit.name} did not come back with what was asked. {restored}, and the service "
            f"{'runs' if running else 'is DOWN'}. Its log:\n{log}"
        )
