"""All that other features may import from this one."""

from . import mirror, registry_rules, trust

__all__ = ["mirror", "registry_rules", "trust"]
