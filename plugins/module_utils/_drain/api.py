"""All that other features may import from this one."""

from . import drain, slurm, work

__all__ = ["drain", "slurm", "work"]
