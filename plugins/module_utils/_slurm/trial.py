"""Runs Slurm's own programs on scratch files, out of the way of the real daemons."""

from __future__ import annotations

import os
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from .._base import commands, files, versions
from .._base.errors import GpufleetError
from .._system import processes
from . import client, daemons
from .conf import edit_rules
from .conf.document_text import Document

_LOG_STEM = "log-of-"
_SOCKET = "/run/slurm/sack.socket"
_START_SECONDS = 20
_FIRST_WITH_CGROUP_PLUGINS, _FIRST_THAT_DISABLES_THEM = (21, 8), (24, 5)


class Trial(NamedTuple):
    node_name: str  # empty where slurmd has not found itself
    result: commands.Result

    @property
    def complaints(self) -> str:
        lines = [line for line in self.result.stderr.splitlines() if "error" in line or "fatal" in line]
        return "\n".join(lines[:10]) or self.result.tail(5)


@contextmanager
def scratch(texts: Mapping[str, str]) -> Iterator[str]:
    """Write the files into a scratch folder, and give the path of its slurm.conf."""
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as folder:
        for name, text in texts.items():
            _write(f"{folder}/{name}", text)
        yield f"{folder}/slurm.conf"


def print_gres(main: Document, others: Mapping[str, str], arguments: Sequence[str]) -> Trial:
    """Run `slurmd -G`. It never prints its node name, but puts that into the name of its log."""
    with ExitStack() as stack:
        config = stack.enter_context(scratch(others))
        folder = os.path.dirname(config)
        settings: dict[str, str | None] = {"SlurmdLogFile": f"{folder}/{_LOG_STEM}%n"}
        settings |= {"TLSType": None, "CertmgrType": None}  # their certificates are not here
        settings |= stack.enter_context(_authentication(main, folder))
        _write(config, edit_rules.apply(Document(config, lambda _: main.flattened()), settings).texts[config])
        result = client.run(config, "slurmd", "-G", "-v", "-f", config, *arguments)
        logs = [name for name in files.names_in(folder) if name.startswith(_LOG_STEM)]
    return Trial(logs[0].removeprefix(_LOG_STEM) if logs else "", result)


@contextmanager
def _authentication(main: Document, folder: str) -> Iterator[dict[str, str | None]]:
    """Give slurmd a key of its own. The host may have none yet, and many builds have no auth/none."""
    kind = main.get("AuthType", "munge").lower().removeprefix("auth/")
    if kind == "slurm":
        _write(f"{folder}/slurm.key", os.urandom(64).hex())
        yield {"AuthInfo": "disable_sack"}  # or it would take the running slurmd's socket
    elif kind == "munge" and not daemons.is_running(daemons.MUNGE):
        _write(f"{folder}/munge.key", os.urandom(64).hex())
        places = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        options = [f"--{option}={folder}/{name}" for option, name in places.items()]
        with commands.in_background(["munged", "--foreground", "--force", "--origin=127.0.0.1", *options]) as munged:
            munged.wait_for(lambda: os.path.exists(f"{folder}/munge.pid"), _START_SECONDS)
            yield {"AuthInfo": f"socket={folder}/munge.socket"}
    else:
        yield {}


def inert_cgroups() -> str:
    """Give a cgroup.conf with which slurmd makes no scope of its own."""
    version = versions.parse(daemons.version())
    if version >= _FIRST_THAT_DISABLES_THEM:
        return "CgroupPlugin=disabled\n"
    return "CgroupPlugin=cgroup/v1\n" if version >= _FIRST_WITH_CGROUP_PLUGINS else ""


@contextmanager
def credentials(main: Document) -> Iterator[None]:
    """Let Slurm's commands work before slurmd has started.

    Under auth/slurm they get their tokens from a daemon on this host. For the while, that is a slurmd with the real key
    and no controller, since the real one would be given jobs.
    """
    folder = os.path.dirname(daemons.config_path(daemons.NODE))
    keys = [name for name in ("slurm.jwks", "slurm.key") if os.path.exists(f"{folder}/{name}")]
    uses_key = main.get("AuthType").lower().endswith("slurm") if main.entries else bool(keys)
    has_daemon = daemons.is_running(daemons.NODE) or daemons.is_running(daemons.CONTROLLER) or processes.called("sackd")
    if has_daemon or not uses_key:
        yield
        return
    if not keys:
        raise GpufleetError(
            f"{folder} has neither slurm.key nor slurm.jwks, so no command can reach Slurm's controller. Copy the "
            "cluster's key there."
        )
    with scratch({"cgroup.conf": inert_cgroups()}) as config, socket.socket() as nobody:
        own = os.path.dirname(config)
        os.symlink(f"{folder}/{keys[0]}", f"{own}/{keys[0]}")
        nobody.bind(("127.0.0.1", 0))  # it does not listen, so this port leads nowhere
        settings = {
            "ClusterName": main.get("ClusterName", "gpufleet"),
            "SlurmctldHost": "localhost(127.0.0.1)",
            "SlurmctldPort": nobody.getsockname()[1],
            "SlurmUser": main.get("SlurmUser", "root"),
            "AuthType": "auth/slurm",
            "CredType": "cred/slurm",
            "ProctrackType": "proctrack/pgid",
            "SlurmdPort": _free_port(),
            "SlurmdSpoolDir": f"{own}/spool",
            "SlurmdPidFile": f"{own}/slurmd.pid",
            "NodeName": "tokens",
            **{key: main.get(key) for key in ("AuthInfo", "PluginDir") if main.get(key)},
        }
        _write(config, "".join(f"{key}={value}\n" for key, value in settings.items()))
        argv = [daemons.program("slurmd") or "slurmd", "-D", "-f", config, "-N", "tokens"]
        with commands.in_background(argv, {"SLURM_CONF": config}) as lender:
            lender.wait_for(lambda: os.path.exists(_SOCKET) and os.path.exists(f"{own}/slurmd.pid"), _START_SECONDS)
            yield


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _write(path: str, text: str) -> None:
    files.replace(path, text.encode(errors="surrogateescape"), mode=0o600)
