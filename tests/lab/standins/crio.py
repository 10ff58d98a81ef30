#!/usr/bin/python3
"""Stands in for the CRI-O daemon: how it loads its files, reloads them, and reports them on its socket."""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import tomllib

SOCKET = Path("/var/run/crio/crio.sock")
NO_PODS = b"\0\0\5\0\1\0\0\0\1" + bytes(5)  # an HTTP/2 frame with an empty gRPC message
loaded = {}


def load(*_):
    """Every file of the directory counts, whatever its name, and a runtime's table is replaced whole."""
    default, runtimes = "crun", {}
    for path in [*Path("/etc/crio").glob("crio.conf"), *sorted(Path("/etc/crio/crio.conf.d").iterdir())]:
        table = tomllib.loads(path.read_text()).get("crio", {}).get("runtime", {})
        default, runtimes = table.get("default_runtime", default), {**runtimes, **table.get("runtimes", {})}
    for name in (default, *runtimes):
        for program in ("runtime_path", "monitor_path"):
            if not os.path.exists(runtimes.get(name, {}).get(program, "")):
                return print(f"level=error invalid {program} for runtime {name}", file=sys.stderr) or "fatal"
    return loaded.update(default=default, runtimes=runtimes)


def report():
    lines = ["[crio.runtime]", f"default_runtime = {json.dumps(loaded['default'])}"]
    for name, table in loaded["runtimes"].items():
        lines += [f"[crio.runtime.runtimes.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    return "\n".join(lines).encode()


if "--version" in sys.argv:
    sys.exit(print("crio version 1.34.1"))
if load():
    sys.exit(1)
# A runtime that a reload brings is reported, and starts no pod (cri-o/cri-o issue 10202).
Path("/run/crio-usable-runtimes").write_text(" ".join(loaded["runtimes"]))
signal.signal(signal.SIGHUP, load)
SOCKET.parent.mkdir(exist_ok=True)
SOCKET.unlink(missing_ok=True)
server = socket.create_server(str(SOCKET), family=socket.AF_UNIX)
while True:
    with server.accept()[0] as client, suppress(OSError):
        is_grpc = client.recv(1 << 16).startswith(b"PRI")
        client.sendall(NO_PODS if is_grpc else b"HTTP/1.0 200 OK\r\n\r\n" + report())
