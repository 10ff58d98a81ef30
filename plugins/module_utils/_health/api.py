"""All that other features may import from this one."""

from . import dcgm, readiness, units_text

__all__ = ["dcgm", "readiness", "units_text"]
