"""The earlier name of boot.py."""

from .boot import FABRIC_MANAGER, OPTIONS_AWAIT_BOOT

__all__ = ["FABRIC_MANAGER", "OPTIONS_AWAIT_BOOT"]
