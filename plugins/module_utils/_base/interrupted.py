"""Notes that an installation is under way, for one that has more to do after its packages are in."""

from __future__ import annotations

from . import files, state_file

NAMES = ("docker", "slurm")


def begin(name: str, details: list[str]) -> None:
    files.make_directory(state_file.DIRECTORY)
    files.replace(_path(name), state_file.dumps(1, {"details": details}).encode())


def details_of(name: str) -> list[str] | None:
    """Return the details of one that a run began and did not end, or else None."""
    noted = state_file.load(_path(name), 1, {"details": list})
    return list(noted["details"]) if noted else None


def end(name: str) -> None:
    files.remove(_path(name))


def _path(name: str) -> str:
    return f"{state_file.DIRECTORY}/installing-{name}.json"
