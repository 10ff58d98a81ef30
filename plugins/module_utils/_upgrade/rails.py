"""The rails that were up before an upgrade have to come back. The doctor's gate does not wait for links."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import commands, time_limit
from .._base.errors import GpufleetError
from .._system import rdma

_EXCUSING = {"rdma", "rdma.missing", "rdma.down"}
_SECONDS_TO_ANSWER = 20


def up_now(named: Sequence[str]) -> list[int]:
    """Give their numbers, since another kernel or stack may give the devices other names."""

    def read() -> list[int]:
        return [rail.number for rail in rdma.network(named).rails if rail.port.is_active]

    try:  # a port's state comes from the NIC's firmware, which can hang
        numbers: list[int] = time_limit.call(read, _SECONDS_TO_ANSWER)
    except TimeoutError:
        raise GpufleetError(
            f"A NIC's driver gave no answer within {_SECONDS_TO_ANSWER:g} s, so it is not known which rails are up. "
            "See `dmesg`, and reset the NIC or reboot the node."
        ) from None
    return numbers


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
