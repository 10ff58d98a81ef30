"""All that other features may import from this one."""

from . import image_root, root_ssh_keys

__all__ = ["image_root", "root_ssh_keys"]
