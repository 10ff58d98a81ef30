"""What `gpufleet configure` is asked for, and the flags that say so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_AUTOMATIC = ("default", "cdi", "no_cgroups")
_CHOICES = {"auto": None, "true": True, "false": False}


class Request(NamedTuple):
    """Each field is the flag of that name. None is `auto`."""

    timeout: float = 900
    check: bool = False
    await_extension: bool = False
    gpus: int = 0
    ignore: Sequence[str] = ()
    default: bool | None = None
    cdi: bool | None = None
    no_cgroups: bool | None = None
    cgroup_driver: str = ""
    install_docker: bool = False
    toolkit_version: str = ""
    toolkit_repo_url: str = ""
    toolkit_key_url: str = ""
    toolkit_key_fingerprint: str = ""
    docker_repo_url: str = ""
    docker_key_url: str = ""
    docker_key_fingerprint: str = ""
    no_add_repos: bool = False
    proxy: str = ""
    no_proxy: str = ""

    @classmethod
    def from_flags(cls, parsed: Mapping[str, Any]) -> Request:
        values = {name: parsed[name] for name in cls._fields}
        values |= {name: _CHOICES[parsed[name]] for name in _AUTOMATIC}
        return cls(**values)

    def as_flags(self) -> list[str]:
        flags: list[str] = []
        for name, value in self._asdict().items():
            flag = f"--{name.replace('_', '-')}"
            if value == self._field_defaults[name]:
                continue
            if name in _AUTOMATIC:
                flags.append(f"{flag}={str(value).lower()}")
            elif name == "ignore":
                flags += [f"{flag}={item}" for item in value]
            else:
                flags.append(flag if value is True else f"{flag}={value}")
        return flags
