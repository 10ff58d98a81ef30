"""The earlier name of installation.py."""

from .installation import Docker, SnapDocker, has_snap

__all__ = ["Docker", "SnapDocker", "has_snap"]
