"""All that other features may import from this one."""

from . import installation, paths

__all__ = ["installation", "paths"]
