"""The rails that were up before an upgrade have to come back. The doctor's gate does not wait for links."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import commands
from .._base.errors import GpufleetError
from .._system import rdma

_EXCUSING = {"rdma", "rdma.missing", "rdma.down"}


def up_now(named: Sequence[str]) -> list[int]:
    """Give their numbers, since another kernel or stack may give the devices other names."""
    return [rail.number for rail in rdma.network_in_time(named).rails if rail.port.is_active]


def require_back(before: Sequence[int], named: Sequence[str], timeout: float, ignore: Sequence[str]) -> None:
    def lacking() -> list[int]:
        return sorted(set(before) - set(up_now(named)))

    if not before or _EXCUSING.intersection(ignore) or commands.wait_until(lambda: not lacking(), timeout, 1):
        return
    raise GpufleetError(
        f"These rails were up before the upgrade, and are not back after {timeout:g} s: "
        f"{', '.join(map(str, lacking()))}. See `dkms status` and `dmesg` for the NICs' driver. To go on without "
        "them, add rdma.down to gpufleet_doctor_ignore."
    )
