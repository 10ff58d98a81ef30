"""All that other features may import from this one."""

from .kubernetes_rules import FROM_MOUNTS

__all__ = ["FROM_MOUNTS"]
