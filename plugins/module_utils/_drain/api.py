"""All that other features may import from this one."""

from . import drain, work

__all__ = ["drain", "work"]
