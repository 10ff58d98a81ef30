"""Reads and sets compute modes. Call these under a time limit.

Every job that asks for a mode waits for this, and loading pynvml from the tool's archive would double the wait.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from ..._base.errors import GpufleetError

_NOT_ENOUGH_ROOM = 7


class Session:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libnvidia-ml.so.1")
        self.library.nvmlErrorString.restype = ctypes.c_char_p
        self._call("nvmlInit_v2")
        self.handles = {}
        for index in range(self._number("nvmlDeviceGetCount_v2")):
            handle = ctypes.c_void_p()
            if not self.library.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)):  # another may be lost
                self.handles[self._number("nvmlDeviceGetMinorNumber", handle)] = handle

    def idle_modes(self, minors: Sequence[int]) -> dict[int, int]:
        """Read the modes of those GPUs on which no process computes."""
        idle = [minor for minor in minors if not self._is_busy(minor)]
        return {minor: self._number("nvmlDeviceGetComputeMode", self._handle(minor)) for minor in idle}

    def set_mode(self, minor: int, mode: int) -> None:
        self._call("nvmlDeviceSetComputeMode", self._handle(minor), mode)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise GpufleetError(f"{name}: {self.library.nvmlErrorString(status).decode()}")

    def _number(self, name: str, *arguments: Any) -> int:
        value = ctypes.c_uint()
        self._call(name, *arguments, ctypes.byref(value))
        return value.value

    def _handle(self, minor: int) -> ctypes.c_void_p:
        if minor not in self.handles:
            raise GpufleetError(f"/dev/nvidia{minor} does not answer")
        return self.handles[minor]

    def _is_busy(self, minor: int) -> bool:
        count = ctypes.c_uint(0)
        listing = getattr(self.library, "nvmlDeviceGetComputeRunningProcesses_v3", None)
        return listing is not None and listing(self._handle(minor), ctypes.byref(count), None) == _NOT_ENOUGH_ROOM
