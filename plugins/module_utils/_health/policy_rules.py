"""What a site lets the health check do."""

from __future__ import annotations

from typing import NamedTuple

from .._base.errors import GpufleetError

NO_CAP = 100


class Policy(NamedTuple):
    resume: bool = True
    flap_limit: int = 3  # the failure in a row from which a node stays drained. 0 for none
    flap_window: int = 86400  # the seconds in service that end a row
    max_drained_percent: int = 25

    def holds(self, failures: int) -> bool:
        return not self.resume or 0 < self.flap_limit <= failures

    def places(self, nodes: int) -> int:
        return max(1, nodes * self.max_drained_percent // 100)

    def check(self) -> None:
        if not 0 <= self.max_drained_percent <= NO_CAP:
            raise GpufleetError(
                f"gpu_health_max_drained_percent (--max-drained-percent) is {self.max_drained_percent}. Give 0 to 100."
            )
        if min(self.flap_limit, self.flap_window) < 0:
            raise GpufleetError(
                "gpu_health_flap_limit and gpu_health_flap_window (--flap-limit, --flap-window) must be 0 or more."
            )
