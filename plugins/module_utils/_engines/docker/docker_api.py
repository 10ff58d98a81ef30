"""The earlier name of client.py."""

from .client import DockerApi

__all__ = ["DockerApi"]
