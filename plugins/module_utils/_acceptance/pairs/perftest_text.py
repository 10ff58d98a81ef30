"""The command line and the output of perftest's ib_write_bw."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._base.errors import GpufleetError
from .bout_rules import BROKEN, MEASURED, UNRUN, Result

PROGRAM = "ib_write_bw"
_SECONDS, _QUEUE_PAIRS = 5, 2
# Older releases write MB for the same 2**20 bytes. Gb/s has too few digits for a slow link, so is not asked for.
_TO_GIGABITS = {"MB": 8 * 2**20 / 1e9, "MiB": 8 * 2**20 / 1e9, "Gb": 1.0}
_HEADING = re.compile(r"BW average\[(MB|MiB|Gb)/sec\]")
_ROW = re.compile(r"^ *\d+\s+\d+\s+\d+\.\d+\s+(\d+\.\d+)\s+\d+\.\d+", re.M)
# These come before any use of the rail.
_NO_START = re.compile(r"^.*(Couldn't (connect|listen) to|Parser function exited|error while loading shared).*", re.M)
_LOST = re.compile(r"Couldn't read remote address|Unable to read from socket|Failed to exchange")
_CAUSE = re.compile(r"^.*(Failed|Couldn't|Unable|not found|error[= ]\d|is Down|not supported).*", re.M)


class End(NamedTuple):
    """A node's end of a rail."""

    device: str
    port: int
    gid_index: int | None
    memory_options: list[str]  # none for the host's memory


def memory_options(usage: str, gpu: str, wanted: bool | None, *, has_peermem: bool, is_dmabuf_fit: bool) -> list[str]:
    """Choose the GPU's memory where this build, by its `usage`, and the kernel can reach it."""
    has_dmabuf = is_dmabuf_fit and "--use_cuda_dmabuf" in usage
    if "--use_cuda_bus_id" not in usage:
        lack = "ib_write_bw was built without CUDA"
    elif not (has_peermem or has_dmabuf):
        lack = "nvidia-peermem is not loaded, and ib_write_bw or the driver has no DMA-BUF"
    else:
        lack = "" if gpu else "a rail has no GPU of its own"
    if lack and wanted:
        raise GpufleetError(f"gpufleet_accept_gpu_memory is true, but {lack}. Mend that, or set the variable to auto.")
    if lack or wanted is False:
        return []
    return [f"--use_cuda_bus_id={gpu}", *([] if has_peermem else ["--use_cuda_dmabuf"])]


def command(end: End, tcp_port: int, options: Sequence[str], server: str = "") -> list[str]:
    """Without a `server`, it is one. -F lets it measure while the CPU's clock varies."""
    place = ["-d", end.device, "-i", str(end.port), *([] if end.gid_index is None else ["-x", str(end.gid_index)])]
    test = ["-p", str(tcp_port), "-D", str(_SECONDS), "-q", str(_QUEUE_PAIRS), "-F", *end.memory_options, *options]
    return [PROGRAM, *place, *test, *filter(None, [server])]


def cause(output: str) -> str:
    found = _NO_START.search(output) or _CAUSE.search(output)
    return found[0].strip() if found else ""


def failure(output: str, ending: str) -> Result:
    return Result(UNRUN if _NO_START.search(output) else BROKEN, gist=cause(output) or ending)


def judge(status: int | None, output: str, servers_output: str, seconds: int) -> Result:
    """Read the client's run. Where it has only lost its server, the server's output has the cause."""
    if status != 0:
        ending = f"it did not end within {seconds} s" if status is None else f"it ended with the status {status}"
        is_servers = "Completion with error" not in output and bool(_LOST.search(output))
        return failure(servers_output if is_servers and cause(servers_output) else output, ending)
    heading, rows = _HEADING.search(output), _ROW.findall(output)
    if not heading or len(rows) != 1:
        return Result(UNRUN, gist="its output does not have one row of results")
    speed = float(rows[0]) * _TO_GIGABITS[heading[1]]
    return Result(MEASURED, speed) if speed else Result(BROKEN, gist="it moved no data")
