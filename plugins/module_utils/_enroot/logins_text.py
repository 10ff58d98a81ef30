"""Enroot's .credentials: netrc's format, in which a line's sixth word goes to a shell if it starts with $."""

from __future__ import annotations

import re

from .._base.errors import GpufleetError
from .._system import login_rules
from .settings import EnrootSettings

_DOCKER_HUB = ("registry-1.docker.io", "auth.docker.io")
# Enroot looks for the registry's name, and curl for that of the host which gives its tokens.
_MACHINES = {
    "nvcr.io": ("nvcr.io", "authn.nvidia.com"),
    **dict.fromkeys(("docker.io", "index.docker.io", "registry-1.docker.io"), _DOCKER_HUB),
}


def credentials(settings: EnrootSettings) -> str:
    """Give the file's text, which is empty where there is no login. No message has a password."""
    logins = login_rules.Logins(settings.ngc_api_key, settings.logins)
    by_machine: dict[str, tuple[str, str]] = {}
    for registry in (*map(str.lower, settings.logins), "nvcr.io"):
        if login := login_rules.for_registry(registry, logins, "enroot"):
            _check(registry, *login)
            host = registry.partition(":")[0]
            for machine in _MACHINES.get(host, (host,)):
                if by_machine.setdefault(machine, login) != login:
                    raise GpufleetError(
                        f"enroot_logins has two logins for {machine}, and Enroot ignores ports. Keep one."
                    )
    if by_machine and not settings.login_group:
        raise GpufleetError(
            "Enroot pulls as the user, so whoever may use a login can read it. Set enroot_login_group to the group of "
            "those users."
        )
    # On a line of its own, a password is never the sixth word. Enroot needs the space after the name.
    return "".join(
        f"machine {machine} login {user} \n    password {password}\n"
        for machine, (user, password) in sorted(by_machine.items())
    )


def _check(registry: str, user: str, password: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*(?::[0-9]+)?", registry):
        raise GpufleetError("A key of enroot_logins is not a registry's host. Write it like registry.example.com:5000.")
    if not re.fullmatch(r"[\w.@$+=|-]+", user, re.ASCII):
        raise GpufleetError(
            f"Enroot cannot read the username that enroot_logins has for {registry}. Use letters, digits and ._@$+=|-."
        )
    if not re.fullmatch(r'(?![#"])[!-~]+', password):
        raise GpufleetError(
            f'curl would misread the password for {registry}: it is empty, starts with # or ", or has a space, a line '
            "end or a character outside ASCII. Use a token of that registry's in enroot_logins or enroot_ngc_api_key."
        )
