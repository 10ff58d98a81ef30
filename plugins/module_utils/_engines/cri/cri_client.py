"""Asks a CRI runtime. Only it knows what it has loaded, and nodes may have no gRPC library or crictl."""

from __future__ import annotations

import json
import re
import socket
import struct
from typing import Any

from ..._base.errors import GpufleetError
from .protobuf_text import fields

_TIMEOUT = 30
_DATA, _HEADERS, _RESET, _SETTINGS, _GOAWAY, _WINDOW = 0, 1, 3, 4, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_WINDOW_BYTES = 1 << 30
# A connection's first trailers spell the name out, as it is or in HPACK's Huffman code.
_STATUS = re.compile(rb"(?:\x0bgrpc-status|\x88\x9a\xca\xc8\xb2\x12\x34\xda\x8f)(?:\x01(\d)|\x02(\d\d))")
_UNIMPLEMENTED = b"12"


class NoServiceError(GpufleetError):
    """The daemon answers, and has its CRI turned off or in another version."""


def loaded_config(socket_path: str) -> dict[str, Any] | None:
    """Give what `crictl info` prints as config, or None where containerd runs without its CRI plugin."""
    verbose = b"\x08\x01"
    try:
        status = call(socket_path, "Status", verbose)
    except NoServiceError:
        return None
    for entry in map(fields, fields(status)[2]):
        if entry[1] == [b"config"]:
            return dict(json.loads(entry[2][0]))
    return None


def pods_using(socket_path: str, handler: str) -> list[str]:
    """Name the ready pods that asked for this runtime."""
    return [name for name, asked in ready_pods(socket_path) if asked == handler]


def ready_pods(socket_path: str) -> list[tuple[str, str]]:
    """Give the name of each ready pod, and the runtime that it asked for, if any."""
    ready = []
    for pod in map(fields, fields(call(socket_path, "ListPodSandbox", b""))[1]):
        metadata, state, handler = pod[2], pod[3], pod[7]  # by their numbers in the CRI's PodSandbox
        if not any(state):  # 0 is ready, and is left out
            ready.append((fields(metadata[0])[1][0].decode(), b"".join(handler).decode()))
    return ready


def call(socket_path: str, method: str, request: bytes) -> bytes:
    """Make one gRPC call over HTTP/2."""
    headers = {":method": "POST", ":scheme": "http", ":path": f"/runtime.v1.RuntimeService/{method}"}
    headers |= {":authority": "localhost", "content-type": "application/grpc", "te": "trailers"}
    literal = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in headers.items())
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT)
            connection.connect(socket_path)
            connection.sendall(
                b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                + _frame(_SETTINGS, 0, 0, struct.pack(">HI", 4, _WINDOW_BYTES))
                + _frame(_WINDOW, 0, 0, struct.pack(">I", _WINDOW_BYTES))
                + _frame(_HEADERS, _END_HEADERS, 1, literal.encode())
                + _frame(_DATA, _END_STREAM, 1, struct.pack(">BI", 0, len(request)) + request)
            )
            body, trailers = _answer(connection)
    except (OSError, struct.error) as error:
        raise GpufleetError(
            f"The container runtime does not answer on {socket_path}: {error}. See its journal."
        ) from error
    found = _STATUS.search(trailers)
    status = (found[1] or found[2]) if found else b""
    if status in (b"0", b"") and len(body) >= 5 and int.from_bytes(body[1:5], "big") == len(body) - 5:
        return body[5:]
    said = f"gRPC status {status.decode()}" if status else "half an answer"
    kind = NoServiceError if status == _UNIMPLEMENTED else GpufleetError
    raise kind(
        f"The container runtime on {socket_path} gives {said} to {method}, so its pods are not known. See its journal."
    )


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _answer(connection: socket.socket) -> tuple[bytes, bytes]:
    """Read the body, and the headers with the trailers."""
    body = headers = b""
    with connection.makefile("rb") as reader:
        while True:
            size_and_kind, flags, _unused = struct.unpack(">IBI", reader.read(9))
            size, kind = divmod(size_and_kind, 256)
            payload = reader.read(size)
            if kind == _SETTINGS and not flags & _ACK:
                connection.sendall(_frame(_SETTINGS, _ACK, 0, b""))
            elif kind == _DATA:
                body += payload
            elif kind == _HEADERS:
                headers += payload
            if kind in (_RESET, _GOAWAY) or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                return body, headers
