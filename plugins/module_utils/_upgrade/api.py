"""All that other features may import from this one."""

from . import state

__all__ = ["state"]
