"""All that other features may import from this one."""

from . import root_directory, root_ssh_keys

__all__ = ["root_directory", "root_ssh_keys"]
